// Operators that are scatter sums or masked means under other names. Each calls one of those, which
// is exact under the switch. Arguments that do not fit together go to torch, for its error.
#include <ATen/core/Reduction.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/bincount.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/fractional_max_pool2d_backward_ops.h>
#include <ATen/ops/fractional_max_pool3d_backward_ops.h>
#include <ATen/ops/index_reduce_ops.h>
#include <ATen/ops/nll_loss2d_forward_ops.h>
#include <ATen/ops/nll_loss_forward_ops.h>
#include <ATen/ops/put_ops.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/segment_reduce_ops.h>
#include <ATen/ops/unfold_backward_ops.h>
#if __has_include(<ATen/ops/linalg__powsum_ops.h>)  // from torch 2.11 on
#include <ATen/ops/_foreach_powsum_ops.h>
#include <ATen/ops/linalg__powsum_ops.h>
#endif

#include "../kernels.h"
#include "kernels.h"
#include "row.h"
#include "weighted.h"

namespace vsum::aten {
namespace {

using Optional = const std::optional<at::Tensor> &;

// The results are the loss and the total weight. A weighted mean divides two float64 sums.
template <int kDims>
Pair negative_log_likelihood(const Call<Pair> &call, const at::Tensor &x, const at::Tensor &target,
                             Optional weight, int64_t reduction, const c10::SymInt &ignored) {
  const at::ScalarType type = x.scalar_type();
  const bool mean = reduction == at::Reduction::Mean;
  if (!(mean || reduction == at::Reduction::Sum) || x.dim() < 2 || !x.numel()) return call.torchs();
  const at::Tensor *weights = given(weight);
  const bool has_bytes = kDims == 2 && lies_beside(target, x, at::kByte);
  if (!is_rounded(type) || x.dim() != kDims || !(has_bytes || lies_beside(target, x, at::kLong)) ||
      target.dim() != kDims - 1 || target.size(0) != x.size(0) ||
      target.sizes().slice(1) != x.sizes().slice(2) ||
      (weights &&
       !(lies_beside(*weights, x, type) && weights->sizes() == at::IntArrayRef(x.size(1))))) {
    return call.refuse(Refusal::kArguments);
  }
  constexpr bool kHasPlaces = kDims > 2;
  const at::Tensor logits = aligned(kHasPlaces ? x.flatten(2) : x),
                   classes = aligned((has_bytes ? target.to(at::kLong) : target).contiguous()),
                   each = weights ? aligned(weights->contiguous()) : at::Tensor();
  const On on(x);
  Pair results = {on->empty({}, type), on->empty({}, type)};
  const vsum_loss loss = {static_cast<const char *>(logits.const_data_ptr()),
                          static_cast<const char *>(weights ? each.const_data_ptr() : nullptr),
                          classes.const_data_ptr<int64_t>(),
                          {logits.size(0), logits.size(1), kHasPlaces ? logits.size(2) : 1},
                          {logits.stride(0), logits.stride(1), kHasPlaces ? logits.stride(2) : 0},
                          ignored.expect_int(),
                          dtype_of(type),
                          mean,
                          std::get<0>(results).mutable_data_ptr(),
                          std::get<1>(results).mutable_data_ptr()};
  const vsum_status status = run_on<vsum_private_cpu_loss, vsum_private_cuda_loss>(x, &loss);
  if (status == VSUM_ERROR_INDEX) return call.refuse(Refusal::kArguments);
  check(status);
  return results;
}

// The gradient of `take` comes here too.
at::Tensor put(const TensorCall &call, const at::Tensor &x, const at::Tensor &index,
               const at::Tensor &source, bool accumulate) {
  if (!accumulate || is_exact_already(x.scalar_type()) || !index.numel()) return call.torchs();
  if (!lies_beside(index, x, at::kLong) || !lies_beside(source, x, x.scalar_type()) ||
      index.numel() != source.numel() || !x.numel() || x.is_alias_of(source)) {
    return call.refuse(Refusal::kArguments);
  }
  const at::Tensor target = x.is_contiguous() ? x.view(-1) : x;
  std::vector<std::optional<at::Tensor>> indices(target.dim());
  at::Tensor rest = index.reshape(-1);
  for (int64_t d = target.dim() - 1; d > 0; --d) {
    indices[d] = rest.remainder(target.size(d));
    rest = rest.div(target.size(d), "floor");
  }
  indices[0] = rest;
  const bool added = passes([&] {
    target.index_put_(c10::List<std::optional<at::Tensor>>(indices), source.reshape(-1), true);
  });
  return added ? x : call.torchs();
}

at::Tensor count_bins(const TensorCall &call, const at::Tensor &x, Optional weight,
                      const c10::SymInt &least) {
  const at::Tensor *weights = given(weight);
  if (!weights || !x.numel()) return call.torchs();
  if (weights->sizes() != x.sizes() || weights->device() != x.device() || weights->is_complex())
    return call.refuse(Refusal::kArguments);
  const at::Tensor terms =
      weights->scalar_type() == at::kFloat ? *weights : weights->to(at::kDouble);
  const at::Tensor counts = at::bincount_symint(x, std::nullopt, least);  // for its size and checks
  return terms.new_zeros(counts.sizes()).index_add_(0, x.to(at::kLong), terms);
}

at::Tensor reduce_segments(const TensorCall &call, const at::Tensor &x, std::string_view reduce,
                           Optional lengths, Optional indices, Optional offsets, int64_t axis,
                           bool unsafe, const std::optional<at::Scalar> &initial) {
  if (reduce == "prod") return call.refuse(Refusal::kProduct);
  if ((reduce != "sum" && reduce != "mean") || !x.numel()) return call.torchs();
  const at::Tensor *bounds = given(given(offsets) ? offsets : lengths);
  if (!bounds || given(indices) || !is_rounded(x.scalar_type()) || axis < -x.dim() ||
      axis >= x.dim() || !bounds->numel() || !is_index_for(*bounds, x)) {
    return call.refuse(Refusal::kArguments);
  }
  if (axis < 0) axis += x.dim();
  if (bounds->dim() != axis + 1 || bounds->sizes().slice(0, axis) != x.sizes().slice(0, axis))
    return call.refuse(Refusal::kArguments);
  const bool has_offsets = given(offsets);
  const at::Tensor ends = has_offsets ? bounds->contiguous() : bounds->cumsum(axis);
  if (!has_offsets && !unsafe &&
      bounds->lt(0).any().logical_or(ends.select(axis, -1).ne(x.size(axis)).any()).item<bool>())
    return call.torchs();

  Weighted sum = {x, axis};
  sum.averages = reduce == "mean";
  sum.start = initial ? VSUM_START_ADDED : VSUM_START_IGNORED;
  at::DimVector sizes(x.sizes()), leading(x.sizes().slice(0, axis + 1));
  sizes[axis] = ends.size(axis) - has_offsets;
  if (initial || sum.averages)  // a whole row, which can be loaded in vectors
    sum.x = x.new_empty(x.sizes().slice(axis + 1)).fill_(initial.value_or(NAN)).expand(sizes);
  if (!axis) {
    sum.offsets = has_offsets ? ends : at::constant_pad_nd(ends, {1, 0});
  } else {  // a slice's target is the number of ends that it has passed
    const at::Tensor places = at::arange(x.size(axis), ends.options()).expand(leading).contiguous();
    const at::Tensor index =
        at::searchsorted(ends, places, false, /*right=*/true).sub_(+has_offsets);
    leading.resize(x.dim(), 1);
    sum.index = index.masked_fill_(index.eq(sizes[axis]), -1).view(leading).expand(x.sizes());
    sum.strays = {false, true, -1};
  }
  const at::Tensor result = x.new_empty(sizes);
  return !result.numel() || sum.write(result) ? result : call.refuse(Refusal::kArguments);
}

at::Tensor unfold_backward(const TensorCall &call, const at::Tensor &gradient,
                           c10::SymIntArrayRef original, int64_t dim, int64_t size, int64_t step) {
  if (step >= size || is_exact_already(gradient.scalar_type()) || !gradient.numel())
    return call.torchs();
  const at::IntArrayRef sizes = C10_AS_INTARRAYREF_SLOW(original);
  at::Tensor result;
  const bool added = passes([&] {
    dim = c10::maybe_wrap_dim(dim, static_cast<int64_t>(sizes.size()), /*wrap_scalar=*/false);
    const at::Tensor places = at::arange(
        sizes[dim], gradient.options().dtype(sizes[dim] <= INT32_MAX ? at::kInt : at::kLong));
    result =
        gradient.new_zeros(sizes).index_add_(dim, places.unfold(0, size, step).flatten(),
                                             gradient.movedim(-1, dim + 1).flatten(dim, dim + 1));
  });
  return added ? result : call.refuse(Refusal::kArguments);
}

template <int kAxes>
at::Tensor fractional_max_pooling(const TensorCall &call, const at::Tensor &gradient,
                                  const at::Tensor &x, at::IntArrayRef, at::IntArrayRef pooled,
                                  const at::Tensor &indices) {
  const int64_t leading = x.dim() - kAxes;
  if (!gradient.numel()) return call.torchs();
  if (!is_rounded(x.scalar_type()) || !lies_beside(gradient, x, x.scalar_type()) ||
      !lies_beside(indices, x, at::kLong) || leading < 1 || leading > 2 ||
      gradient.dim() != x.dim() || indices.sizes() != gradient.sizes() ||
      gradient.sizes().slice(leading) != pooled ||
      gradient.sizes().slice(0, leading) != x.sizes().slice(0, leading)) {
    return call.refuse(Refusal::kArguments);
  }
  at::Tensor result = x.new_zeros(x.sizes());
  result.flatten(leading).scatter_add_(leading, indices.flatten(leading),
                                       gradient.flatten(leading));
  return result;
}

}  // namespace

std::vector<Row> indexed_rows() {
  namespace ops = at::_ops;
  constexpr Kind kKind = Kind::kWeighted;
  return {
      replace<ops::nll_loss_forward, negative_log_likelihood<2>>(kKind),
      replace<ops::nll_loss2d_forward, negative_log_likelihood<4>>(kKind),
      replace<ops::put_, put>(kKind),
      follows("aten::put", "", kKind),
      replace<ops::index_reduce, index_reduce>(kKind),
      replace<ops::index_reduce_, index_reduce>(kKind),
      replace<ops::index_reduce_out, index_reduce>(kKind),
      replace<ops::unfold_backward, unfold_backward>(kKind),
#if __has_include(<ATen/ops/linalg__powsum_ops.h>)
      replace<ops::linalg__powsum, sum_of_powers>(kKind),
      replace<ops::_foreach_powsum_Scalar, sums_of_powers>(kKind),
#endif
      replace<ops::bincount, count_bins>(kKind),
      replace<ops::segment_reduce, reduce_segments>(kKind),
      replace<ops::fractional_max_pool2d_backward, fractional_max_pooling<2>>(kKind),
      replace<ops::fractional_max_pool3d_backward, fractional_max_pooling<3>>(kKind),
  };
}

}  // namespace vsum::aten
