# All targets in one program: `fuzz` where the build has libFuzzer, and `replay` in any other.

file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)
if(NOT TARGET gradwire_webhdfs_parts)
  list(FILTER targets EXCLUDE REGEX "/(hadoop|hdfs|webhdfs)_[a-z]+[.]cpp$")
endif()

# An archive, so that the linker takes only what is used, and prefers a target's stand-ins.
add_library(gradwire_parsers STATIC
  ${PROJECT_SOURCE_DIR}/src/cli/labels_file.cpp ${PROJECT_SOURCE_DIR}/src/submit/client_log.cpp)
foreach(layer
    base webhdfs_parts transport cluster collective accord kernels tensor safetensors nn data sparse ps
    models click_models tabular_model model_folders train)
  target_link_libraries(gradwire_parsers PUBLIC $<TARGET_NAME_IF_EXISTS:gradwire_${layer}>)
endforeach()

if(GRADWIRE_SANITIZE MATCHES fuzzer)
  set(program fuzz)
  add_executable(fuzz libfuzzer_main.cpp target.cpp ${targets})
  include(libfuzzer.cmake)
else()
  set(program replay)
  add_executable(replay replay_main.cpp target.cpp ${targets})
  target_compile_options(replay PRIVATE -O0)
endif()
set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(${program} PRIVATE gradwire_parsers)
