# The shipped CUDA modules run here without a GPU. LD_LIBRARY_PATH puts stand-ins in the place of NVIDIA's
# libraries, and the stand-in runtime finds each kernel in a twin: the same source, compiled for the CPU.

set(stand_in_folder ${PROJECT_BINARY_DIR}/tests/stand-ins)
add_custom_target(gradwire_stand_ins)
add_dependencies(gradwire_stand_ins gradwire_modules)

function(gradwire_add_stand_in_part name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder} CXX_VISIBILITY_PRESET default)
  target_link_libraries(${name} PRIVATE gradwire_internal)
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)  # queued work outlives a dlclose
  add_dependencies(gradwire_stand_ins ${name})
endfunction()

# The pretended GPUs. A test links this to use stand_in/device.hpp, and then cannot run on a real one.
gradwire_add_stand_in_part(gradwire_stand_in_device
  stand_in/arena.cpp stand_in/contexts.cpp stand_in/device.cpp stand_in/memory.cpp stand_in/schedule.cpp
  stand_in/streams.cpp stand_in/twins.cpp)
target_include_directories(gradwire_stand_in_device PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(gradwire_stand_in_device SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gradwire_stand_in_device PRIVATE ${CMAKE_DL_LIBS})

# A library with the soname, symbol version and headers of the imported target SONAME_OF.
function(gradwire_add_stand_in name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SONAME_OF" "SOURCES;LINK")
  get_target_property(real ${arg_SONAME_OF} LOCATION)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${CMAKE_OBJDUMP} -p ${real} OUTPUT_VARIABLE headers)
  if(NOT headers MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "Cannot stand in for ${real}: objdump shows no soname")
  endif()
  set(soname ${CMAKE_MATCH_1})

  gradwire_add_stand_in_part(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${soname} PREFIX "" SUFFIX "")
  target_include_directories(${name} SYSTEM PUBLIC $<TARGET_PROPERTY:${arg_SONAME_OF},INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(${name} PUBLIC gradwire_stand_in_device PRIVATE ${arg_LINK})
  if(headers MATCHES "Version definitions")
    file(CONFIGURE OUTPUT ${name}.map CONTENT "${soname} { global: *; };\n")
    target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  endif()
endfunction()

# Gives the stand-in runtime the kernels in SOURCES, which see the headers and definitions of the target LIKE.
# The twin is made in shim/, because within one folder a .cu file has one language.
function(gradwire_add_twin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LIKE" "SOURCES")
  set_property(GLOBAL APPEND PROPERTY gradwire_twins ${name})
  set_property(GLOBAL PROPERTY ${name}_like ${arg_LIKE})
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    set_property(GLOBAL APPEND PROPERTY ${name}_sources ${source})
  endforeach()
endfunction()

# One run of a test program on the stand-ins, with the given variables.
function(gradwire_add_cuda_test_run name program)
  gradwire_add_test_run(${name} ${program} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS cuda ENVIRONMENT_MODIFICATION
    "LD_LIBRARY_PATH=path_list_prepend:${stand_in_folder}")
endfunction()

gradwire_add_stand_in(gradwire_stand_in_cuda SONAME_OF CUDA::cuda_driver SOURCES stand_in/driver.cpp)
gradwire_add_stand_in(gradwire_stand_in_cudart SONAME_OF CUDA::cudart
  SOURCES stand_in/runtime_device.cpp stand_in/runtime_launch.cpp stand_in/runtime_memory.cpp)
gradwire_add_stand_in(gradwire_stand_in_cublas_lt SONAME_OF CUDA::cublasLt
  SOURCES stand_in/cublas_lt_descriptors.cpp stand_in/cublas_lt_matmul.cpp)
if(TARGET gradwire::cudnn)
  gradwire_add_stand_in(gradwire_stand_in_cudnn SONAME_OF gradwire::cudnn
    SOURCES stand_in/convolution.cpp stand_in/cudnn.cpp stand_in/cudnn_attributes.cpp stand_in/cudnn_finalize.cpp)
endif()
if(TARGET gradwire::nccl)
  gradwire_add_stand_in(gradwire_stand_in_nccl SONAME_OF gradwire::nccl
    SOURCES
      stand_in/nccl_calls.cpp stand_in/nccl_collectives.cpp stand_in/nccl_communicator.cpp
      stand_in/nccl_network.cpp stand_in/nccl_reduce.cpp stand_in/nccl_transfers.cpp
    LINK gradwire_stand_in_cudart ${CMAKE_DL_LIBS})
endif()

add_library(gradwire_sample_kernels OBJECT samples.cu)
target_link_libraries(gradwire_sample_kernels PRIVATE gradwire_internal)
target_include_directories(gradwire_sample_kernels PRIVATE ${PROJECT_SOURCE_DIR}/tests)
gradwire_add_twin(gradwire_sample_twin SOURCES samples.cu)
gradwire_add_test_program(cuda_stand_ins SOURCES stand_in_test.cpp
  LINK gradwire_sample_kernels gradwire_cuda_status gradwire_comm gradwire_stand_in_device)
gradwire_add_cuda_test_run(cuda_stand_ins cuda_stand_ins)

gradwire_add_test_program(cuda_runtime SOURCES runtime_test.cpp
  LINK gradwire_comm gradwire_stand_in_cuda gradwire_stand_in_cudart)
gradwire_add_cuda_test_run(cuda_runtime cuda_runtime GW_TEST_GPU_MEMORY=128)

if(TARGET gradwire::cudnn AND TARGET gradwire::nccl)
  gradwire_add_test_program(cuda_libraries SOURCES libraries_test.cpp LINK
    gradwire_stand_in_cublas_lt gradwire_stand_in_cudart gradwire_stand_in_cudnn gradwire_stand_in_nccl)
  gradwire_add_cuda_test_run(cuda_libraries cuda_libraries PLUGIN=$<TARGET_FILE:gradwire_nccl_net>)
endif()

if(GRADWIRE_BUILD_TOOLS)
  gradwire_add_test_program(cuda_doctor SOURCES doctor_test.cpp LINK gradwire_diagnose)
  gradwire_add_cuda_test_run(cuda_doctor cuda_doctor GW_TEST_GPUS=3)
endif()

add_subdirectory(kernels)
add_subdirectory(collective)
add_subdirectory(train)

add_subdirectory(shim)  # last, when all twins are known
