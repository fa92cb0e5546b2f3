gradwire_add_layer(gradwire_data INTO gradwire LINK ZLIB::ZLIB SOURCES
  batch.cpp
  folder.cpp
  idx.cpp
  loader.cpp
  memory_dataset.cpp
  npy.cpp
  open_dataset.cpp
  order.cpp
  pixels.cpp
  stored_array.cpp
  uploader.cpp
)
