find_package(Eigen3 REQUIRED NO_MODULE)

# They cannot follow new checks, so clang-tidy does not get them.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
add_compile_options(-O0)
add_custom_target(compat)

# A user's program, which sees the public headers alone.
function(add_compat_program release name)
  set(target compat_${release}_${name})
  add_executable(${target} ${release}/cpp/${name}.cpp)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/compat/${release}/built)
  target_link_libraries(${target} PRIVATE ${ARGN})
  add_dependencies(compat ${target})
endfunction()

add_compat_program(0.1 collectives gradwire::comm)
add_compat_program(0.1 eigen gradwire::gradwire Eigen3::Eigen)
add_compat_program(0.1 models gradwire::gradwire)
add_compat_program(0.1 tensors gradwire::gradwire)
add_compat_program(0.1 training gradwire::gradwire)
add_library(compat_0.1_transport MODULE 0.1/cpp/transport.cpp)
set_target_properties(compat_0.1_transport PROPERTIES
  OUTPUT_NAME transport LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/compat/0.1/built)
target_link_libraries(compat_0.1_transport PRIVATE gradwire::transport)
add_dependencies(compat compat_0.1_transport)
if(GRADWIRE_CUDA)
  add_library(compat_0.1_cuda OBJECT 0.1/cpp/cuda.cpp)
  target_link_libraries(compat_0.1_cuda PRIVATE gradwire::gradwire)
  target_include_directories(compat_0.1_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  add_dependencies(compat compat_0.1_cuda)
endif()
