# NCCL's network plugin. It needs neither NCCL nor CUDA to build.
add_library(gradwire_nccl_net_parts OBJECT connection.cpp devices.cpp local_address.cpp meeting.cpp plugin.cpp registry.cpp)
target_link_libraries(gradwire_nccl_net_parts PUBLIC gradwire_internal)
# NCCL unloads a plugin with its last communicator, but the transports' modules stay, and so must what they use.
target_link_options(gradwire_nccl_net_parts INTERFACE LINKER:-z,nodelete)

gradwire_add_module(gradwire_nccl_net LINK gradwire_nccl_net_parts)
set_target_properties(gradwire_nccl_net PROPERTIES OUTPUT_NAME nccl-net-gradwire)

# The same under the name of NCCL's default plugin, which a job loads to make NCCL find it. In a folder of its own,
# neither the loader nor ldconfig makes it the default of other programs.
if(TARGET gradwire_nccl)
  gradwire_add_module(gradwire_nccl_default_net FOLDER gradwire LINK gradwire_nccl_net_parts)
  set_target_properties(gradwire_nccl_default_net PROPERTIES OUTPUT_NAME nccl-net)
  target_link_options(gradwire_nccl_default_net PRIVATE LINKER:-soname,libnccl-net.so)
  add_dependencies(gradwire_nccl gradwire_nccl_default_net)
endif()
