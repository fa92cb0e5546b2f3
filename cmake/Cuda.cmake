# Finds CUDA and its libraries. Whatever is missing leaves out the modules that need it.

if(NOT DEFINED GRADWIRE_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(NOTICE "Building without CUDA: nvcc was not found")
  endif()
endif()
if(CMAKE_CUDA_COMPILER)
  set(has_nvcc ON)
endif()
option(GRADWIRE_CUDA "Build the CUDA modules" ${has_nvcc})
if(NOT GRADWIRE_CUDA)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)  # the last with PTX, for newer GPUs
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

# Defines the target `name` if its header and library are found.
function(gradwire_find_nvidia name header library)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(${name}_LIBRARY ${library} HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(${name} SHARED IMPORTED)
    set_target_properties(${name} PROPERTIES
      IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  else()
    message(NOTICE "Building without ${name}: ${header} or its library was not found")
  endif()
endfunction()
gradwire_find_nvidia(cuDNN cudnn_graph.h cudnn)
gradwire_find_nvidia(NCCL nccl.h nccl)
