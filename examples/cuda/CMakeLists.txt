cmake_minimum_required(VERSION 3.22)
set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "With PTX, so that newer GPUs run it too")
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
project(own_kernels LANGUAGES CXX CUDA)

find_package(gradwire 0.1 REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(own_kernels main.cpp kernels.cu)
target_link_libraries(own_kernels PRIVATE gradwire::gradwire CUDA::cudart)
