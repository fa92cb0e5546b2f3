find_package(Catch2 REQUIRED)

if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  add_library(gradwire_test_main INTERFACE)
  target_link_libraries(gradwire_test_main INTERFACE Catch2::Catch2WithMain)
else()
  add_library(gradwire_test_main STATIC support/catch2_main.cpp)
  target_compile_options(gradwire_test_main PRIVATE -O0)
  target_link_libraries(gradwire_test_main PUBLIC Catch2::Catch2)
endif()

# One Catch2 program. Test code is barely optimised: compiling it is the larger cost.
function(gradwire_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(test_${name} ${arg_SOURCES})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(test_${name} PRIVATE -Og)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE gradwire_test_main gradwire_internal ${arg_LINK})
endfunction()

# One run of a test program under CTest, with the given variables.
function(gradwire_add_test_run name program)
  add_test(NAME ${name} COMMAND test_${program})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
  if(GRADWIRE_SANITIZE)
    set_tests_properties(${name} PROPERTIES TIMEOUT 2700)
  endif()
  # These repeat a suite on the stand-ins, whose threads the other CUDA tests cover in far less time.
  if(GRADWIRE_SANITIZE MATCHES thread AND name MATCHES "^(tensor|train)_cuda$")
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

function(gradwire_add_test name)
  gradwire_add_test_program(${ARGV})
  gradwire_add_test_run(${name} ${name})
endfunction()

set(stored_files ${CMAKE_CURRENT_SOURCE_DIR}/compat/0.1/files)

# The network wing.
add_subdirectory(simulator)
gradwire_add_test(network_parts
  SOURCES
    base/settings_test.cpp
    cluster/handshake_test.cpp
    cluster/launchers_test.cpp
    cluster/membership_test.cpp
    cluster/reach_test.cpp
    cluster/retirement_test.cpp
    collective/schedule_test.cpp
    transport/address_test.cpp
    transport/rdma_choice_test.cpp
    transport/slot_writer_test.cpp
  LINK gradwire_base gradwire_transport gradwire_cluster gradwire_collective gradwire_simulated_network)
target_compile_definitions(test_network_parts PRIVATE SETTINGS_MANUAL="${PROJECT_SOURCE_DIR}/docs/settings.md")

# A transport joins the suite with one line here, or in rdma/test_suites.py if it needs an adapter.
gradwire_add_test_program(conformance SOURCES transport/conformance_test.cpp LINK gradwire_comm)
gradwire_add_test_run(conformance_shm conformance GW_TEST_TRANSPORT=shm)
gradwire_add_test_run(conformance_tcp conformance GW_TEST_TRANSPORT=tcp)
gradwire_add_test_run(conformance_tcp_ipv6 conformance GW_TEST_TRANSPORT=tcp GW_TEST_HOST=::1)
gradwire_add_test_run(conformance_conduit conformance GW_TEST_TRANSPORT=tcp GW_TEST_CONDUIT=1)
if(TARGET gradwire_ucx)
  gradwire_add_test_run(conformance_ucx conformance GW_TEST_TRANSPORT=ucx UCX_TLS=tcp UCX_NET_DEVICES=lo)
endif()

add_library(flawed_module MODULE transport/flawed_module.cpp)
set_target_properties(flawed_module PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(flawed_module PRIVATE gradwire_comm gradwire_internal)

if(TARGET gradwire_verbs)
  gradwire_add_test(verbs SOURCES transport/verbs_test.cpp LINK gradwire_verbs_parts gradwire_comm)
  target_link_options(test_verbs PRIVATE LINKER:--wrap=ibv_create_qp)
endif()

gradwire_add_test(collectives
  SOURCES collective/blocks_test.cpp collective/collectives_test.cpp collective/failures_test.cpp collective/messages_test.cpp collective/roles_test.cpp
    collective/allgather_test.cpp
  LINK gradwire_comm)
gradwire_add_test(regroup SOURCES collective/regroup_test.cpp collective/regroup_faults_test.cpp
  LINK gradwire_base gradwire_transport gradwire_cluster gradwire_collective)
gradwire_add_test(frugality SOURCES collective/frugality_test.cpp LINK gradwire_comm ${CMAKE_DL_LIBS})
set_tests_properties(frugality PROPERTIES RUN_SERIAL ON)  # a rank without a core makes its peer sleep

# The compute wing.
include(compute.cmake)

# Where the wings meet.
add_subdirectory(train)
gradwire_add_test(rows
  SOURCES ps/rows_memory_test.cpp ps/rows_model_test.cpp ps/rows_optimizer_test.cpp
  LINK gradwire_sparse gradwire_comm)
gradwire_add_test(rows_files SOURCES ps/rows_files_test.cpp LINK gradwire gradwire_safetensors)
target_compile_definitions(test_rows_files PRIVATE TABLE_V1="${stored_files}/sparse-table-v1")
gradwire_add_test(ps SOURCES ps/client_test.cpp LINK gradwire)
gradwire_add_test(ps_protocol
  SOURCES
    ps/protocol_test.cpp
    "$<FILTER:$<TARGET_OBJECTS:gradwire_ps>,INCLUDE,/(declaration|dense_shard|docks|guest|ledger|line|shard|store)[.]cpp>"
  LINK gradwire_comm gradwire_kernels gradwire_tensor gradwire_safetensors gradwire_sparse
    gradwire_simulated_network
    "$<FILTER:$<TARGET_OBJECTS:gradwire_nn>,INCLUDE,/optimizer[.]cpp>")
add_dependencies(test_ps_protocol gradwire_ps gradwire_nn)

# The commands.
if(GRADWIRE_BUILD_TOOLS)
  gradwire_add_test(benchmarks SOURCES benchmarks/meter_test.cpp benchmarks/pattern_test.cpp LINK gradwire_measurements)
  gradwire_add_test(diagnose
    SOURCES diagnose/judge_test.cpp diagnose/measuring_test.cpp ${PROJECT_SOURCE_DIR}/src/cli/doctor_text.cpp
    LINK gradwire_diagnose)
endif()

add_subdirectory(fuzz)

# Real processes.
add_subdirectory(soak)
add_executable(net_driver nccl/device_stand_in.cpp nccl/net_driver.cpp support/device_registration.cpp)
set_target_properties(net_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests ENABLE_EXPORTS ON)
target_include_directories(net_driver PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(net_driver PRIVATE fmt::fmt ${CMAKE_DL_LIBS})

add_executable(network_worker process/network_worker.cpp)
set_target_properties(network_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(network_worker PRIVATE gradwire_comm fmt::fmt)

add_executable(venue_worker process/venue_worker.cpp)
set_target_properties(venue_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(venue_worker PRIVATE gradwire_comm gradwire_internal)

# The programs of earlier releases.
add_subdirectory(compat)

# GPUs.
if(GRADWIRE_CUDA)
  add_subdirectory(cuda)
endif()
