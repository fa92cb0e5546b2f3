gradwire_find_library(ibverbs infiniband/verbs.h)
gradwire_find_library(rdmacm rdma/rdma_cma.h)
if(NOT TARGET gradwire::ibverbs OR NOT TARGET gradwire::rdmacm)
  message(NOTICE "Building without the verbs transport: the headers of libibverbs and librdmacm are missing")
  return()
endif()

# Apart from the module, so that tests can reach it.
add_library(gradwire_verbs_parts OBJECT
  adapter.cpp
  diagnosis.cpp
  fabric.cpp
  fence.cpp
  inventory.cpp
  offer.cpp
  path.cpp
  queue_pair.cpp
  rail.cpp
  receiver.cpp
  route.cpp
  sender.cpp
  setup.cpp
  verbs_link.cpp)
target_link_libraries(gradwire_verbs_parts PUBLIC gradwire_internal gradwire::ibverbs gradwire::rdmacm)
gradwire_add_proto(gradwire_verbs_parts ${PROJECT_SOURCE_DIR} notes.proto)

gradwire_add_module(gradwire_verbs SOURCES verbs_transport.cpp LINK gradwire_verbs_parts)
