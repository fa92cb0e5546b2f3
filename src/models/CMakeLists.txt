gradwire_add_layer(gradwire_models INTO gradwire SOURCES
  models.cpp
)
