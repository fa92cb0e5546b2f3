add_library(gradwire_on_gpu OBJECT exchanges.cpp on_gpu.cpp tables.cpp)
target_compile_options(gradwire_on_gpu PRIVATE -Og)
target_include_directories(gradwire_on_gpu PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gradwire_on_gpu PUBLIC gradwire_internal gradwire)

gradwire_add_test_program(gpu_collectives SOURCES arithmetic_test.cpp collectives_test.cpp messages_test.cpp
  LINK gradwire_on_gpu CUDA::toolkit)
gradwire_add_cuda_test_run(gpu_collectives gpu_collectives GW_TEST_GPUS=5)

# These two take the place of some functions of NCCL and libibverbs, and so export them.
if(TARGET gradwire_nccl)
  gradwire_add_test_program(gpu_collective_failures
    SOURCES failures_test.cpp nccl_test.cpp
    LINK gradwire_on_gpu gradwire_stand_in_nccl ${CMAKE_DL_LIBS})
  set_target_properties(test_gpu_collective_failures PROPERTIES ENABLE_EXPORTS ON)
  gradwire_add_cuda_test_run(gpu_collective_failures gpu_collective_failures GW_TEST_GPUS=3)
endif()

# For rdma/test_gpu_direct.py.
if(TARGET gradwire_verbs)
  gradwire_add_test_program(gpu_direct
    SOURCES direct_test.cpp ../../support/device_registration.cpp
    LINK gradwire_on_gpu gradwire_stand_in_device ${CMAKE_DL_LIBS})
  set_target_properties(test_gpu_direct PROPERTIES ENABLE_EXPORTS ON)
endif()
