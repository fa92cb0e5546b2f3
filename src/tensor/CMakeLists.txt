gradwire_add_layer(gradwire_tensor INTO gradwire SOURCES
  backward.cpp
  checks.cpp
  context.cpp
  impl.cpp
  objections.cpp
  ops/attention.cpp
  ops/binary.cpp
  ops/broadcast.cpp
  ops/conv.cpp
  ops/custom.cpp
  ops/embedding.cpp
  ops/factor.cpp
  ops/linear.cpp
  ops/loss.cpp
  ops/movement.cpp
  ops/norm.cpp
  ops/recompute.cpp
  ops/reduce.cpp
  ops/unary.cpp
  outline.cpp
  shape.cpp
  stored_elements.cpp
  tape.cpp
  tensor.cpp
  transfer.cpp
)

gradwire_add_layer(gradwire_safetensors INTO gradwire SOURCES safetensors.cpp
  LINK ZLIB::ZLIB nlohmann_json::nlohmann_json)
