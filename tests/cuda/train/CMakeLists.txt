if(NOT TARGET gradwire_cuda_kernels)
  return()
endif()

# These two also run on a real GPU.
gradwire_add_cuda_test_run(train_cuda train GW_TEST_DEVICE=cuda)
set_tests_properties(train_cuda PROPERTIES COST 100)  # the longest run starts first
gradwire_add_test_program(cuda_train SOURCES models_test.cpp placement_test.cpp training_test.cpp
  LINK gradwire gradwire_train_fixtures)
gradwire_add_cuda_test_run(cuda_train cuda_train)

gradwire_add_test_program(cuda_steady SOURCES steady_test.cpp
  LINK ${compute_layers} gradwire_accord gradwire_sparse gradwire_ps gradwire_train gradwire_train_fixtures gradwire_stand_in_cudart)
gradwire_add_cuda_test_run(cuda_steady cuda_steady GW_TEST_GPUS=3 GW_TEST_GPU_MEMORY=128)

# For process/test_package.py, which builds the example itself.
gradwire_add_twin(gradwire_example_twin LIKE gradwire_cuda SOURCES example_twin.cpp)
