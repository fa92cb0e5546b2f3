# Finds what no build can do without, and names all that is missing at once. Optional parts find their own.

# Defines gradwire::NAME, for a library without a CMake package, if it and `header` are found. Further arguments go
# to both searches.
function(gradwire_find_library name header)
  string(TOUPPER GRADWIRE_${name} variable)
  find_path(${variable}_INCLUDE_DIR ${header} ${ARGN})
  find_library(${variable}_LIBRARY ${name} ${ARGN})
  if(${variable}_INCLUDE_DIR AND ${variable}_LIBRARY)
    add_library(gradwire::${name} UNKNOWN IMPORTED)
    set_target_properties(gradwire::${name} PROPERTIES
      IMPORTED_LOCATION ${${variable}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${variable}_INCLUDE_DIR})
  endif()
endfunction()

# Notes it if `target` is missing. Further arguments go to find_package, unless a host project has the target.
set(missing_names "")
set(missing_packages "")
macro(gradwire_require name debian_package target)
  if(NOT TARGET ${target} AND ${ARGC} GREATER 3)
    find_package(${ARGN} QUIET)
  endif()
  if(NOT TARGET ${target})
    list(APPEND missing_names "${name}")
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

find_package(Threads REQUIRED)

gradwire_require(fmt libfmt-dev fmt::fmt fmt)
gradwire_require(Highway libhwy-dev hwy::hwy hwy)
gradwire_require(libjpeg-turbo libjpeg-dev JPEG::JPEG JPEG)
gradwire_require(libpng libpng-dev PNG::PNG PNG 1.6.32)
gradwire_require(nlohmann-json nlohmann-json3-dev nlohmann_json::nlohmann_json nlohmann_json)
gradwire_require(OpenMP libomp-dev OpenMP::OpenMP_CXX OpenMP COMPONENTS CXX)
gradwire_require(OpenSSL libssl-dev OpenSSL::Crypto OpenSSL COMPONENTS Crypto)
gradwire_require(zlib zlib1g-dev ZLIB::ZLIB ZLIB)

gradwire_find_library(csv csv.h)
gradwire_require(libcsv libcsv-dev gradwire::csv)

# Debian's CMake package for oneDNN asks for OpenCL's headers, which we have no use for.
gradwire_find_library(dnnl oneapi/dnnl/dnnl.hpp)
gradwire_require(oneDNN libdnnl-dev gradwire::dnnl)

gradwire_find_library(utf8proc utf8proc.h)
gradwire_require(utf8proc libutf8proc-dev gradwire::utf8proc)

# From version 22 on protobuf needs Abseil, of which only its own CMake package knows. Debian's has none.
if(NOT TARGET protobuf::libprotobuf-lite)
  find_package(Protobuf CONFIG QUIET)
endif()
gradwire_require(protobuf libprotobuf-dev protobuf::libprotobuf-lite Protobuf)
gradwire_require(protoc protobuf-compiler protobuf::protoc)

if(GRADWIRE_BUILD_TOOLS)
  gradwire_require(CLI11 libcli11-dev CLI11::CLI11 CLI11)
endif()

if(GRADWIRE_BUILD_PYTHON)
  gradwire_require("Python 3.10 or later with its headers" python3-dev Python::Module
    Python 3.10 COMPONENTS Interpreter Development.Module)
endif()

if(missing_names)
  list(JOIN missing_names ", " names)
  list(JOIN missing_packages " " packages)
  message(FATAL_ERROR
    "gradwire needs what was not found: ${names}. On Debian and Ubuntu, run:\n"
    "  sudo apt-get install ${packages}\n"
    "Elsewhere, install their development packages, or name their folders in CMAKE_PREFIX_PATH.")
endif()

# Our loops must run on oneDNN's threads. Clang would link LLVM's runtime, but oneDNN mostly has GCC's.
add_library(gradwire_openmp INTERFACE)
file(STRINGS ${GRADWIRE_DNNL_LIBRARY} onednn_has_libgomp REGEX "^libgomp[.]so" LIMIT_COUNT 1)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND onednn_has_libgomp)
  target_compile_options(gradwire_openmp INTERFACE $<TARGET_PROPERTY:OpenMP::OpenMP_CXX,INTERFACE_COMPILE_OPTIONS>)
  target_link_libraries(gradwire_openmp INTERFACE gomp)
else()
  target_link_libraries(gradwire_openmp INTERFACE OpenMP::OpenMP_CXX)
endif()
