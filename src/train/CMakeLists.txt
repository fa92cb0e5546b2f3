find_package(nlohmann_json REQUIRED)

gradwire_add_layer(gradwire_train INTO gradwire LINK nlohmann_json::nlohmann_json SOURCES
  agreement.cpp
  allreduce_updater.cpp
  arenas.cpp
  auc.cpp
  buckets.cpp
  checkpoint.cpp
  compressed_sum.cpp
  core_share.cpp
  courier.cpp
  device_choice.cpp
  evaluation.cpp
  feed.cpp
  fit.cpp
  folder_lock.cpp
  gradient_pass.cpp
  metrics_log.cpp
  records.cpp
  replica.cpp
  residuals.cpp
  run.cpp
  run_folder.cpp
  schedule.cpp
  server_updater.cpp
  stale_steps.cpp
  status.cpp
  status_window.cpp
  table_folders.cpp
  tables.cpp
  tally.cpp
  trainer.cpp
)
