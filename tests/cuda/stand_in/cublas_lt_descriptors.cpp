// cuBLASLt's handle and descriptors. Like the real ones they take any value: the product judges them.

#include "cuda/stand_in/cublas_lt.hpp"

using namespace gradwire::stand_in;
using namespace gradwire::stand_in::blas;

namespace {

using Bytes = std::span<std::byte>;

template <class Field>
Bytes bytes_of(Field& field) {
  return std::as_writable_bytes(std::span(&field, 1));
}

[[noreturn]] void unknown(int attribute) {
  throw Refusal<cublasStatus_t>{invalid, "attribute " + std::to_string(attribute) + " is not known here"};
}

Bytes field_of(Layout& layout, cublasLtMatrixLayoutAttribute_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE:
      return bytes_of(layout.type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
      return bytes_of(layout.order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS:
      return bytes_of(layout.rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS:
      return bytes_of(layout.columns);
    case CUBLASLT_MATRIX_LAYOUT_LD:
      return bytes_of(layout.leading);
    default:
      unknown(attribute);
  }
}

Bytes field_of(Operation& operation, cublasLtMatmulDescAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
      return bytes_of(operation.compute_type);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
      return bytes_of(operation.scale_type);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE:
      return bytes_of(operation.pointer_mode);
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return bytes_of(operation.transform_a);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return bytes_of(operation.transform_b);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return bytes_of(operation.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return bytes_of(operation.bias);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
      return bytes_of(operation.bias_type);
    default:
      unknown(attribute);
  }
}

Bytes field_of(Preference& preference, cublasLtMatmulPreferenceAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return bytes_of(preference.workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return bytes_of(preference.reduction_schemes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
      return bytes_of(preference.alignments[0]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
      return bytes_of(preference.alignments[1]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
      return bytes_of(preference.alignments[2]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return bytes_of(preference.alignments[3]);
    default:
      unknown(attribute);
  }
}

template <class Content, class Opaque, class Attribute>
cublasStatus_t change(Opaque* opaque, Attribute attribute, const void* value, std::size_t bytes) {
  return answer([&] {
    auto content = read<Content>(opaque);
    const Bytes field = field_of(content, attribute);
    require(value != nullptr && bytes == field.size(), invalid, "an attribute is null or has the wrong size");
    std::memcpy(field.data(), value, bytes);
    write(opaque, content);
  });
}

template <class Content, class Opaque>
cublasStatus_t initialise(Opaque* opaque, std::size_t bytes, const Content& content) {
  return answer([&] {
    require(bytes >= sizeof(Opaque), CUBLAS_STATUS_ALLOC_FAILED, "too little room for a descriptor");
    write(opaque, content);
  });
}

template <class Content, class Opaque>
cublasStatus_t create(Opaque** made, const Content& content) {
  return answer([&] {
    require(made != nullptr, invalid, "nowhere to put a descriptor");
    *made = new Opaque{};
    write(*made, content);
  });
}

template <class Opaque>
cublasStatus_t destroy(Opaque* opaque) {
  delete opaque;
  return CUBLAS_STATUS_SUCCESS;
}

Layout layout_of(cudaDataType type, std::uint64_t rows, std::uint64_t columns, std::int64_t leading) {
  return {.type = type,
          .rows = static_cast<std::int64_t>(rows),
          .columns = static_cast<std::int64_t>(columns),
          .leading = leading};
}

struct StatusText {
  const char* name;
  const char* meaning;
};

StatusText text_of(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return {"CUBLAS_STATUS_SUCCESS", "success"};
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return {"CUBLAS_STATUS_NOT_INITIALIZED", "not initialized"};
    case CUBLAS_STATUS_ALLOC_FAILED:
      return {"CUBLAS_STATUS_ALLOC_FAILED", "an allocation failed"};
    case CUBLAS_STATUS_INVALID_VALUE:
      return {"CUBLAS_STATUS_INVALID_VALUE", "an invalid value"};
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return {"CUBLAS_STATUS_EXECUTION_FAILED", "the launch failed"};
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return {"CUBLAS_STATUS_NOT_SUPPORTED", "not supported"};
    default:
      return {"CUBLAS_STATUS_INTERNAL_ERROR", "an internal error"};
  }
}

}  // namespace

const char* cublasLtGetStatusName(cublasStatus_t status) { return text_of(status).name; }
const char* cublasLtGetStatusString(cublasStatus_t status) { return text_of(status).meaning; }
size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return answer([&] {
    require(handle != nullptr, invalid, "nowhere to put the handle");
    require(current_device() >= 0, CUBLAS_STATUS_NOT_INITIALIZED, "no GPU is current");
    *handle = new cublasLtContext{current_device()};
  });
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t bytes,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  return initialise(layout, bytes, layout_of(type, rows, columns, leading));
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create(layout, layout_of(type, rows, columns, leading));
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return change<Layout>(layout, attribute, value, bytes);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t bytes,
                                               cublasComputeType_t compute_type, cudaDataType_t scale_type) {
  return initialise(operation, bytes, Operation{.compute_type = compute_type, .scale_type = scale_type});
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  return create(operation, Operation{.compute_type = compute_type, .scale_type = scale_type});
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  return change<Operation>(operation, attribute, value, bytes);
}
cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, void* value,
                                              size_t bytes, size_t* written) {
  return answer([&] {
    auto content = read<Operation>(operation);
    const Bytes field = field_of(content, attribute);
    require(bytes == 0 ? written != nullptr : value != nullptr && bytes == field.size(), invalid,
            "an attribute has nowhere to go");
    if (bytes > 0) std::memcpy(value, field.data(), bytes);
    if (written != nullptr) *written = field.size();
  });
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t bytes) {
  return initialise(preference, bytes, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return change<Preference>(preference, attribute, value, bytes);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}
