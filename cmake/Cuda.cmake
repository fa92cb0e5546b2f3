# Finds CUDA and its libraries. Whatever is missing leaves out the modules that need it.

# Looking for nvcc would change a host project's own set-up of CUDA, so there it is the host's choice.
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED GRADWIRE_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(has_nvcc ON)
elseif(NOT DEFINED GRADWIRE_CUDA)
  message(NOTICE "Building without CUDA: CMake knows of no nvcc. GRADWIRE_CUDA=ON asks for it.")
endif()
option(GRADWIRE_CUDA "Build the CUDA modules" ${has_nvcc})
if(NOT GRADWIRE_CUDA)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The last with PTX, for newer GPUs")
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

# CMake knows nvcc's C++20 only from 3.25.2 on.
set(nvcc_options -std=c++20 --expt-relaxed-constexpr -Xptxas=--warn-on-spills)
if(GRADWIRE_WARNINGS_AS_ERRORS OR GRADWIRE_BUILD_TESTS)
  list(APPEND nvcc_options -Xptxas=--warning-as-error)
endif()
if(GRADWIRE_WARNINGS_AS_ERRORS)
  list(APPEND nvcc_options --Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

gradwire_find_library(cudnn cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR})
if(NOT TARGET gradwire::cudnn)
  message(NOTICE "Building without the GPU's kernels: cuDNN 9 was not found")
endif()

gradwire_find_library(nccl nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR})
if(NOT TARGET gradwire::nccl)
  message(NOTICE "Building without NCCL: it was not found")
endif()
