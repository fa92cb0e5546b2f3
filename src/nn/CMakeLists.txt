gradwire_add_layer(gradwire_nn INTO gradwire SOURCES
  assembly.cpp
  layers.cpp
  module.cpp
  optimizer.cpp
  weights.cpp
)
