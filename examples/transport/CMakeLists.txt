cmake_minimum_required(VERSION 3.22)
project(unix_transport LANGUAGES CXX)

find_package(gradwire REQUIRED)

add_library(unix_transport MODULE unix_transport.cpp)
target_link_libraries(unix_transport PRIVATE gradwire::transport)
