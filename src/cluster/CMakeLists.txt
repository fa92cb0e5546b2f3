find_package(Protobuf REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/cluster/wire.pb.cc ${generated}/cluster/wire.pb.h
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR}/src --cpp_out=${generated} cluster/wire.proto
  DEPENDS wire.proto
  VERBATIM)

gradwire_add_layer(gradwire_cluster INTO gradwire_comm
  SOURCES
    ${generated}/cluster/wire.pb.cc
    applicant.cpp
    call_watch.cpp
    carriers.cpp
    channel.cpp
    fault.cpp
    handshake.cpp
    job_config.cpp
    launcher.cpp
    membership.cpp
    registrar.cpp
    rendezvous.cpp
    roster.cpp
    session.cpp
    switchboard.cpp
  LINK protobuf::libprotobuf-lite OpenSSL::Crypto)
target_include_directories(gradwire_cluster SYSTEM PUBLIC ${generated})
# No payload passes through this layer, so small code is worth more than fast code.
target_compile_options(gradwire_cluster PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
