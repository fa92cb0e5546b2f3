find_package(hwy REQUIRED)

gradwire_add_layer(gradwire_collective INTO gradwire_comm
  SOURCES
    allocator.cpp
    call.cpp
    communicator.cpp
    engine.cpp
    host_backend.cpp
    planner.cpp
    reduce.cpp
    schedule.cpp
  LINK hwy::hwy)
set_source_files_properties(reduce.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
