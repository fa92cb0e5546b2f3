gradwire_add_layer(gradwire_transport INTO gradwire_comm SOURCES
  catalogue.cpp
  message_channel.cpp
  socket.cpp
  registering.cpp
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

add_subdirectory(ucx)
add_subdirectory(verbs)
