gradwire_add_layer(gradwire_transport INTO gradwire_comm SOURCES
  catalogue.cpp
  message_channel.cpp
  registering.cpp
  socket.cpp
  user_module.cpp
  failover/conduit.cpp
  failover/journal.cpp
  failover/receipts.cpp
  rdma/choice.cpp
  rdma/locked_memory.cpp
  rdma/options.cpp
  rdma/port.cpp
  rdma/side_line.cpp
  shm/shm_link.cpp
  shm/shm_transport.cpp
  shm/side_channel.cpp
  shm/slot_writer.cpp
  tcp/address.cpp
  tcp/exposure.cpp
  tcp/tcp_link.cpp
  tcp/tcp_transport.cpp
)

# What users' modules build with. It is headers alone, or a module would bring its own copy of gradwire into Python.
add_library(gradwire_transport_headers INTERFACE)
add_library(gradwire::transport ALIAS gradwire_transport_headers)
set_target_properties(gradwire_transport_headers PROPERTIES EXPORT_NAME transport)
target_compile_features(gradwire_transport_headers INTERFACE cxx_std_20)
target_include_directories(gradwire_transport_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

add_subdirectory(ucx)
add_subdirectory(verbs)
