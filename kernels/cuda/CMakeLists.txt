# Apart from the module, so that tests can run it against NVIDIA's libraries without a GPU.
add_library(gradwire_cuda_plans OBJECT conv_plan.cpp cudnn.cpp matmul_plan.cpp)
target_link_libraries(gradwire_cuda_plans PUBLIC gradwire_internal CUDA::cublasLt cuDNN)

gradwire_add_module(gradwire_cuda_kernels
  SOURCES
    backend.cpp
    check.cu
    codec.cu
    conv.cpp
    conv_cudnn.cpp
    conv_pooled.cu
    copy.cu
    elementwise.cu
    matmul.cpp
    optimizer.cu
    pairwise.cu
    pool.cu
    reduce.cu
    softmax.cu
  LINK gradwire_cuda_plans gradwire_cuda_status)
