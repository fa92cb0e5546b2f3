# Cuts a build down to what the targets need. Only `fuzz` links afterwards.

set(common_headers <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <fmt/format.h>)
target_precompile_headers(fuzz PRIVATE ${common_headers})
set_target_properties(fuzz PROPERTIES OUTPUT_NAME fuzzer)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer LINKER:--gc-sections)

# `filter` is INCLUDE or EXCLUDE, and `pattern` is for the start of a source's path.
function(cut_down layer filter pattern)
  get_target_property(sources gradwire_${layer} SOURCES)
  list(FILTER sources ${filter} REGEX "^(${pattern})")
  set_target_properties(gradwire_${layer} PROPERTIES SOURCES "${sources}")
  list(LENGTH sources count)
  if(count GREATER 5)
    target_precompile_headers(gradwire_${layer} PRIVATE ${common_headers})
  endif()
endfunction()

cut_down(transport EXCLUDE "failover|rdma/(choice|locked|port|side)")
cut_down(cluster EXCLUDE
  "council/(chamber|door|reception|steady)|failover|plugin|pump|reach|rendezvous|session|spinner|switchboard|venues/[afsltv]")
cut_down(collective INCLUDE "topology")
cut_down(accord INCLUDE "texts")
cut_down(data EXCLUDE "kind|loader|pictures/(catalog|dataset|framing|open|resize|weighted)|uploader")
cut_down(ps INCLUDE "declaration|docks|line|server/(dense|guest|ledger|shard|store)|sparse/")
cut_down(model_folders EXCLUDE "folders/pretrained")
cut_down(train INCLUDE
  ".*/(checkpoint|event_format|events[.]pb|folder_lock|metrics_log|recent_rows|records|reproducible_options|run_tag|score_log|table_folders|writer_folder)[.]")

# These parse nothing, so they need neither be fast nor guide the fuzzer.
foreach(layer accord collective kernels tensor nn models click_models tabular_model)
  target_compile_options(gradwire_${layer} PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
endforeach()
target_precompile_headers(gradwire_tensor PRIVATE ${common_headers})
target_precompile_headers(gradwire_base PRIVATE ${common_headers})
target_compile_definitions(gradwire_kernels PRIVATE HWY_COMPILE_ONLY_STATIC)
