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
  static constexpr std::size_t capacity = std::size_t{256} << 10U;

  struct Compared {
    std::size_t offset;
    Index count;
    DType dtype;
  };

  explicit Arrays(std::byte* base) : base_(base) {}

  /// Sixteenths from -1 to 1, which TF32 holds exactly.
  float* any(Index count) {
    return add<float>(count, [](std::uint64_t word) { return static_cast<float>(word % 33) / 16 - 1; });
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
    results.push_back(
        {static_cast<std::size_t>(reinterpret_cast<std::byte*>(first) - base_), count, dtype_of<T>});
    return first;
  }

  std::vector<std::byte> image;
  std::vector<Compared> results;

 private:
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

struct Case {
  const char* op;
  Kernel (*make)(Arrays& arrays);
  bool tf32 = false;
};

template <bool relu>
Kernel linear(Arrays& a) {
  return MatMul{12, 20, 36, {a.any(432), 36, 1}, {a.any(720), 1, 36}, a.result(240), false, a.any(20), relu};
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
  {"gather", [](Arrays& a) -> Kernel { return Gather{{3, 5, 2}, 7, 4, a.any(30), a.below(5, 42), a.result(42)}; }},
  {"gather's gradient", [](Arrays& a) -> Kernel {
    return GatherBackward{{3, 5, 2}, 7, a.any(42), a.below(5, 42), a.result(30)}; }},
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
  {"linear", linear<false>},
  {"linear with TF32", linear<false>, true},
  {"linear with ReLU", linear<true>},
  {"matmul", [](Arrays& a) -> Kernel {
    return MatMul{7, 9, 11, {a.any(77), 1, 7}, {a.any(99), 9, 1}, a.updated(63), true}; }},
  {"pairwise_dots", [](Arrays& a) -> Kernel { return PairwiseDots{{3, 7, 8}, a.any(168), a.result(63)}; }},
  {"pairwise_dots' gradient", [](Arrays& a) -> Kernel {
    return PairwiseDotsBackward{{3, 7, 8}, a.any(168), a.any(63), a.result(168)}; }},
  {"conv2d", conv<16, ConvTail::relu>},
  {"conv2d with TF32", conv<16, ConvTail::relu>, true},
  {"conv2d with pooling", conv<16, ConvTail::relu_pool>},
  {"conv2d of a picture", conv<1, ConvTail::relu_pool>},
  {"conv2d's gradients", conv_backward<16, false>},
  {"conv2d's gradients with pooling", conv_backward<16, true>},
  {"conv2d's gradients with TF32", conv_backward<16, true>, true},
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
std::string disagreement(const Arrays& arrays, const std::byte* expected, bool tf32) {
  // The inputs are exact in TF32, but what a Winograd convolution makes of them is not.
  const double tolerance = tf32 ? 0.05 : 1e-3;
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
    Arrays expected(on_host.get());
    const Kernel reference = trial.make(expected);
    std::memcpy(on_host.get(), expected.image.data(), expected.image.size());
    cpu::backend().launch(reference, {.threads = 1});

    Arrays actual(on_device.get());
    const Kernel kernel = trial.make(actual);
    try {
      examinee.upload(on_device.get(), actual.image);
      examinee.backend.launch(kernel, {.threads = 1, .stream = examinee.stream, .tf32 = trial.tf32});
      examinee.download(actual.image, on_device.get());
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      fail<Error>("{} fails its check in {}: {}", examinee.name, trial.op, error.what());
    }
    if (const std::string found = disagreement(actual, on_host.get(), trial.tf32); !found.empty()) {
      fail<Miscomputed>(
          "{} fails its check in {}: {}. Do not train on it. If other GPUs pass, look for Xid in `dmesg`; if "
          "none does, try other versions of the driver, cuBLAS and cuDNN",
          examinee.name, trial.op, found);
    }
  }
}

}  // namespace gradwire::kernels
