gradwire_add_layer(gradwire_transport INTO gradwire_comm SOURCES
  socket.cpp
  shm/shm_link.cpp
  shm/shm_transport.cpp
  shm/side_channel.cpp
  tcp/address.cpp
  tcp/tcp_link.cpp
  tcp/tcp_transport.cpp
)
