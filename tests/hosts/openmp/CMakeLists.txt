# A program with OpenMP loops of its own, whose runtime is loaded before gradwire's.
cmake_minimum_required(VERSION 3.22)
project(threads LANGUAGES CXX)

find_package(gradwire REQUIRED)
find_package(OpenMP REQUIRED)

add_executable(threads threads.cpp)
target_link_libraries(threads PRIVATE gradwire::gradwire OpenMP::OpenMP_CXX)
