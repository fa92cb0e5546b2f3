#include "kernels/self_check.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <vector>

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "base/random.hpp"
#include "kernels/cpu/backend.hpp"

namespace gradwire::kernels {
namespace {

/// Lays out a case's arrays, and draws their first values on the host, for memory that starts at `base`.
class Arrays {
 public:
  static constexpr std::size_t capacity = std::size_t{512} << 10U;

  struct Compared {
    std::size_t offset;
    Index count;
    DType dtype;
  };

  explicit Arrays(std::byte* base) : base_(base) {}

  /// Sixteenths from -1 to 1, which TF32 and bfloat16 hold exactly. Either type gets the same numbers, and
  /// leaves the later arrays in the same place.
  template <class T = float>
  T* any(Index count) {
    float* const floats = near(0, count);
    std::byte* const bytes = image.data() + offset_of(floats);
    for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
      float value = 0;
      std::memcpy(&value, bytes + i * sizeof value, sizeof value);
      const T narrow(value);
      std::memcpy(bytes + i * sizeof narrow, &narrow, sizeof narrow);
    }
    return reinterpret_cast<T*>(floats);
  }

  template <class T = float>
  T* near(float middle, Index count) {
    return add<T>(count, [&](std::uint64_t word) { return middle + static_cast<float>(word % 33) / 16 - 1; });
  }

  template <class T = Index>
  T* below(std::uint64_t limit, Index count) {
    return add<T>(count, [&](std::uint64_t word) { return static_cast<T>(word % limit); });
  }

  template <class Group>
  Group* coded(Index count) {
    return add<Group>(count, [](std::uint64_t word) {
      Group group{};
      if constexpr (std::is_same_v<Group, Int8Group>) group.step = 1.0F / 64;
      for (auto& code : group.codes) {
        word = random_word(word, 0);
        code = static_cast<std::remove_reference_t<decltype(code)>>(static_cast<float>(word % 255) - 127);
      }
      return group;
    });
  }

  /// NaN or the largest integer, until the kernel writes it.
  template <class T = float>
  T* result(Index count) {
    using Limits = std::numeric_limits<T>;
    const T poison = Limits::has_quiet_NaN ? Limits::quiet_NaN() : Limits::max();
    return compared(add<T>(count, [&](std::uint64_t /*word*/) { return poison; }), count);
  }

  /// An input that the kernel changes. It starts as zeros and ones.
  float* updated(Index count) { return compared(below<float>(2, count), count); }

  template <class T>
  T* compared(T* first, Index count) {
    results.push_back({offset_of(first), count, dtype_of<T>});
    return first;
  }

  std::vector<std::byte> image;
  std::vector<Compared> results;

 private:
  std::size_t offset_of(const void* array) const {
    return static_cast<std::size_t>(static_cast<const std::byte*>(array) - base_);
  }

  template <class T, class Draw>
  T* add(Index count, const Draw& draw) {
    constexpr std::size_t alignment = 256;
    const std::size_t offset = (image.size() + alignment - 1) / alignment * alignment;
    image.resize(offset + static_cast<std::size_t>(count) * sizeof(T));
    if (image.size() > capacity) fail<Error>("its arrays exceed {} bytes", capacity);
    for (std::size_t at = offset; at < image.size(); at += sizeof(T)) {
      const T value = draw(random_word(0, at));
      std::memcpy(&image[at], &value, sizeof value);
    }
    return reinterpret_cast<T*>(base_ + offset);
  }

