# How every target of the project is compiled and linked.

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# Unoptimised kernels are of no use to anyone who did not ask for them.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  else()
    # The build type is the host project's to choose.
    string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
  endif()
endif()

if(GRADWIRE_INSTALL)
  include(GNUInstallDirs)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # what is installed finds the libraries with which it was built

# Option structs are filled by designated initializers, which leave fields out on purpose.
set(cxx_options -Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # It warns of libstdc++ 12's own stable_sort, and of each `omp simd` loop that calls the math library.
  list(APPEND cxx_options -Wno-deprecated-declarations -Wno-pass-failed)
endif()
if(GRADWIRE_WARNINGS_AS_ERRORS)
  list(APPEND cxx_options -Werror)
endif()
if(GRADWIRE_SANITIZE)
  list(APPEND cxx_options -fsanitize=${GRADWIRE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GRADWIRE_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")

# What the project's own sources see: "base/log.hpp", "transport/catalogue.hpp", <gradwire/error.hpp>.
add_library(gradwire_internal INTERFACE)
target_include_directories(gradwire_internal INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_link_libraries(gradwire_internal INTERFACE fmt::fmt Threads::Threads)

# One of the two shared libraries. It exports namespace gradwire and nothing else.
function(gradwire_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXPORT_NAME" "")
  add_library(${name} SHARED ${PROJECT_SOURCE_DIR}/include/gradwire/export.hpp)  # its layers bring the code
  add_library(gradwire::${arg_EXPORT_NAME} ALIAS ${name})
  set_target_properties(${name} PROPERTIES
    EXPORT_NAME ${arg_EXPORT_NAME}
    LINKER_LANGUAGE CXX
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_options(${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

# One layer of a shared library. Tests link a layer directly to reach its hidden symbols.
function(gradwire_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "INTO" "SOURCES;LINK")
  add_library(${name} OBJECT ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC gradwire_internal ${arg_LINK})
  target_link_libraries(${arg_INTO} PRIVATE $<BUILD_INTERFACE:${name}>)
endfunction()

# An optional part that needs a library of the system. It lies beside gradwire_comm, which loads it at run time,
# or in a FOLDER there.
function(gradwire_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "SOURCES;LINK")
  add_library(${name} MODULE ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE gradwire_internal gradwire_comm ${arg_LINK})
  target_link_options(${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module_exports.map)
  if(NOT GRADWIRE_SANITIZE)  # Clang leaves a sanitizer's runtime to the program
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN)
  if(arg_FOLDER)
    set_target_properties(${name} PROPERTIES
      INSTALL_RPATH $ORIGIN/.. LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${arg_FOLDER})
  endif()
  add_dependencies(gradwire_modules ${name})
  if(GRADWIRE_INSTALL)
    install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/${arg_FOLDER})
  endif()
endfunction()
add_custom_target(gradwire_modules)

# Compiles a .proto file of the current folder into `target`. "a/b.pb.h" is the header of `root`/a/b.proto.
function(gradwire_add_proto target root proto)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(RELATIVE_PATH path ${root} ${CMAKE_CURRENT_SOURCE_DIR}/${proto})
  string(REGEX REPLACE "proto$" "pb" stem ${generated}/${path})
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc --proto_path=${root} --cpp_out=${generated} ${root}/${path}
    DEPENDS ${proto}
    VERBATIM)
  target_sources(${target} PRIVATE ${stem}.cc)
  target_include_directories(${target} SYSTEM PUBLIC ${generated})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf-lite)
endfunction()
