gradwire_add_layer(gradwire_kernels INTO gradwire SOURCES
  backend.cpp
  cpu/attention.cpp
  cpu/backend.cpp
  cpu/batch_norm.cpp
  cpu/bf16.cpp
  cpu/check.cpp
  cpu/codec.cpp
  cpu/column_sums.cpp
  cpu/conv.cpp
  cpu/conv_direct.cpp
  cpu/conv_onednn.cpp
  cpu/conv_unfolded.cpp
  cpu/conv_winograd.cpp
  cpu/copy.cpp
  cpu/cores.cpp
  cpu/elementwise.cpp
  cpu/instruction_sets.cpp
  cpu/layer_norm.cpp
  cpu/lookup.cpp
  cpu/matmul.cpp
  cpu/matmul_bf16.cpp
  cpu/matmul_block.cpp
  cpu/matmul_sparse.cpp
  cpu/matmul_thin.cpp
  cpu/memory.cpp
  cpu/onednn.cpp
  cpu/optimizer.cpp
  cpu/pairwise.cpp
  cpu/parallel.cpp
  cpu/pool.cpp
  cpu/reduce.cpp
  cpu/rows.cpp
  cpu/signal_shield.cpp
  cpu/softmax.cpp
  self_check.cpp
  LINK hwy::hwy gradwire_openmp gradwire::dnnl
)

# Neither flag changes a result. Without them, square roots and selections do not vectorise.
target_compile_options(gradwire_kernels PRIVATE -fno-math-errno -fno-trapping-math)

# One build of the vector loops for each width of register, chosen at run time.
target_compile_definitions(gradwire_kernels PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

if(GRADWIRE_CUDA AND TARGET gradwire::cudnn)
  add_subdirectory(cuda)
endif()
