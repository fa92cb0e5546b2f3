cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES CXX)

find_package(gradwire 0.1 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)

add_executable(embed main.cpp)
target_link_libraries(embed PRIVATE gradwire::gradwire Eigen3::Eigen)
