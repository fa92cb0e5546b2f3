# What every CUDA module links.
add_library(gradwire_cuda_status OBJECT status.cpp)
target_link_libraries(gradwire_cuda_status PUBLIC gradwire_internal CUDA::cudart)

gradwire_add_module(gradwire_cuda
  SOURCES context.cpp gpu.cpp memory.cpp staging.cpp
  LINK gradwire_cuda_status CUDA::cuda_driver)