  std::byte* base_;
};

enum class Mode : std::uint8_t { fp32, tf32, bf16 };

struct Case {
  const char* op;
  Kernel (*make)(Arrays& arrays);
  Mode mode = Mode::fp32;
  /// For a kernel that not every CPU has: the same in float32.
  Kernel (*reference)(Arrays& arrays) = nullptr;
};

template <bool relu, class T = float>
Kernel linear(Arrays& a) {
  return MatMulOf<T>{16,    24,        40,  {a.any<T>(640), 40, 1}, {a.any<T>(960), 1, 40}, a.result(384),
                     false, a.any(24), relu};
}

template <class T, Index m, Index n, Index k>
Kernel matmul(Arrays& a) {
  return MatMulOf<T>{m, n, k, {a.any<T>(m * k), 1, m}, {a.any<T>(k * n), n, 1}, a.updated(m * n), true};
}

/// No input is exact in bfloat16. The results' bytes are compared.
Kernel rounding(Arrays& a) {
  return RoundToBf16{301, a.near(0.3F, 301), reinterpret_cast<BFloat16*>(a.result<std::uint8_t>(602))};
}

constexpr Index norm_rows = 150;
constexpr Index norm_columns = 20;
constexpr Index norm_count = norm_rows * norm_columns;

Kernel layer_norm(Arrays& a) {
  return LayerNorm{
      5, 300, 1e-5F, a.near(9, 1500), a.any(300), a.any(300), {a.result(5), a.result(5)}, a.result(1500)};
}

Kernel layer_norm_backward(Arrays& a) {
  return LayerNormBackward{norm_rows,
                           norm_columns,
                           a.any(norm_count),
                           a.any(norm_columns),
                           {a.any(norm_rows), a.any(norm_rows)},
                           a.any(norm_count),
                           true,
                           a.updated(norm_count),
                           a.result(norm_columns),
                           a.result(norm_columns)};
}

/// They say that there were 2 to 4 rows.
double* batch_sums(Arrays& a) { return a.near<double>(3, 2 * norm_columns + 1); }

Kernel batch_statistics(Arrays& a) {
  return BatchStatistics{norm_columns,
                         batch_sums(a),
                         0.25F,
                         0.5F,
                         a.updated(norm_columns),
                         a.updated(norm_columns),
                         a.compared(a.below(9, 1), 1),
                         {a.result(norm_columns), a.result(norm_columns)}};
}

/// All its arithmetic is exact, so the same elements must pass.
Kernel batch_norm(Arrays& a) {
  return BatchNorm{norm_rows,
                   norm_columns,
                   a.any(norm_count),
                   {a.any(norm_columns), a.any(norm_columns)},
                   a.any(norm_columns),
                   a.any(norm_columns),
                   a.any(norm_count),
                   true,
                   a.result(norm_count),
                   a.result<std::uint8_t>(norm_count)};
}

BatchNormHistory batch_history(Arrays& a) {
  return {norm_rows,
          norm_columns,
          a.any(norm_count),
          {a.any(norm_columns), a.any(norm_columns)},
          a.below<std::uint8_t>(2, norm_count),
          a.any(norm_count)};
}

/// More tokens than a GPU's kernels take at once.
constexpr AttentionShape attention_shape{1, 70, 1, 64};
constexpr AttentionDropout attention_dropout{0.25F, 7, 11};
constexpr Index attention_count = attention_shape.length * attention_shape.head_width;

template <bool may_round>
Kernel attention(Arrays& a) {
  return CausalAttention{attention_shape,
                         attention_dropout,
                         a.any(3 * attention_count),
                         a.result(attention_count),
                         a.result(attention_shape.length),
                         may_round};
}

template <bool may_round>
Kernel attention_backward(Arrays& a) {
  return CausalAttentionBackward{attention_shape,
                                 attention_dropout,
                                 a.any(3 * attention_count),
                                 a.any(attention_count),
                                 a.near(3, attention_shape.length),
                                 a.any(attention_count),
                                 a.result(3 * attention_count),
                                 may_round};
}

Kernel check(Arrays& a) {
  auto* const objection = a.below<std::uint32_t>(1, sizeof(Objection) / sizeof(std::uint32_t));
  a.compared(objection, 1);
  return Check{Requirement::below("check", Requirement::Kind::label, 9), 300, DType::int64, a.below(10, 300),
               reinterpret_cast<Objection*>(objection)};
}

template <Index inputs>
constexpr ConvShape conv_shape{2, inputs, 16, {4, 3, 1, 1}, {6, 3, 1, 1}};
constexpr Index conv_pixels = 48;

template <Index inputs, ConvTail tail>
Kernel conv(Arrays& a) {
  constexpr Index outputs = conv_pixels * 16 / (tail == ConvTail::relu_pool ? 4 : 1);
  // Rounding may break a tie either way, so the winners are not compared.
  return Conv{conv_shape<inputs>,
              tail,
              a.any(conv_pixels * inputs),
              a.any(144 * inputs),
              a.any(16),
              a.result(outputs),
              a.below<std::uint8_t>(1, outputs)};
}

/// As in a first layer, one input channel gets no gradient.
template <Index inputs, bool pooled>
Kernel conv_backward(Arrays& a) {
  return ConvBackward{conv_shape<inputs>,
                      a.any(conv_pixels * inputs),
                      a.any(144 * inputs),
                      a.any(conv_pixels * 16),
                      pooled ? a.below<std::uint8_t>(5, conv_pixels * 4) : nullptr,
                      inputs > 1 ? a.result(conv_pixels * inputs) : nullptr,
                      a.result(144 * inputs),
                      a.result(16)};
}

/// A GPU leaves images of this size to cuDNN, and unfolds smaller ones.
constexpr ConvShape large_conv_shape{1, 64, 4, {16, 3, 1, 1}, {32, 3, 1, 1}};
constexpr Index large_conv_pixels = 512;

Kernel large_conv(Arrays& a) {
  return Conv{large_conv_shape,
              ConvTail::relu,
              a.any(large_conv_pixels * 64),
              a.any(Index{36} * 64),
              a.any(4),
              a.result(large_conv_pixels * 4),
              nullptr};
}

Kernel large_conv_backward(Arrays& a) {
  return ConvBackward{large_conv_shape,
                      a.any(large_conv_pixels * 64),
                      a.any(Index{36} * 64),
                      a.any(large_conv_pixels * 4),
                      nullptr,
                      a.result(large_conv_pixels * 64),
                      a.result(Index{36} * 64),
                      nullptr};
}

template <class T>
Kernel conv_of(Arrays& a) {
  const T* const x = a.any<T>(conv_pixels * 16);
  const float* const weight = a.any(Index{144} * 16);
  const float* const bias = a.any(16);
  float* const y = a.result(conv_pixels * 16);
  if constexpr (std::is_same_v<T, float>) {
    return Conv{conv_shape<16>, ConvTail::relu, x, weight, bias, y, nullptr};
  } else {
    return ConvBf16{conv_shape<16>, true, x, weight, bias, y};
  }
}

template <class T>
Kernel conv_backward_of(Arrays& a) {
  const T* const x = a.any<T>(conv_pixels * 16);
  const float* const weight = a.any(Index{144} * 16);
  const T* const dy = a.any<T>(conv_pixels * 16);
  float* const dx = a.result(conv_pixels * 16);
  float* const dweight = a.result(Index{144} * 16);
  if constexpr (std::is_same_v<T, float>) {
    return ConvBackward{conv_shape<16>, x, weight, dy, nullptr, dx, dweight, nullptr};
  } else {
    return ConvBf16Backward{conv_shape<16>, x, weight, dy, dx, dweight};
  }
}

// The sums are exact, so that the codes must be equal.
template <Codec codec, class Group>
Kernel encode(Arrays& a) {
  constexpr Index count = 2 * group_size;
  Encode::Residual residual;
  if (codec == Codec::int8) residual = {a.any(count), a.result(count), 0.25F, 2};
  return Encode{codec,
                2,
                a.any(count),
                residual,
                {a.coded<Group>(6), 3, 2, 1},
                a.result<std::uint8_t>(2 * sizeof(Group))};
}

constexpr PoolShape pool_shape{2, 4, {5, 3, 2, 1}, {6, 2, 2, 0}};
constexpr std::array<Segment, 3> segments{{{1, 9000}, {0, 0}, {9001, 7}}};

// clang-format off
constexpr Case cases[] = {
  {"fill", [](Arrays& a) -> Kernel { return Fill{301, 4, 77, a.result<std::int32_t>(301)}; }},
  {"copy", [](Arrays& a) -> Kernel { return Copy{{17, 19}, 4, {a.any(323), {1, 17}}, {a.result(323), {19, 1}}}; }},
  {"cast", [](Arrays& a) -> Kernel {
    return Cast{301, a.below<std::uint8_t>(256, 301), DType::uint8, a.result(301), DType::float32}; }},
  {"rounding to bf16", rounding},
  {"gather", [](Arrays& a) -> Kernel { return Gather{{3, 5, 2}, 7, 4, a.any(30), a.below(5, 42), a.result(42)}; }},
  {"gather's gradient", [](Arrays& a) -> Kernel {
    return GatherBackward{{3, 5, 2}, 7, a.any(42), a.below(5, 42), a.result(30)}; }},
  {"embedding", [](Arrays& a) -> Kernel { return Lookup{{30, 7, 12}, a.below(7, 30), a.any(84), a.result(360)}; }},
  {"embedding's gradient", [](Arrays& a) -> Kernel {
    return LookupBackward{{300, 7, 12}, a.below(7, 300), a.any(3600), a.updated(84)}; }},
  {"gelu", [](Arrays& a) -> Kernel { return Unary{unary::Gelu{}, 301, a.any(301), a.result(301)}; }},
  {"exp", [](Arrays& a) -> Kernel { return Unary{unary::Exp{}, 301, a.any(301), a.result(301)}; }},
  {"relu's gradient", [](Arrays& a) -> Kernel {
    return UnaryBackward{unary::Relu{}, 301, a.any(301), a.any(301), a.result(301)}; }},
  {"multiply", [](Arrays& a) -> Kernel {
    return Binary{binary::Multiply{}, {9, 8}, {a.any(72), {8, 1}}, {a.any(9), {1, 0}}, {a.result(72), {8, 1}}}; }},
  {"compare", [](Arrays& a) -> Kernel {
    return Compare{Compare::Relation::less_equal, {301}, DType::float32, {a.any(301), {1}}, {a.any(301), {1}},
                   {a.result(301), {1}}}; }},
  {"dropout", [](Arrays& a) -> Kernel { return Dropout{301, 0.25F, 7, 11, a.any(301), a.result(301)}; }},
  {"the check of labels", check},
  {"mean", [](Arrays& a) -> Kernel { return Sum{{3, 70, 1}, 70, a.any(210), a.result(3)}; }},
  {"sum", [](Arrays& a) -> Kernel { return Sum{{1, 200, 20}, 1, a.any(4000), a.result(20)}; }},
  {"the gradients' norm", [](Arrays& a) -> Kernel { return SumsOfSquares{segments, a.any(9008), a.result<double>(3)}; }},
  {"argmax", [](Arrays& a) -> Kernel { return ArgMax{{5, 70, 1}, a.any(350), a.result<Index>(5)}; }},
  {"log_softmax", [](Arrays& a) -> Kernel { return Softmax{1, 1100, true, a.any(1100), a.result(1100)}; }},
  {"cross_entropy", [](Arrays& a) -> Kernel { return CrossEntropy{6, 10, a.any(60), a.below(10, 6), 3, a.result(6)}; }},
  {"cross_entropy's gradient", [](Arrays& a) -> Kernel {
    return CrossEntropyBackward{6, 10, a.any(60), a.below(10, 6), 3, a.any(6), a.result(60)}; }},
  {"layer_norm", layer_norm},
  {"layer_norm's gradients", layer_norm_backward},
  {"batch_norm's moments", [](Arrays& a) -> Kernel {
    return BatchMoments{norm_rows, norm_columns, a.near(9, norm_count), a.result<double>(2 * norm_columns + 1)}; }},
  {"batch_norm's statistics", batch_statistics},
  {"batch_norm", batch_norm},
  {"batch_norm's sums of gradients", [](Arrays& a) -> Kernel {
    return BatchGradientSums{batch_history(a), a.result<double>(2 * norm_columns + 1), a.result(norm_columns),
                             a.result(norm_columns)}; }},
  {"batch_norm's gradients", [](Arrays& a) -> Kernel {
    return BatchNormBackward{batch_history(a), a.any(norm_columns), batch_sums(a), a.result(norm_count),
                             a.result(norm_count)}; }},
  {"causal_attention", attention<false>},
  {"causal_attention in bf16", attention<true>, Mode::bf16, attention<false>},
  {"causal_attention's gradient", attention_backward<false>},
  {"causal_attention's gradient in bf16", attention_backward<true>, Mode::bf16, attention_backward<false>},
  {"linear", linear<false>},
  {"linear with TF32", linear<false>, Mode::tf32},
  {"linear in bf16", linear<false, BFloat16>, Mode::bf16, linear<false>},
  {"linear with ReLU", linear<true>},
  {"matmul", matmul<float, 7, 9, 11>},
  {"matmul in bf16", matmul<BFloat16, 7, 9, 11>, Mode::bf16, matmul<float, 7, 9, 11>},
  {"padded matmul in bf16", matmul<BFloat16, 129, 130, 131>, Mode::bf16, matmul<float, 129, 130, 131>},
  {"pairwise_dots", [](Arrays& a) -> Kernel { return PairwiseDots{{3, 7, 8}, a.any(168), a.result(63)}; }},
  {"pairwise_dots' gradient", [](Arrays& a) -> Kernel {
    return PairwiseDotsBackward{{3, 7, 8}, a.any(168), a.any(63), a.result(168)}; }},
  {"conv2d", conv<16, ConvTail::relu>},
  {"conv2d of a large image", large_conv},
  {"conv2d with TF32", large_conv, Mode::tf32},
  {"conv2d in bf16", conv_of<BFloat16>, Mode::bf16, conv_of<float>},
  {"conv2d with pooling", conv<16, ConvTail::relu_pool>},
  {"conv2d of a picture", conv<1, ConvTail::relu_pool>},
  {"conv2d's gradients", conv_backward<16, false>},
  {"conv2d's gradients with pooling", conv_backward<16, true>},
  {"conv2d's gradients for a large image", large_conv_backward},
  {"conv2d's gradients with TF32", large_conv_backward, Mode::tf32},
  {"conv2d's gradients in bf16", conv_backward_of<BFloat16>, Mode::bf16, conv_backward_of<float>},
  {"conv2d's gradients for a picture", conv_backward<1, true>},
  {"max_pool2d", [](Arrays& a) -> Kernel { return Pool{pool_shape, a.any(240), a.result(72), a.result<std::int32_t>(72)}; }},
  {"avg_pool2d's gradient", [](Arrays& a) -> Kernel { return PoolBackward{pool_shape, a.any(72), nullptr, a.result(240)}; }},
  {"SGD", [](Arrays& a) -> Kernel {
    return SgdUpdate{301, a.updated(301), a.any(301), a.updated(301), 0.5F, 0.3F, 0.9F, 0.1F, true}; }},
  {"AdamW", [](Arrays& a) -> Kernel {
    return AdamWUpdate{301, a.updated(301), a.any(301), a.updated(301), a.updated(301), 0.5F, 0.1F, 0.2F, 0.9F, 0.3F, 0.1F}; }},
  {"coding in bf16", encode<Codec::bf16, Bf16Group>},
  {"coding in int8", encode<Codec::int8, Int8Group>},
  {"decoding bf16", [](Arrays& a) -> Kernel { return Decode{Codec::bf16, 2, a.coded<Bf16Group>(2), a.result(512)}; }},
  {"decoding int8", [](Arrays& a) -> Kernel { return Decode{Codec::int8, 2, a.coded<Int8Group>(2), a.result(512)}; }},
};
// clang-format on

/// Empty if they agree.
std::string disagreement(const Arrays& arrays, const std::byte* expected, Mode mode) {
  // The inputs are exact in TF32, but what a Winograd convolution makes of them is not. In bf16, a
  // convolution may round its result, and attention its weights.
  const double tolerance = mode == Mode::tf32 ? 0.05 : mode == Mode::bf16 ? 0.02 : 1e-3;
  for (std::size_t number = 0; number < arrays.results.size(); ++number) {
    const Arrays::Compared& result = arrays.results[number];
    const auto element = [&](const std::byte* memory, Index i) {
      return visit_dtype(result.dtype, [&]<class T>() {
        T value{};
        std::memcpy(&value, memory + result.offset + static_cast<std::size_t>(i) * sizeof value,
                    sizeof value);
        return static_cast<double>(value);
      });
    };
    for (Index i = 0; i < result.count; ++i) {
      const double actual = element(arrays.image.data(), i);
      const double wanted = element(expected, i);
      if (std::abs(actual - wanted) <= tolerance * (1 + std::abs(wanted))) continue;
      return fmt::format("element {} of result {} is {:.7g}, where the CPU has {:.7g}", i, number, actual,
                         wanted);
    }
  }
  return {};
}

}  // namespace

