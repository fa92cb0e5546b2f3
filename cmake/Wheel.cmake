# What a wheel holds beside the Python source: the extension module, bin/ and lib/. Modules install themselves.

# A wheel cannot hold links, so it would get a copy of a library for each of its names.
foreach(property VERSION SOVERSION)
  set_property(TARGET gradwire_comm gradwire PROPERTY ${property})
endforeach()

set_property(TARGET gradwire_python PROPERTY INSTALL_RPATH $ORIGIN/lib)
set_property(TARGET gradwire_cli gradwire_bench PROPERTY INSTALL_RPATH $ORIGIN/../lib)
set_property(TARGET gradwire_comm gradwire PROPERTY INSTALL_RPATH $ORIGIN)

# A process has one library of each name. If pip has installed NVIDIA's for torch, those must be the ones.
set(pip_folders cu${CUDAToolkit_VERSION_MAJOR} cuda_runtime cublas cudnn nccl)
list(TRANSFORM pip_folders REPLACE ".+" "$ORIGIN/../../nvidia/\\0/lib")
foreach(module gradwire_cuda gradwire_cuda_kernels gradwire_nccl)
  if(TARGET ${module})
    set_property(TARGET ${module} APPEND PROPERTY INSTALL_RPATH ${pip_folders})
  endif()
endforeach()

install(TARGETS gradwire_python DESTINATION .)
install(TARGETS gradwire_comm gradwire gradwire_cli gradwire_bench)
