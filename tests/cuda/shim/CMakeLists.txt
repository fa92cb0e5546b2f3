# Runs kernels on the CPU.

# ThreadSanitizer would need a thread's worth of state for each fiber, and a kernel has only one real thread.
set(shim_options -fno-sanitize=thread)

gradwire_add_stand_in_part(gradwire_shim fiber.cpp grid.cpp matrix_instructions.cpp shared_memory.cpp)
target_compile_options(gradwire_shim PRIVATE ${shim_options} -fno-semantic-interposition)
target_link_libraries(gradwire_shim PUBLIC gradwire_stand_in_device)

set(twin_options ${shim_options} -fno-sanitize=vptr -fno-strict-aliasing -Wno-unknown-pragmas
  -ffunction-sections -fdata-sections -include ${CMAKE_CURRENT_SOURCE_DIR}/cuda.hpp)
if(NOT GRADWIRE_SANITIZE)
  list(APPEND twin_options -O2)
endif()
if(NOT GRADWIRE_SANITIZE MATCHES undefined)  # a misaligned access ends a real kernel, so it is always checked
  list(APPEND twin_options -fsanitize=alignment -fno-sanitize-recover=alignment)
  target_sources(gradwire_shim PRIVATE misaligned.cpp)
endif()

# The .cu files of `target`, and of the object and static libraries in it.
function(gradwire_list_kernel_sources target result)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  get_target_property(parts ${target} LINK_LIBRARIES)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  foreach(part IN LISTS parts)
    if(TARGET ${part})
      get_target_property(type ${part} TYPE)
      if(type MATCHES "OBJECT|STATIC")
        gradwire_list_kernel_sources(${part} more)
        list(APPEND sources ${more})
      endif()
    endif()
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

get_target_property(modules gradwire_modules MANUALLY_ADDED_DEPENDENCIES)
foreach(module IN LISTS modules)
  gradwire_list_kernel_sources(${module} sources)
  if(sources)
    gradwire_add_twin(${module}_twin LIKE ${module} SOURCES ${sources})
  endif()
endforeach()

get_property(twins GLOBAL PROPERTY gradwire_twins)
foreach(twin IN LISTS twins)
  get_property(sources GLOBAL PROPERTY ${twin}_sources)
  get_property(like GLOBAL PROPERTY ${twin}_like)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  add_library(${twin} MODULE ${sources})
  set_target_properties(${twin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder}/twins)
  target_compile_options(${twin} PRIVATE ${twin_options})
  target_include_directories(${twin} BEFORE PRIVATE models)
  target_link_libraries(${twin} PRIVATE gradwire_internal gradwire_shim gradwire_comm)
  # A twin exports nothing, so its host code is dropped, and with it the need for what that calls.
  target_link_options(${twin} PRIVATE
    LINKER:--gc-sections,-z,lazy,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/twin_exports.map)
  if(like)
    target_include_directories(${twin} PRIVATE $<TARGET_PROPERTY:${like},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${twin} PRIVATE $<TARGET_PROPERTY:${like},COMPILE_DEFINITIONS>)
  endif()
  add_dependencies(gradwire_stand_ins ${twin})
endforeach()
