cmake_minimum_required(VERSION 3.22)
project(gradwire VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Distributed training for C++ programs")

option(GRADWIRE_BUILD_TOOLS "Build gradwire and gradwire-bench" ${PROJECT_IS_TOP_LEVEL})
option(GRADWIRE_BUILD_PYTHON "Build the Python package" OFF)
option(GRADWIRE_BUILD_TESTS "Build the tests" OFF)
option(GRADWIRE_INSTALL "Add the rules for installing" ${PROJECT_IS_TOP_LEVEL})
option(GRADWIRE_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
set(GRADWIRE_SANITIZE "" CACHE STRING "Value of -fsanitize=, such as address,undefined or thread")

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

gradwire_add_library(gradwire_comm EXPORT_NAME comm)
gradwire_add_library(gradwire EXPORT_NAME gradwire)
target_link_libraries(gradwire PUBLIC gradwire_comm)

add_subdirectory(src/base)

# The network wing.
add_subdirectory(transport)
add_subdirectory(src/cluster)
add_subdirectory(src/collective)
add_subdirectory(src/accord)
add_subdirectory(bindings/nccl)

# The compute wing.
add_subdirectory(kernels)
add_subdirectory(src/tensor)
add_subdirectory(src/nn)
add_subdirectory(src/data)

# Where the wings meet.
add_subdirectory(src/ps)
add_subdirectory(src/models)
add_subdirectory(src/train)

# The commands.
if(GRADWIRE_BUILD_TOOLS)
  add_subdirectory(src/diagnose)
  add_subdirectory(src/launch)
  add_subdirectory(src/submit)
  add_subdirectory(src/cli)
  add_subdirectory(benchmarks)
endif()

if(GRADWIRE_BUILD_PYTHON)
  add_subdirectory(bindings/python)
endif()

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  include(cmake/Wheel.cmake)
elseif(GRADWIRE_INSTALL)
  include(cmake/Install.cmake)
endif()

if(GRADWIRE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
