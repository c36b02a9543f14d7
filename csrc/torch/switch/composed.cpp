// Operators that torch composes from a sum and other steps.
//
// torch keeps each step in the input's type, so the sum can overflow where the result would fit.
// These kernels run torch's own formula in a wider type, as autocast and Inductor do.
#include <ATen/autocast_mode.h>
#include <ATen/core/Reduction.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/binary_cross_entropy_ops.h>
#include <ATen/ops/binary_cross_entropy_with_logits_ops.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/corrcoef_ops.h>
#include <ATen/ops/cov_ops.h>
#include <ATen/ops/dist_ops.h>
#include <ATen/ops/huber_loss_ops.h>
#include <ATen/ops/logsumexp_ops.h>
#include <ATen/ops/mse_loss_ops.h>
#include <ATen/ops/nanmean_ops.h>
#include <ATen/ops/smooth_l1_loss_ops.h>
#include <ATen/ops/soft_margin_loss_ops.h>

#include "../shapes.h"
#include "kernels.h"
#include "row.h"
#include "weighted.h"

namespace vsum::aten {
namespace {

namespace ops = at::_ops;

bool is_16_bit(at::ScalarType type) {
  return type == at::kHalf || type == at::kBFloat16;
}

// The next two pass over any argument that is not a floating tensor.
template <class Argument>
bool agrees(const Argument &argument, at::ScalarType type) {
  if constexpr (std::is_same_v<Argument, at::Tensor>) {
    return !argument.defined() || argument.scalar_type() == type ||
           is_exact_already(argument.scalar_type());
  } else if constexpr (std::is_same_v<Argument, std::optional<at::Tensor>>) {
    return !argument || agrees(*argument, type);
  } else {
    return true;
  }
}

template <class Argument>
Argument in_float(const Argument &argument) {
  if constexpr (std::is_same_v<Argument, at::Tensor>) {
    return argument.defined() && argument.is_floating_point() ? argument.to(at::kFloat) : argument;
  } else if constexpr (std::is_same_v<Argument, std::optional<at::Tensor>>) {
    return argument ? Argument(in_float(*argument)) : argument;
  } else {
    return argument;
  }
}

// Gives the call's result, of `type`, from wide(). An `out` of another type is torch's to judge.
template <class Wide>
at::Tensor narrowed(const TensorCall &call, const at::Tensor &x, at::ScalarType type, Wide wide) {
  if (!call.out) return wide().to(call.rounds_to.value_or(type));
  if (call.out->scalar_type() != type || call.out->device() != x.device()) return call.torchs();
  const at::Tensor result = wide();
  at::native::resize_output_symint(*call.out, result.sym_sizes());
  return call.out->copy_(result);
}

template <class Op, class Schema = typename Op::schema>
struct InFloat;

// `Op` is the functional form.
template <class Op, class... Rest>
struct InFloat<Op, at::Tensor(const at::Tensor &, Rest...)> {
  static at::Tensor always(const TensorCall &call, const at::Tensor &x, Rest... rest) {
    const at::ScalarType type = x.scalar_type();
    if (!is_16_bit(type) || !(agrees(rest, type) && ...)) return call.torchs();
    return narrowed(call, x, type, [&] { return Op::call(in_float(x), in_float(rest)...); });
  }

  // A loss's `reduction` is its only integer.
  static at::Tensor if_reduced(const TensorCall &call, const at::Tensor &x, Rest... rest) {
    const bool reduces = std::get<int64_t>(std::tuple<Rest...>(rest...)) != at::Reduction::None;
    return reduces ? always(call, x, rest...) : call.torchs();
  }

