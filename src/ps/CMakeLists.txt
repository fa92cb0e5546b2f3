add_subdirectory(sparse)

gradwire_add_layer(gradwire_ps INTO gradwire LINK nlohmann_json::nlohmann_json SOURCES
  client.cpp
  declaration.cpp
  dense_remote.cpp
  docks.cpp
  embedding_bag.cpp
  embedding_bag_rows.cpp
  line.cpp
  parameter_client.cpp
  request.cpp
  route.cpp
  server/dense_shard.cpp
  server/guest.cpp
  server/ledger.cpp
  server/serve.cpp
  server/shard.cpp
  server/store.cpp
  sorted_keys.cpp
  sparse/files.cpp
  sparse/part.cpp
  sparse_remote.cpp
)
