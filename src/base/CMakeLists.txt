gradwire_add_layer(gradwire_base INTO gradwire_comm SOURCES
  device.cpp
  dtype.cpp
  log.cpp
  settings.cpp
)