  // Under autocast, torch's matrix product decides the result's type.
  static at::Tensor if_half(const TensorCall &call, const at::Tensor &x, Rest... rest) {
    const bool widens = x.scalar_type() == at::kHalf && (x.is_cpu() || x.is_cuda()) &&
                        !at::autocast::is_autocast_enabled(x.device().type());
    return widens ? always(call, x, rest...) : call.torchs();
  }
};

bool can_fuse(const at::Tensor &x, const at::Tensor &y) {
  return x.is_cuda() && is_16_bit(x.scalar_type()) && lies_beside(y, x, x.scalar_type()) &&
         x.numel() && x.sizes() == y.sizes() && x.strides() == y.strides() &&
         x.is_non_overlapping_and_dense() && is_aligned(x) && is_aligned(y) && !has_names(x, 0) &&
         !has_names(y, 0);
}

// For such a pair, in the order of its memory. Copies in float32 would take three times as long.
at::Tensor penalties(const at::Tensor &x, const at::Tensor &y, vsum_penalty penalty, double knee) {
  check_storage(x, "the input");
  check_storage(y, "the target");
  at::Tensor terms = On(x)->empty(x.numel(), at::kFloat);
  const vsum_differences job = {static_cast<const char *>(x.const_data_ptr()),
                                static_cast<const char *>(y.const_data_ptr()),
                                terms.mutable_data_ptr<float>(),
                                x.numel(),
                                dtype_of(x.scalar_type()),
                                penalty,
                                static_cast<float>(knee)};
  run_fused<vsum_private_cuda_differences>(x, job);
  return terms;
}

at::Tensor distance(const TensorCall &call, const at::Tensor &x, const at::Tensor &y,
                    const at::Scalar &order) {
  if (!can_fuse(x, y)) return InFloat<ops::dist>::always(call, x, y, order);
  return narrowed(call, x, x.scalar_type(),
                  [&] { return penalties(x, y, VSUM_PENALTY_NONE, 0).norm(order); });
}

// A knee that is not positive is torch's to judge.
template <class Op, vsum_penalty kPenalty, class... Knee>
at::Tensor penalize(const TensorCall &call, const at::Tensor &x, const at::Tensor &y,
                    int64_t reduction, Knee... knee) {
  const bool mean = reduction == at::Reduction::Mean;
  if (!(mean || reduction == at::Reduction::Sum) || !((knee > 0) && ...) || !can_fuse(x, y))
    return InFloat<Op>::if_reduced(call, x, y, reduction, knee...);
  return narrowed(call, x, x.scalar_type(), [&] {
    const at::Tensor terms = penalties(x, y, kPenalty, (0.0 + ... + knee));
    return mean ? terms.mean() : terms.sum();
  });
}

constexpr auto kHuber = penalize<ops::huber_loss, VSUM_PENALTY_HUBER, double>;
constexpr auto kSquared = penalize<ops::mse_loss, VSUM_PENALTY_SQUARE>;
constexpr auto kSmooth = penalize<ops::smooth_l1_loss, VSUM_PENALTY_SMOOTH, double>;

// Logits can fill a device. In four pieces, their float32 copies take the memory that torch's one
// 16-bit copy does.
at::Tensor logsumexp(const TensorCall &call, const at::Tensor &x, at::IntArrayRef dim,
                     bool keepdim) {
  constexpr int64_t kMostAtOnce = int64_t{1} << 24, kPieces = 4;
  uint64_t kept = 0;
  if (is_16_bit(x.scalar_type()) && x.numel() > kMostAtOnce)
    passes([&] { kept = kept_dims(dim, x.dim()); });
  int64_t along = 0, in_result = 0;
  for (; along < x.dim() && !(kept >> along & 1 && x.size(along) >= kPieces); ++along) {
    in_result += keepdim || kept >> along & 1;
  }
  if (along == x.dim()) return InFloat<ops::logsumexp>::always(call, x, dim, keepdim);
  return narrowed(call, x, x.scalar_type(), [&] {
    std::vector<at::Tensor> pieces = x.chunk(kPieces, along);
    for (at::Tensor &piece : pieces) piece = ops::logsumexp::call(in_float(piece), dim, keepdim);
    return at::cat(pieces, in_result);
  });
}

// A sum in float64 needs no copy of the input.
at::Tensor nanmean(const TensorCall &call, const at::Tensor &x, Dims dim, bool keepdim,
                   OptionalType dtype) {
  const at::ScalarType type = dtype.value_or(x.scalar_type());
  if (!is_rounded(x.scalar_type()) || !is_rounded(type) || type == at::kDouble ||
      !(x.is_cpu() || x.is_cuda())) {
    return call.torchs();
  }
  return narrowed(call, x, type, [&] { return ops::nanmean::call(x, dim, keepdim, at::kDouble); });
}

template <class Op, class Form = Op>
Row loss() {
  return replace<Form, InFloat<Op>::if_reduced>(Kind::kComposed);
}

}  // namespace

std::vector<Row> composed_rows() {
  return {
      loss<ops::binary_cross_entropy>(),
      loss<ops::binary_cross_entropy, ops::binary_cross_entropy_out>(),
      loss<ops::binary_cross_entropy_with_logits>(),
      replace<ops::huber_loss, kHuber>(Kind::kComposed),
      replace<ops::huber_loss_out, kHuber>(Kind::kComposed),
      replace<ops::mse_loss, kSquared>(Kind::kComposed),
      replace<ops::mse_loss_out, kSquared>(Kind::kComposed),
      replace<ops::smooth_l1_loss, kSmooth>(Kind::kComposed),
      replace<ops::smooth_l1_loss_out, kSmooth>(Kind::kComposed),
      loss<ops::soft_margin_loss>(),
      loss<ops::soft_margin_loss, ops::soft_margin_loss_out>(),
      replace<ops::dist, distance>(Kind::kComposed),
      replace<ops::logsumexp, logsumexp>(Kind::kComposed),
      replace<ops::logsumexp_out, logsumexp>(Kind::kComposed),
      follows("aten::renorm", "", Kind::kComposed),  // whose norms are in float32 already
      follows("aten::mvlgamma", "", Kind::kComposed),

      replace<ops::nanmean, nanmean>(Kind::kComposite),
      replace<ops::nanmean_out, nanmean>(Kind::kComposite),
      replace<ops::cov, InFloat<ops::cov>::if_half>(Kind::kComposite),
      replace<ops::corrcoef, InFloat<ops::corrcoef>::if_half>(Kind::kComposite),
  };
}

}  // namespace vsum::aten
