gradwire_add_layer(gradwire_models INTO gradwire SOURCES
  gpt.cpp
  models.cpp
  resnet.cpp
)

# Apart, so that tests of the compute wing link without the parameter server.
gradwire_add_layer(gradwire_click_models INTO gradwire SOURCES click_models.cpp)
