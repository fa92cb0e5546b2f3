find_package(nlohmann_json REQUIRED)

add_library(gradwire_train_fixtures OBJECT fixtures.cpp)
target_compile_options(gradwire_train_fixtures PRIVATE -Og)
target_include_directories(gradwire_train_fixtures PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gradwire_train_fixtures PRIVATE gradwire_internal)

gradwire_add_test(train LINK gradwire gradwire_train_fixtures nlohmann_json::nlohmann_json SOURCES
  bag_test.cpp
  buffers_test.cpp
  click_models_test.cpp
  compression_test.cpp
  disk_hook.cpp
  elastic_servers_test.cpp
  elastic_test.cpp
  failure_test.cpp
  fit_test.cpp
  language_test.cpp
  model_config_test.cpp
  pace_judge_test.cpp
  pace_test.cpp
  parts_test.cpp
  predictor_test.cpp
  reproducible_test.cpp
  resume_test.cpp
  run_files.cpp
  saving_test.cpp
  servers_test.cpp
  sharded_test.cpp
  staleness_test.cpp
  step_test.cpp
  stream_test.cpp
  sync_norm_test.cpp
  takeover_test.cpp
  usage_judge_test.cpp
  # The hidden parts that parts_test.cpp reaches.
  "$<FILTER:$<TARGET_OBJECTS:gradwire_train>,INCLUDE,/(buckets|core_share|schedule)[.]cpp>"
  $<TARGET_OBJECTS:gradwire_accord>
  "$<FILTER:$<TARGET_OBJECTS:gradwire_train>,INCLUDE,/(pace_judge|usage_judge|usage_meter)[.]cpp>"
  "$<FILTER:$<TARGET_OBJECTS:gradwire_data>,INCLUDE,/order[.]cpp>"
  "$<FILTER:$<TARGET_OBJECTS:gradwire_kernels>,INCLUDE,/cores[.]cpp>"
)
target_compile_definitions(test_train PRIVATE OLD_CHECKPOINTS="${stored_files}")

add_executable(train_worker worker.cpp)
add_executable(bag_worker bag_worker.cpp)
add_executable(slow_worker slow_worker.cpp)
foreach(worker train_worker bag_worker slow_worker)
  set_target_properties(${worker} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${worker} PRIVATE -O0)
  target_link_libraries(${worker} PRIVATE gradwire nlohmann_json::nlohmann_json)
endforeach()

gradwire_add_test(trace LINK gradwire gradwire_train_fixtures nlohmann_json::nlohmann_json SOURCES
  trace_test.cpp
  "$<FILTER:$<TARGET_OBJECTS:gradwire_train>,INCLUDE,/(clock_offset|trace_events)[.]cpp>"
)
