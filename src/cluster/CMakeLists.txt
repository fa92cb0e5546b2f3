gradwire_add_layer(gradwire_cluster INTO gradwire_comm
  SOURCES
    applicant.cpp
    call_watch.cpp
    carriers.cpp
    channel.cpp
    correspondence.cpp
    council/chamber.cpp
    council/contacts.cpp
    council/council.cpp
    council/door.cpp
    council/reception.cpp
    council/steady_listener.cpp
    failover.cpp
    fault.cpp
    group.cpp
    handshake.cpp
    job_config.cpp
    launchers/detect.cpp
    launchers/dmlc.cpp
    launchers/hostlist.cpp
    launchers/hydra.cpp
    launchers/kubernetes.cpp
    launchers/lightgbm.cpp
    launchers/mpi.cpp
    launchers/slurm.cpp
    launchers/surroundings.cpp
    launchers/tasks.cpp
    launchers/tensorflow.cpp
    launchers/torch.cpp
    launchers/yarn.cpp
    membership.cpp
    neighbours.cpp
    patience.cpp
    plugin_network.cpp
    protobuf_clash.cpp
    pump.cpp
    reach.cpp
    registrar.cpp
    rendezvous.cpp
    retirements.cpp
    roster.cpp
    session.cpp
    spinner.cpp
    stall.cpp
    switchboard.cpp
    venues/allgather.cpp
    venues/choice.cpp
    venues/folder.cpp
    venues/lookout.cpp
    venues/note.cpp
    venues/scheduler.cpp
    venues/scout.cpp
    venues/torch_store.cpp
    venues/venue.cpp
  LINK OpenSSL::Crypto nlohmann_json::nlohmann_json)
gradwire_add_proto(gradwire_cluster ${PROJECT_SOURCE_DIR}/src wire.proto)
# No payload passes through this layer, so small code is worth more than fast code.
target_compile_options(gradwire_cluster PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
set_source_files_properties(pump.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)  # every wait spins here
