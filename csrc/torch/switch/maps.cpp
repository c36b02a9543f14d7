// The gradients of resizing, pooling and padding, as separable maps.
//
// Arguments that do not fit together go to torch, for its error.
#include <ATen/MemoryOverlap.h>
#include <ATen/core/Tensor.h>  // which the operators' headers rely on
#include <ATen/native/Pool.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_adaptive_avg_pool2d_backward_ops.h>
#include <ATen/ops/_adaptive_avg_pool3d_backward_ops.h>
#include <ATen/ops/_upsample_bicubic2d_aa_backward_ops.h>
#include <ATen/ops/_upsample_bilinear2d_aa_backward_ops.h>
#include <ATen/ops/_upsample_nearest_exact1d_backward_ops.h>
#include <ATen/ops/_upsample_nearest_exact2d_backward_ops.h>
#include <ATen/ops/_upsample_nearest_exact3d_backward_ops.h>
#include <ATen/ops/adaptive_avg_pool3d_backward_ops.h>
#include <ATen/ops/adaptive_max_pool2d_backward_ops.h>
#include <ATen/ops/adaptive_max_pool3d_backward_ops.h>
#include <ATen/ops/avg_pool2d_backward_ops.h>
#include <ATen/ops/avg_pool3d_backward_ops.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d_with_indices_backward_ops.h>
#include <ATen/ops/max_pool3d_with_indices_backward_ops.h>
#include <ATen/ops/reflection_pad1d_backward_ops.h>
#include <ATen/ops/reflection_pad2d_backward_ops.h>
#include <ATen/ops/reflection_pad3d_backward_ops.h>
#include <ATen/ops/replication_pad1d_backward_ops.h>
#include <ATen/ops/replication_pad2d_backward_ops.h>
#include <ATen/ops/replication_pad3d_backward_ops.h>
#include <ATen/ops/upsample_bicubic2d_backward_ops.h>
#include <ATen/ops/upsample_bilinear2d_backward_ops.h>
#include <ATen/ops/upsample_linear1d_backward_ops.h>
#include <ATen/ops/upsample_nearest1d_backward_ops.h>
#include <ATen/ops/upsample_nearest2d_backward_ops.h>
#include <ATen/ops/upsample_nearest3d_backward_ops.h>
#include <ATen/ops/upsample_trilinear3d_backward_ops.h>

#include <algorithm>
#include <array>

#include "../backend.h"
#include "../checks.h"
#include "row.h"

namespace vsum::aten {
namespace {

using Sizes = at::IntArrayRef;

// One call. Its last `axes` dimensions are mapped, and one or two others come before them.
struct Map {
  const at::Tensor &gradient;
  Sizes sizes;  // the result's
  int axes;
  const at::Tensor &like;  // whose channels come last if the result's do
  const at::Tensor *chosen = nullptr;
  vsum_map job = {sizeof job, 0, {}, {}, 1, nullptr, nullptr, nullptr, nullptr};

  int64_t source_size(int axis) const {
    return gradient.size(axis - axes);
  }

  int64_t target_size(int axis) const {
    return sizes[sizes.size() - axes + axis];
  }

  bool is_usable() const {
    const int64_t leading = gradient.dim() - axes;
    const auto agrees = [&](const at::Tensor &other, at::ScalarType type) {
      return other.scalar_type() == type && other.device() == gradient.device();
    };
    return is_rounded(gradient.scalar_type()) && agrees(like, gradient.scalar_type()) &&
           (leading == 1 || leading == 2) && sizes.size() == gradient.sizes().size() &&
           gradient.sizes().slice(0, leading) == sizes.slice(0, leading) && gradient.numel() &&
           *std::min_element(sizes.begin(), sizes.end()) > 0 &&
           (!chosen || (agrees(*chosen, at::kLong) && chosen->sizes() == gradient.sizes()));
  }

  // describe(axis, its number) fills one in, and says whether the arguments fit it.
  template <class Describe>
  at::Tensor run(const TensorCall &call, Describe describe) {
    if (!gradient.numel()) return call.torchs();
    bool fits = is_usable();
    for (int axis = 0; axis < axes && fits; ++axis) fits = describe(job.axes[axis], axis);
    const at::Tensor *out = call.out;
    if (out)
      fits &= out->scalar_type() == gradient.scalar_type() && out->device() == gradient.device();
    if (!fits) return call.refuse(Refusal::kArguments);
    const at::MemoryFormat format =
        gradient.dim() == axes + 2 ? like.suggest_memory_format() : at::MemoryFormat::Contiguous;
    at::Tensor result = at::empty(
        sizes, gradient.options().dtype(call.rounds_to.value_or(gradient.scalar_type())), format);
    const vsum_status status = scatter_few(result) ? VSUM_OK : write(result, format);
    if (status == VSUM_ERROR_MAP || status == VSUM_ERROR_TOO_LARGE)
      return call.refuse(Refusal::kArguments);
    check(status);
    if (!out) return result;
    at::native::resize_output(*out, sizes);
    return out->copy_(result);
  }

