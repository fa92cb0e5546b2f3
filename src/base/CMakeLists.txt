gradwire_add_layer(gradwire_base INTO gradwire_comm SOURCES
  block_cache.cpp
  descriptor.cpp
  device.cpp
  dtype.cpp
  errand.cpp
  gpu.cpp
  host.cpp
  interruption.cpp
  local_store.cpp
  log.cpp
  mapping.cpp
  memory_room.cpp
  module.cpp
  notices.cpp
  placement.cpp
  settings.cpp
  storage.cpp
  thread.cpp
  timeline.cpp
  wait_set.cpp
  waiting.cpp
  LINK ${CMAKE_DL_LIBS}
)

gradwire_add_layer(gradwire_version INTO gradwire_comm SOURCES version.cpp)
target_compile_definitions(gradwire_version PRIVATE GRADWIRE_VERSION="${PROJECT_VERSION}")

add_subdirectory(webhdfs)

if(GRADWIRE_CUDA)
  add_subdirectory(cuda)
endif()