void compare_with_cpu(const Examinee& examinee) {
  const std::shared_ptr<std::byte> on_host = cpu::backend().allocate(Arrays::capacity, {});
  const std::shared_ptr<std::byte> on_device = examinee.backend.allocate(Arrays::capacity, examinee.stream);
  for (const Case& trial : cases) {
    if (trial.mode == Mode::bf16 && !examinee.backend.has_bf16()) continue;
    Arrays expected(on_host.get());
    const Kernel reference = (trial.reference != nullptr ? trial.reference : trial.make)(expected);
    std::memcpy(on_host.get(), expected.image.data(), expected.image.size());
    cpu::backend().launch(reference, {.threads = 1});

    Arrays actual(on_device.get());
    const Kernel kernel = trial.make(actual);
    try {
      examinee.upload(on_device.get(), actual.image);
      examinee.backend.launch(kernel,
                              {.threads = 1, .stream = examinee.stream, .tf32 = trial.mode == Mode::tf32});
      examinee.download(actual.image, on_device.get());
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      fail<Error>("{} fails its check in {}: {}", examinee.name, trial.op, error.what());
    }
    if (const std::string found = disagreement(actual, on_host.get(), trial.mode); !found.empty()) {
      fail<Miscomputed>(
          "{} fails its check in {}: {}. Do not train on it. If other GPUs pass, look for Xid in `dmesg`; if "
          "none does, try other versions of the driver, cuBLAS and cuDNN",
          examinee.name, trial.op, found);
    }
  }
}

}  // namespace gradwire::kernels
