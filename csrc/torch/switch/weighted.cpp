// Calls of the weighted scatter sum, and the gradients of grid_sample.
//
// Arguments that do not fit together go to torch, for its error.
#include "weighted.h"

#include <ATen/ops/cudnn_grid_sampler_backward_ops.h>
#include <ATen/ops/grid_sampler_2d_backward_ops.h>
#include <ATen/ops/grid_sampler_3d_backward_ops.h>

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
  const Described image(x), points(grid.flatten(1, kAxes)), terms(gradient.flatten(2));
  const at::Tensor of_x = wanted[0] ? On(x)->empty(x.sizes(), type) : at::Tensor(),
                   of_grid = On(x)->empty(grid.sizes(), type);
  const vsum_sampling job = {sizeof job,
                             static_cast<int32_t>(mode),
                             static_cast<int32_t>(outside),
                             align_corners,
                             *image.get(),
                             *points.get(),
                             *terms.get(),
                             wanted[0] ? of_x.mutable_data_ptr() : nullptr,
                             wanted[1] ? of_grid.mutable_data_ptr() : nullptr};
  if (!is_taken(run_on<vsum_private_cpu_sampling, vsum_private_cuda_sampling>(x, &job)))
    return call.refuse(Refusal::kArguments);
  return {of_x, wanted[1] ? of_grid : of_grid.zero_()};
}

Pair cudnn_sample_backward(const Call<Pair> &call, const at::Tensor &x, const at::Tensor &grid,
                           const at::Tensor &gradient) {
  return sample_backward<2>(call, gradient, x, grid, VSUM_SAMPLE_LINEAR, VSUM_OUTSIDE_ZEROS,
                            /*align_corners=*/true, {true, true});
}

}  // namespace

bool Weighted::write(const at::Tensor &out) const {
  if (!is_aligned(out)) return false;
  void *address = out.mutable_data_ptr();  // first, since a copy on write moves the data
  const Described to(out), from(x), terms(source), bounds(offsets), chosen(picks),
      targets(index.defined() ? spread_index(index, source, dim) : index),
      factors(weights.defined() ? weights.to(type_of_weights(source)) : weights);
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
  for (const Row &row : sparse_rows()) rows.push_back(row);
  return rows;
}

}  // namespace vsum::aten
