gradwire_add_layer(gradwire_sparse INTO gradwire SOURCES
  key_map.cpp
  key_numbers.cpp
  pages.cpp
  row_rule.cpp
  row_store.cpp
  rules.cpp
  scan.cpp
  segment.cpp
  shard.cpp
  staged_sum.cpp
)

# The first three let the optimizers' loops vectorise. The last gives a replica on any processor the same bits.
target_compile_options(gradwire_sparse PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=off)
