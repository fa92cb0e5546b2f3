if(NOT TARGET gradwire_cuda_kernels)
  return()
endif()

# The CPU's suites. Without the cache, every result starts as poison and ends where its memory does.
foreach(suite tensor nn bf16)
  gradwire_add_cuda_test_run(${suite}_cuda ${suite} GW_TEST_DEVICE=cuda GRADWIRE_GPU_CACHE=off)
endforeach()

gradwire_add_test_program(cuda_edges SOURCES edges_test.cpp LINK gradwire gradwire_reference)
gradwire_add_cuda_test_run(cuda_edges cuda_edges GRADWIRE_GPU_CACHE=off)

gradwire_add_test_program(cuda_backend SOURCES backend_test.cpp LINK gradwire CUDA::cublasLt ${CMAKE_DL_LIBS})
set_target_properties(test_cuda_backend PROPERTIES ENABLE_EXPORTS ON)
target_link_options(test_cuda_backend PRIVATE LINKER:--no-as-needed)  # it reaches cuBLASLt only through dlsym
gradwire_add_cuda_test_run(cuda_backend cuda_backend GW_TEST_GPUS=3)
gradwire_add_cuda_test_run(cuda_backend_turing cuda_backend GW_TEST_GPUS=3 GW_TEST_GPU_CAPABILITY=75)

# With NVIDIA's own libraries, and no stand-in.
gradwire_add_test(cuda_plans SOURCES plans_test.cpp LINK gradwire_cuda_plans gradwire_comm)
target_compile_definitions(test_cuda_plans PRIVATE H100_PROPERTIES="${CMAKE_CURRENT_SOURCE_DIR}/h100-properties.json")
# Without a GPU, cuDNN fails to start cuBLASLt, and leaks what that had allocated.
set_tests_properties(cuda_plans PROPERTIES LABELS cuda ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