 private:
  // The maxima of large windows leave nearly every output zero, so a scatter sum is quicker.
  bool scatter_few(const at::Tensor &result) const {
    constexpr int64_t kOnCpu = 16, kOnCuda = 64,
                      kLeastOnCuda = 1 << 22;  // outputs for a term; and in all
    const int64_t dim = gradient.dim() - axes;
    return chosen && result.scalar_type() == gradient.scalar_type() &&
           result.numel() >= (result.is_cpu()
                                  ? kOnCpu * gradient.numel()
                                  : std::max(kOnCuda * gradient.numel(), kLeastOnCuda)) &&
           passes([&] {
             result.zero_().flatten(dim).scatter_add_(dim, chosen->flatten(dim),
                                                      gradient.flatten(dim));
           });
  }

  vsum_status write(const at::Tensor &result, at::MemoryFormat format) {
    const auto readable = [&](const at::Tensor &x) {
      check_storage(x, "the gradient");
      const at::Tensor aligned = is_aligned(x) ? x : x.clone();
      const at::Tensor laid_out = chosen ? aligned.contiguous(format) : aligned;
      return laid_out.dim() == axes + 2 ? laid_out : laid_out.unsqueeze(0);
    };
    const at::Tensor source = readable(gradient),
                     choices = chosen ? readable(*chosen) : at::Tensor();
    const at::Tensor out = result.dim() == axes + 2 ? result : result.unsqueeze(0);
    job.source = describe(source);
    job.chosen = chosen ? choices.const_data_ptr<int64_t>() : nullptr;
    job.out = out.mutable_data_ptr();
    job.out_dtype = dtype_of(out.scalar_type());
    job.out_sizes = out.sizes().data();
    job.out_strides = out.strides().data();
    return run_on<vsum_private_cpu_map, vsum_private_cuda_map>(source, &job);
  }
};

constexpr vsum_map_axis kUnchanged = {VSUM_MAP_REPLICATED, 0, 0, 0, 0, 0, 0};

bool fits_an_axis(int64_t n) {
  return n == static_cast<int32_t>(n);
}

template <vsum_map_kind kKind, int kAxes, class = std::make_index_sequence<kAxes>>
struct Resizing;

template <vsum_map_kind kKind, int kAxes, size_t... kEach>
struct Resizing<kKind, kAxes, std::index_sequence<kEach...>> {
  template <size_t>
  using Factor = std::optional<double>;

  static at::Tensor smooth(const TensorCall &call, const at::Tensor &gradient,
                           c10::SymIntArrayRef resized, c10::SymIntArrayRef original,
                           bool align_corners, Factor<kEach>... factors) {
    const Sizes made = C10_AS_INTARRAYREF_SLOW(resized);
    Map map = {gradient, C10_AS_INTARRAYREF_SLOW(original), kAxes, gradient};
    const std::array<double, kAxes> given = {std::max(factors.value_or(0), 0.0)...};
    return map.run(call, [&](vsum_map_axis &axis, int i) {
      if (gradient.dim() != kAxes + 2 || gradient.sizes().slice(2) != made) return false;
      axis = {kKind, align_corners, given[i], 0, 0, 0, 0};
      // Each device has short cuts that ignore the factor, in the forward pass too.
      const bool on_cpu =
          gradient.is_cpu() && (kKind == VSUM_MAP_NEAREST || kKind == VSUM_MAP_LINEAR);
      if (on_cpu && kKind == VSUM_MAP_NEAREST && made[i] == 2 * map.target_size(i)) axis.factor = 2;
      const bool copies = gradient.is_cuda() ? gradient.sizes() == map.sizes : on_cpu;
      if (made[i] == map.target_size(i) &&
          (copies || align_corners || given[i] == 0 || given[i] == 1))
        axis = kUnchanged;
      return true;
    });
  }

  static at::Tensor nearest(const TensorCall &call, const at::Tensor &gradient,
                            c10::SymIntArrayRef resized, c10::SymIntArrayRef original,
                            Factor<kEach>... factors) {
    return smooth(call, gradient, resized, original, false, factors...);
  }
};

template <vsum_map_kind kKind, int kAxes>
at::Tensor padding(const TensorCall &call, const at::Tensor &gradient, const at::Tensor &x,
                   c10::SymIntArrayRef widths) {
  const Sizes pads = C10_AS_INTARRAYREF_SLOW(widths);
  Map map = {gradient, x.sizes(), kAxes, x};
  return map.run(call, [&](vsum_map_axis &axis, int i) {
    if (pads.size() != size_t{2} * kAxes) return false;
    const int64_t *sides = pads.end() - 2 * (i + 1);
    axis = {kKind, 0, 0, 0, 0, static_cast<int32_t>(sides[0]), 0};
    return fits_an_axis(sides[0]) && map.source_size(i) == map.target_size(i) + sides[0] + sides[1];
  });
}

// A list has a number for each axis, or one for all. With no stride, windows touch.
struct Windows {
  Sizes sizes, strides, pads, dilations;
  bool ceil_mode;
  int counts;

