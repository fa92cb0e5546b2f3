# NCCL's network plugin. It needs neither NCCL nor CUDA to build.
gradwire_add_module(gradwire_nccl_net SOURCES connection.cpp devices.cpp local_address.cpp meeting.cpp plugin.cpp registry.cpp)
set_target_properties(gradwire_nccl_net PROPERTIES OUTPUT_NAME nccl-net-gradwire)
# NCCL unloads a plugin with its last communicator, but the transports' modules stay, and so must what they use.
target_link_options(gradwire_nccl_net PRIVATE LINKER:-z,nodelete)
