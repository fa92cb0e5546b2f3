gradwire_add_layer(gradwire_base INTO gradwire_comm SOURCES
  descriptor.cpp
  device.cpp
  dtype.cpp
  host.cpp
  log.cpp
  mapping.cpp
  module.cpp
  settings.cpp
  thread.cpp
  wait_set.cpp
  LINK ${CMAKE_DL_LIBS}
)

gradwire_add_layer(gradwire_version INTO gradwire SOURCES version.cpp)
target_compile_definitions(gradwire_version PRIVATE GRADWIRE_VERSION="${PROJECT_VERSION}")

gradwire_add_layer(gradwire_storage INTO gradwire SOURCES storage.cpp)
