# Defines gradwire::comm, the collectives over plain memory, and gradwire::gradwire, which adds the rest.
include(${CMAKE_CURRENT_LIST_DIR}/gradwire-targets.cmake)
