// Calls of the weighted scatter sum, and the gradients of grid_sample.
//
// Arguments that do not fit together go to torch, for its error.
#include "weighted.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cudnn_grid_sampler_backward_ops.h>
#include <ATen/ops/grid_sampler_2d_backward_ops.h>
#include <ATen/ops/grid_sampler_3d_backward_ops.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/searchsorted.h>

#include "kernels.h"
#include "row.h"

namespace vsum::aten {
namespace {

// A tensor as the library takes it. Complex numbers gain a last dimension of two.
class Described {
 public:
  explicit Described(const at::Tensor &tensor) {
    if (!tensor.defined()) return;
    held_ = aligned(tensor);
    if (held_.is_complex()) held_ = at::view_as_real(held_);
    tensor_ = describe(held_);
  }

  const vsum_tensor *get() const {
    return held_.defined() ? &tensor_ : nullptr;
  }

 private:
  at::Tensor held_;
  vsum_tensor tensor_ = {};
};

at::Tensor spread_index(const at::Tensor &index, const at::Tensor &source, int64_t dim) {
  at::DimVector sizes(source.sizes()), strides(index.strides());
  if (index.dim() == 1) {
    strides.assign(sizes.size(), 0);
    strides[dim] = index.stride(0);
    sizes[dim] = index.size(0);
  }
  if (source.is_complex()) {
    sizes.push_back(2);
    strides.push_back(0);
  }
  return index.as_strided(sizes, strides);
}

bool is_taken(vsum_status status) {
  if (status == VSUM_ERROR_INDEX || status == VSUM_ERROR_SHAPE || status == VSUM_ERROR_TOO_LARGE ||
      status == VSUM_ERROR_WEIGHTED)
    return false;
  check(status);
  return true;
}

template <int kAxes>
Pair sample_backward(const Call<Pair> &call, const at::Tensor &gradient, const at::Tensor &x,
                     const at::Tensor &grid, int64_t mode, int64_t outside, bool align_corners,
                     std::array<bool, 2> wanted) {
  const at::ScalarType type = x.scalar_type();
  if (!is_rounded(type) || !lies_beside(gradient, x, type) || !lies_beside(grid, x, type) ||
      x.dim() != kAxes + 2 || grid.dim() != x.dim() || gradient.dim() != x.dim() ||
      grid.sizes().slice(1, kAxes) != gradient.sizes().slice(2) ||
      std::max(std::abs(mode), std::abs(outside)) > VSUM_SAMPLE_CUBIC) {
    return call.refuse(Refusal::kArguments);
  }
  const at::Tensor of_x = wanted[0] ? On(x)->empty(x.sizes(), type) : at::Tensor(),
                   of_grid = On(x)->empty(grid.sizes(), type);
  if (grid.size(0) != x.size(0) || gradient.size(0) != x.size(0))
    return call.refuse(Refusal::kArguments);
  // Each tap of a reflected cubic sample needs some 8 bytes of scratch, so images of few channels
  // go a few at a time.
  const int64_t taps = grid.numel() / kAxes * 16;
  const int64_t budget =
      (2 * x.numel() + gradient.numel() + 2 * grid.numel()) * x.element_size() + (1 << 20);
  const int64_t step =
      x.is_cuda() && wanted[0] && mode == VSUM_SAMPLE_CUBIC && outside == VSUM_OUTSIDE_REFLECTED
          ? std::max<int64_t>(
                x.size(0) / (taps * (4 + std::max<int64_t>(x.element_size(), 4)) / budget + 1), 1)
          : x.size(0) + 1;
  for (int64_t first = 0; first == 0 || first < x.size(0); first += step) {
    const auto some = [&](const at::Tensor &all) {
      return step >= x.size(0) ? all : all.slice(0, first, first + step);
    };
    const Described image(some(x)), points(some(grid).flatten(1, kAxes)),
        terms(some(gradient).flatten(2));
    vsum_sampling job = {sizeof job,
                         static_cast<int32_t>(mode),
                         static_cast<int32_t>(outside),
                         align_corners,
                         *image.get(),
                         *points.get(),
                         *terms.get(),
                         nullptr,
                         nullptr};
    if (wanted[0]) job.image_gradient = some(of_x).mutable_data_ptr();
    if (wanted[1]) job.grid_gradient = some(of_grid).mutable_data_ptr();
    if (!is_taken(run_on<vsum_private_cpu_sampling, vsum_private_cuda_sampling>(x, &job)))
      return call.refuse(Refusal::kArguments);
  }
  return {of_x, wanted[1] ? of_grid : of_grid.zero_()};
}

Pair cudnn_sample_backward(const Call<Pair> &call, const at::Tensor &x, const at::Tensor &grid,
                           const at::Tensor &gradient) {
  return sample_backward<2>(call, gradient, x, grid, VSUM_SAMPLE_LINEAR, VSUM_OUTSIDE_ZEROS,
                            /*align_corners=*/true, {true, true});
}

}  // namespace

at::Tensor target_of_each(int64_t terms, const at::Tensor &starts) {
  // Each is the quicker on its device. On CUDA this one would give a long target to one warp.
  if (starts.is_cpu())
    return at::repeat_interleave(starts.diff(1, 0, std::nullopt, starts.new_full(1, terms)),
                                 std::optional(terms));
  return at::searchsorted(starts.slice(0, 1).contiguous(), at::arange(terms, starts.options()),
                          starts.scalar_type() == at::kInt, /*right=*/true);
}

bool Weighted::write(const at::Tensor &out) const {
  if (!is_aligned(out)) return false;
  void *address = out.mutable_data_ptr();  // first, since a copy on write moves the data
  const Described to(out), from(x), terms(source), bounds(offsets), chosen(picks),
      targets(index.defined() ? spread_index(index, source, dim) : index),
      factors(!weights.defined() || weights.scalar_type() == source.scalar_type()
                  ? weights
                  : weights.to(type_of_weights(source)));
  vsum_weighted job = {sizeof job,
                       static_cast<int32_t>(dim),
                       *(x.defined() ? from : to).get(),
                       *terms.get(),
                       targets.get(),
                       bounds.get(),
                       chosen.get(),
                       factors.get(),
                       averages,
                       start,
                       address,
                       to.get()->strides};
  if (!x.defined()) job.x.data = nullptr;
  return is_taken(
      run_on<vsum_private_cpu_weighted_add, vsum_private_cuda_weighted_add>(out, &job, strays));
}

std::vector<Row> weighted_rows() {
  namespace ops = at::_ops;
  std::vector<Row> rows = bag_rows();
  rows.push_back(replace<ops::grid_sampler_2d_backward, sample_backward<2>>(Kind::kWeighted));
  rows.push_back(replace<ops::grid_sampler_3d_backward, sample_backward<3>>(Kind::kWeighted));
  rows.push_back(replace<ops::cudnn_grid_sampler_backward, cudnn_sample_backward>(Kind::kWeighted));
  rows.back().on_device[0] = false;
  for (const Row &row : sparse_rows()) rows.push_back(row);
  return rows;
}

}  // namespace vsum::aten
