gradwire_add_layer(gradwire_nn INTO gradwire SOURCES
  foreign_model.cpp
  layers.cpp
  module.cpp
  optimizer.cpp
  weights.cpp
)
