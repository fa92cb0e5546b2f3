# What `gradwire doctor` and `gradwire-bench p2p` are made of. No part of the libraries.
add_library(gradwire_diagnose STATIC
  cuda.cpp
  doctor.cpp
  inspect.cpp
  json.cpp
  judge_hosts.cpp
  judge_links.cpp
  mesh.cpp
  meter.cpp
  report.cpp
  survey.cpp
  team.cpp
)
target_link_libraries(gradwire_diagnose PUBLIC gradwire_internal gradwire_comm PRIVATE nlohmann_json::nlohmann_json)
# Only the meter is ever timed. The rest is quicker to compile this way.
target_compile_options(gradwire_diagnose PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_source_files_properties(meter.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
