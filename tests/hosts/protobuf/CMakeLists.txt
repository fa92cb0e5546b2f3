# A program with a full protobuf and a message of its own.
cmake_minimum_required(VERSION 3.22)
project(order LANGUAGES CXX)

find_package(gradwire REQUIRED)
set(CMAKE_FIND_PACKAGE_PREFER_CONFIG ON)
find_package(Protobuf REQUIRED)

add_executable(order order.cpp order.proto)
protobuf_generate(TARGET order)
target_include_directories(order SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(order PRIVATE gradwire::comm protobuf::libprotobuf)
if(Protobuf_USE_STATIC_LIBS)
  target_link_options(order PRIVATE LINKER:--exclude-libs,libprotobuf.a)
endif()