  // Each output then has one term at most, which torch's CPU kernels round once, and sooner.
  bool lie_apart() const {
    return (strides.empty() || strides == sizes) &&
           std::count(dilations.begin(), dilations.end(), 1) == dilations.end() - dilations.begin();
  }

  bool describe(const Map &map, vsum_map_axis &axis, int i) const {
    const auto of = [&](Sizes list) {
      return list.size() == 1                               ? list[0]
             : list.size() == static_cast<size_t>(map.axes) ? list[i]
                                                            : -1;
    };
    const int64_t size = of(sizes), stride = of(strides.empty() ? sizes : strides), pad = of(pads),
                  dilation = of(dilations);
    if (std::min({size, stride, dilation}) < 1 || pad < 0 || pad > size / 2 ||
        !fits_an_axis(std::max({size, stride, dilation})))
      return false;
    const int64_t span = (size - 1) * dilation + 1;
    axis = {VSUM_MAP_WINDOWS,
            0,
            0,
            static_cast<int32_t>(span),
            static_cast<int32_t>(stride),
            static_cast<int32_t>(pad),
            counts};
    return fits_an_axis(span) &&
           map.source_size(i) == at::native::pooling_output_shape(map.target_size(i), size, pad,
                                                                  stride, dilation, ceil_mode);
  }
};

template <int kAxes>
at::Tensor average_pooling(const TensorCall &call, const at::Tensor &gradient, const at::Tensor &x,
                           Sizes sizes, Sizes strides, Sizes pads, bool ceil_mode,
                           bool counts_padding, std::optional<int64_t> divisor) {
  const int64_t undilated = 1;
  const int counts = divisor          ? VSUM_COUNT_NOTHING
                     : counts_padding ? VSUM_COUNT_PADDING_TOO
                                      : VSUM_COUNT_INSIDE;
  const Windows windows = {sizes, strides, pads, undilated, ceil_mode, counts};
  if (x.is_cpu() && windows.lie_apart() && x.itemsize() >= 4 &&
      call.rounds_to.value_or(x.scalar_type()) == x.scalar_type())
    return call.torchs();
  const at::Tensor terms =
      divisor.value_or(1) < 0 && gradient.is_floating_point() ? gradient.neg() : gradient;
  Map map = {terms, x.sizes(), kAxes, x};
  map.job.divisor = std::abs(divisor.value_or(1));
  return map.run(call, [&](vsum_map_axis &axis, int i) { return windows.describe(map, axis, i); });
}

template <int kAxes>
at::Tensor max_pooling(const TensorCall &call, const at::Tensor &gradient, const at::Tensor &x,
                       Sizes sizes, Sizes strides, Sizes pads, Sizes dilations, bool ceil_mode,
                       const at::Tensor &indices) {
  const Windows windows = {sizes, strides, pads, dilations, ceil_mode, VSUM_COUNT_NOTHING};
  if (x.is_cpu() && windows.lie_apart()) return call.torchs();
  Map map = {gradient, x.sizes(), kAxes, x, &indices};
  return map.run(call, [&](vsum_map_axis &axis, int i) { return windows.describe(map, axis, i); });
}

at::Tensor adaptive_pooling(const TensorCall &call, Map map) {
  return map.run(call, [&](vsum_map_axis &axis, int) {
    axis = {VSUM_MAP_ADAPTIVE_WINDOWS,
            0,
            0,
            0,
            0,
            0,
            map.chosen ? VSUM_COUNT_NOTHING : VSUM_COUNT_INSIDE};
    return true;
  });
}

template <int kAxes>
at::Tensor adaptive_average_pooling(const TensorCall &call, const at::Tensor &gradient,
                                    const at::Tensor &x) {
  return adaptive_pooling(call, {gradient, x.sizes(), kAxes, x});
}

template <int kAxes>
at::Tensor adaptive_max_pooling(const TensorCall &call, const at::Tensor &gradient,
                                const at::Tensor &x, const at::Tensor &indices) {
  return adaptive_pooling(call, {gradient, x.sizes(), kAxes, x, &indices});
}

template <class Op, class OutForm, auto kKernel>
std::vector<Row> both() {
  return {replace<Op, kKernel>(Kind::kWeighted), replace<OutForm, kKernel>(Kind::kWeighted)};
}

}  // namespace

std::vector<Row> map_rows() {
  namespace ops = at::_ops;
  const std::vector<Row> groups[] = {
      both<ops::upsample_nearest1d_backward, ops::upsample_nearest1d_backward_grad_input,
           Resizing<VSUM_MAP_NEAREST, 1>::nearest>(),
      both<ops::_upsample_nearest_exact1d_backward,
           ops::_upsample_nearest_exact1d_backward_grad_input,
           Resizing<VSUM_MAP_NEAREST_EXACT, 1>::nearest>(),
      both<ops::upsample_nearest2d_backward, ops::upsample_nearest2d_backward_grad_input,
           Resizing<VSUM_MAP_NEAREST, 2>::nearest>(),
      both<ops::_upsample_nearest_exact2d_backward,
           ops::_upsample_nearest_exact2d_backward_grad_input,
           Resizing<VSUM_MAP_NEAREST_EXACT, 2>::nearest>(),
      both<ops::upsample_nearest3d_backward, ops::upsample_nearest3d_backward_grad_input,
           Resizing<VSUM_MAP_NEAREST, 3>::nearest>(),
      both<ops::_upsample_nearest_exact3d_backward,
           ops::_upsample_nearest_exact3d_backward_grad_input,
           Resizing<VSUM_MAP_NEAREST_EXACT, 3>::nearest>(),
      both<ops::upsample_linear1d_backward, ops::upsample_linear1d_backward_grad_input,
           Resizing<VSUM_MAP_LINEAR, 1>::smooth>(),
      both<ops::upsample_bilinear2d_backward, ops::upsample_bilinear2d_backward_grad_input,
           Resizing<VSUM_MAP_LINEAR, 2>::smooth>(),
      both<ops::upsample_trilinear3d_backward, ops::upsample_trilinear3d_backward_grad_input,
           Resizing<VSUM_MAP_LINEAR, 3>::smooth>(),
      both<ops::upsample_bicubic2d_backward, ops::upsample_bicubic2d_backward_grad_input,
           Resizing<VSUM_MAP_CUBIC, 2>::smooth>(),
      both<ops::_upsample_bilinear2d_aa_backward, ops::_upsample_bilinear2d_aa_backward_grad_input,
           Resizing<VSUM_MAP_LINEAR_ANTIALIASED, 2>::smooth>(),
      both<ops::_upsample_bicubic2d_aa_backward, ops::_upsample_bicubic2d_aa_backward_grad_input,
           Resizing<VSUM_MAP_CUBIC_ANTIALIASED, 2>::smooth>(),
      both<ops::reflection_pad1d_backward, ops::reflection_pad1d_backward_grad_input,
           padding<VSUM_MAP_REFLECTED, 1>>(),
      both<ops::replication_pad1d_backward, ops::replication_pad1d_backward_grad_input,
           padding<VSUM_MAP_REPLICATED, 1>>(),
      both<ops::reflection_pad2d_backward, ops::reflection_pad2d_backward_grad_input,
           padding<VSUM_MAP_REFLECTED, 2>>(),
      both<ops::replication_pad2d_backward, ops::replication_pad2d_backward_grad_input,
           padding<VSUM_MAP_REPLICATED, 2>>(),
      both<ops::reflection_pad3d_backward, ops::reflection_pad3d_backward_grad_input,
           padding<VSUM_MAP_REFLECTED, 3>>(),
      both<ops::replication_pad3d_backward, ops::replication_pad3d_backward_grad_input,
           padding<VSUM_MAP_REPLICATED, 3>>(),
      both<ops::avg_pool2d_backward, ops::avg_pool2d_backward_grad_input, average_pooling<2>>(),
      both<ops::max_pool2d_with_indices_backward, ops::max_pool2d_with_indices_backward_grad_input,
           max_pooling<2>>(),
      both<ops::adaptive_max_pool2d_backward, ops::adaptive_max_pool2d_backward_grad_input,
           adaptive_max_pooling<2>>(),
      both<ops::avg_pool3d_backward, ops::avg_pool3d_backward_grad_input, average_pooling<3>>(),
      both<ops::max_pool3d_with_indices_backward, ops::max_pool3d_with_indices_backward_grad_input,
           max_pooling<3>>(),
      both<ops::adaptive_max_pool3d_backward, ops::adaptive_max_pool3d_backward_grad_input,
           adaptive_max_pooling<3>>(),
      both<ops::_adaptive_avg_pool3d_backward, ops::adaptive_avg_pool3d_backward_grad_input,
           adaptive_average_pooling<3>>(),
      {replace<ops::_adaptive_avg_pool2d_backward, adaptive_average_pooling<2>>(Kind::kWeighted)},
  };
  std::vector<Row> rows;
  for (const std::vector<Row> &group : groups) rows.insert(rows.end(), group.begin(), group.end());
  return rows;
}

}  // namespace vsum::aten
