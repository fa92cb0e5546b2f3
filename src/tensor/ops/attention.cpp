#include <gradwire/context.hpp>
#include <gradwire/ops.hpp>

#include "tensor/checks.hpp"
#include "tensor/ops/factor.hpp"
#include "tensor/random.hpp"
#include "tensor/tape.hpp"

namespace gradwire {
namespace {

constexpr std::string_view op = "causal_attention";

kernels::AttentionShape shape_of(const Tensor& qkv, int heads) {
  require_axes(op, qkv, 3, "the input", "[batch, length, 3 * width]");
  const Shape& shape = qkv.shape();
  if (heads < 1 || shape[2] == 0 || shape[2] % (std::int64_t{3} * heads) != 0) {
    fail("{}: the last axis of {} does not divide into queries, keys and values of {} heads", op,
         to_string(shape), heads);
  }
  return {shape[0], shape[1], heads, shape[2] / 3 / heads};
}

kernels::AttentionDropout dropout_of(const kernels::AttentionShape& shape, float probability) {
  require_probability(op, probability);
  if (!is_training() || probability == 0) return {};
  const RandomRange numbers = next_random_range(shape.batch * shape.heads * shape.length * shape.length);
  return {probability, numbers.key, numbers.first_counter};
}

}  // namespace

Tensor causal_attention(const Tensor& qkv, int heads, const AttentionOptions& options) {
  const kernels::AttentionShape shape = shape_of(qkv, heads);
  const kernels::AttentionDropout dropout = dropout_of(shape, options.dropout);
  const Tensor y = make_tensor(qkv.device(), {shape.batch, shape.length, shape.heads * shape.head_width});
  const Tensor log_sums = make_tensor(qkv.device(), {shape.batch, shape.heads, shape.length});
  const bool may_round = multiplies_in_bf16(y.device());
  launch(y.device(),
         kernels::CausalAttention{shape, dropout, data_of(qkv), data_of(y), data_of(log_sums), may_round});
  auto backward = [shape, dropout, may_round, log_sums, qkv = qkv.detach(), y = y.detach()](
                      const Tensor& dy, Gradients& inputs) {
    inputs.write(0, [&](float* dqkv) {
      launch(dy.device(), kernels::CausalAttentionBackward{shape, dropout, data_of(qkv), data_of(y),
                                                           data_of(log_sums), data_of(dy), dqkv, may_round});
    });
  };
  return record(y, {qkv}, std::move(backward));
}

}  // namespace gradwire
