find_path(Verbs_INCLUDE_DIR rdma/rdma_cma.h)
find_library(Verbs_LIBRARY ibverbs)
find_library(Verbs_CM_LIBRARY rdmacm)
if(NOT Verbs_INCLUDE_DIR OR NOT Verbs_LIBRARY OR NOT Verbs_CM_LIBRARY)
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
target_include_directories(gradwire_verbs_parts SYSTEM PUBLIC ${Verbs_INCLUDE_DIR})
target_link_libraries(gradwire_verbs_parts PUBLIC gradwire_internal ${Verbs_LIBRARY} ${Verbs_CM_LIBRARY})
gradwire_add_proto(gradwire_verbs_parts ${PROJECT_SOURCE_DIR} notes.proto)

gradwire_add_module(gradwire_verbs SOURCES verbs_transport.cpp LINK gradwire_verbs_parts)
