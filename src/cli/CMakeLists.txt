# What both programs share. Code that includes CLI11 runs once and is not optimised: that would take minutes.
add_library(gradwire_command STATIC command.cpp)
target_compile_definitions(gradwire_command PRIVATE GRADWIRE_VERSION="${PROJECT_VERSION}")
target_compile_options(gradwire_command PUBLIC -O0)
target_link_libraries(gradwire_command PUBLIC gradwire_internal CLI11::CLI11)

add_executable(gradwire_cli
  doctor_command.cpp
  doctor_text.cpp
  labels_file.cpp
  main.cpp
  predict_command.cpp
  predict_csv.cpp
  predict_inputs.cpp
  predict_job.cpp
  predict_lines.cpp
  predict_model.cpp
  predict_output.cpp
  predict_queue.cpp
  predict_samples.cpp
  run_command.cpp
  signals.cpp
  submit_command.cpp
  train_classifier.cpp
  train_clicks.cpp
  train_command.cpp
  train_csv.cpp
  train_dense.cpp
  train_flags.cpp
  train_job.cpp
  train_progress.cpp
  train_text.cpp
  xlearning.cpp
  xlearning_inputs.cpp
)
set_target_properties(gradwire_cli PROPERTIES OUTPUT_NAME gradwire)
target_link_libraries(gradwire_cli PRIVATE gradwire_command gradwire_diagnose gradwire_launch gradwire_submit
  gradwire gradwire_accord nlohmann_json::nlohmann_json ZLIB::ZLIB)
# These run for every input.
set_source_files_properties(predict_csv.cpp predict_inputs.cpp predict_lines.cpp
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
