gradwire_add_layer(gradwire_collective INTO gradwire_comm
  SOURCES
    algorithms.cpp
    allocator.cpp
    call.cpp
    calls.cpp
    communicator.cpp
    driver.cpp
    engine.cpp
    eras.cpp
    gpu/backend.cpp
    gpu/ballot.cpp
    gpu/ferry.cpp
    itinerary.cpp
    lane.cpp
    links.cpp
    method.cpp
    nccl/environment.cpp
    nccl/job.cpp
    nccl/launcher.cpp
    nccl/queue.cpp
    pipeline.cpp
    planner.cpp
    reduce.cpp
    request.cpp
    schedule.cpp
    sprint.cpp
    topology.cpp
    tracing.cpp
    work.cpp
  LINK hwy::hwy)
set_source_files_properties(reduce.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)

if(TARGET gradwire_cuda)
  target_sources(gradwire_cuda PRIVATE cuda/reduce.cu)
endif()
if(TARGET gradwire::nccl)
  gradwire_add_module(gradwire_nccl SOURCES nccl/library.cpp LINK gradwire::nccl CUDA::toolkit)
endif()
