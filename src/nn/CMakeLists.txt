gradwire_add_layer(gradwire_nn INTO gradwire SOURCES
  layers.cpp
  models.cpp
  module.cpp
  optimizer.cpp
  weights.cpp
)
