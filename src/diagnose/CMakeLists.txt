# What `gradwire doctor` and `gradwire-bench p2p` are made of. No part of the libraries.
add_library(gradwire_diagnose STATIC
  mesh.cpp
  meter.cpp
  team.cpp
)
target_link_libraries(gradwire_diagnose PUBLIC gradwire_internal gradwire_comm)
