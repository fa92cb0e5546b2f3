# Apart from the module, so that tests can run it against NVIDIA's libraries without a GPU.
add_library(gradwire_cuda_plans OBJECT conv_plan.cpp cudnn.cpp matmul_plan.cpp)
target_link_libraries(gradwire_cuda_plans PUBLIC gradwire_internal CUDA::cublasLt gradwire::cudnn)

gradwire_add_module(gradwire_cuda_kernels
  SOURCES
    attention.cu
    backend.cpp
    batch_norm.cu
    bf16.cu
    check.cu
    codec.cu
    conv.cpp
    conv_bf16.cpp
    conv_cudnn.cpp
    conv_pooled.cu
    conv_unfolded.cu
    copy.cu
    elementwise.cu
    layer_norm.cu
    lookup.cu
    matmul.cpp
    optimizer.cu
    pairwise.cu
    pool.cu
    reduce.cu
    softmax.cu
  LINK gradwire_cuda_plans gradwire_cuda_status)
