# The tests of tensors, modules and data.

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)

# For tests that reach hidden symbols.
set(compute_layers gradwire_comm gradwire_kernels gradwire_tensor gradwire_safetensors
  gradwire_nn gradwire_data gradwire_models)

# The float64 oracle. Unlike the tests, it spends more time running than compiling.
add_library(gradwire_reference OBJECT
  tensor/check.cpp tensor/device.cpp tensor/real.cpp tensor/reference.cpp tensor/vectors.cpp)
target_compile_options(gradwire_reference PRIVATE -O2)
# Its arithmetic touches nothing of the library's, and would take minutes under a sanitizer.
set_source_files_properties(tensor/real.cpp tensor/reference.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_include_directories(gradwire_reference PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gradwire_reference PRIVATE gradwire_test_main gradwire_internal hwy::hwy)

# Through the shared library, so that a public function which is not exported fails to link.
gradwire_add_test(tensor LINK gradwire gradwire_reference Eigen3::Eigen SOURCES
  tensor/attention_test.cpp
  tensor/axes_test.cpp
  tensor/check_test.cpp
  tensor/edges_test.cpp
  tensor/eigen_test.cpp
  tensor/elementwise_test.cpp
  tensor/errors_test.cpp
  tensor/losses_test.cpp
  tensor/norms_test.cpp
  tensor/products_test.cpp
  tensor/recompute_test.cpp
  tensor/signals_test.cpp
  tensor/tape_test.cpp
  tensor/tensor_test.cpp
)

gradwire_add_test(nn LINK ${compute_layers} gradwire_reference SOURCES
  nn/binding_test.cpp
  nn/codec_test.cpp
  nn/layers_test.cpp
  nn/models_test.cpp
  nn/module_test.cpp
  nn/optimizer_test.cpp
  nn/self_check_test.cpp
  nn/training_hooks_test.cpp
)

gradwire_add_test(bf16 LINK gradwire gradwire_reference SOURCES tensor/bf16_test.cpp)

foreach(suite tensor nn)
  gradwire_add_test_run(${suite}_narrow_vectors ${suite} GW_TEST_NARROW_VECTORS=1)
endforeach()

gradwire_add_test(data LINK ${compute_layers} SOURCES
  data/batch_test.cpp
  data/click_log_test.cpp
  data/csv_records_test.cpp
  data/csv_columns_test.cpp
  data/csv_files_test.cpp
  data/csv_values_test.cpp
  data/loader_test.cpp
  data/reading_test.cpp
  data/safetensors_test.cpp
  data/storage_test.cpp
  data/unicode_test.cpp
)
target_compile_definitions(test_data PRIVATE GRADWIRE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/data/fixtures")
set_source_files_properties(data/safetensors_test.cpp
  PROPERTIES COMPILE_DEFINITIONS STORED_WEIGHTS="${stored_files}/weights.safetensors")

add_executable(convert data/convert.cpp)
set_target_properties(convert PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(convert PRIVATE ${compute_layers})

add_executable(clicks data/clicks.cpp)
set_target_properties(clicks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(clicks PRIVATE -Og)
target_link_libraries(clicks PRIVATE gradwire)

add_executable(table data/table.cpp)
set_target_properties(table PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(table PRIVATE -O0)
target_include_directories(table PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(table PRIVATE gradwire gradwire_internal nlohmann_json::nlohmann_json)

add_executable(storage_shell data/storage_shell.cpp)
set_target_properties(storage_shell PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(storage_shell PRIVATE -O0)
target_link_libraries(storage_shell PRIVATE gradwire_comm gradwire_internal nlohmann_json::nlohmann_json)
