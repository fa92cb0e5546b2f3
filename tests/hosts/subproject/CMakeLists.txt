# A project that builds gradwire as a part of its own, if GRADWIRE_SOURCE says from where.
cmake_minimum_required(VERSION 3.22)
project(host VERSION 7.0 LANGUAGES CXX)
enable_testing()

# Names that gradwire might want too.
add_library(cuDNN INTERFACE IMPORTED)
add_library(NCCL INTERFACE IMPORTED)
add_library(dnnl INTERFACE)
add_custom_target(convert)

# As if fmt were a part of this project too.
find_library(fmt_library fmt REQUIRED)
add_library(fmt INTERFACE)
target_link_libraries(fmt INTERFACE ${fmt_library})
target_compile_definitions(fmt INTERFACE FMT_SHARED)
add_library(fmt::fmt ALIAS fmt)

find_package(Protobuf REQUIRED)

if(GRADWIRE_SOURCE)
  include(FetchContent)
  FetchContent_Declare(gradwire SOURCE_DIR ${GRADWIRE_SOURCE})
  FetchContent_MakeAvailable(gradwire)

  add_executable(sum sum.cpp)
  target_link_libraries(sum PRIVATE gradwire::comm)
endif()

find_package(ZLIB REQUIRED)
add_library(unrelated OBJECT sum.cpp)
target_link_libraries(unrelated PRIVATE fmt::fmt protobuf::libprotobuf ZLIB::ZLIB)
set_target_properties(unrelated PROPERTIES EXCLUDE_FROM_ALL ON)
