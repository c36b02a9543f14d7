// The operators that scale gradients by their norm. They check every gradient before any changes.
#include <ATen/MemoryOverlap.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "backend.h"
#include "checks.h"
#include "find_op.h"

namespace vsum {
namespace {

void check_gradients(at::TensorList gradients, const at::Tensor &norm) {
  constexpr const char *kName = "a gradient of parameters";
  check_inputs(gradients, kName, [&](const at::Tensor &gradient) {
    const vsum_dtype dtype = dtype_of(gradient.scalar_type());
    TORCH_CHECK(dtype == VSUM_F32 || dtype == VSUM_F64 || dtype == VSUM_BF16 || dtype == VSUM_F16,
                "vsum: ", kName, " has dtype ", name_of(gradient.scalar_type()),
                ", which cannot be scaled; set p.grad_dtype = None; p.grad = p.grad.float()");
    TORCH_CHECK(!gradient.is_inference() || c10::InferenceMode::is_enabled(), "vsum: ", kName,
                " is an inference tensor; clip in inference mode, or set p.grad = p.grad.clone()");
    TORCH_CHECK(gradient.is_meta() || !norm.is_meta(),
                "vsum: parameters mixes meta gradients with real ones; leave out the meta ones");
  });
  for (const at::Tensor &gradient : gradients) {
    TORCH_CHECK(at::has_internal_overlap(gradient) != at::MemOverlap::Yes, "vsum: ", kName,
                " is expanded, so its elements share memory; set p.grad = p.grad.clone()");
  }
}

// `traced_max_norm` replaces `max_norm`, on whose value torch.compile would specialise.
void clip(at::TensorList gradients, const at::Tensor &norm, double max_norm,
          const std::optional<at::Tensor> &traced_max_norm) {
  check_plain(norm, "norm");
  TORCH_CHECK(norm.dim() == 0 && (norm.dtype() == at::kFloat || norm.dtype() == at::kDouble) &&
                  (!traced_max_norm || traced_max_norm->dim() == 0),
              "vsum: norm or max_norm is not one number; use vsum.clip_grad_norm_");
  check_gradients(gradients, norm);
  // For dense gradients of one device and type. Scaling is the same for each part of a complex
  // number and for either sign, so lazy negation and conjugation do not matter.
  const auto clip_alike = [&](at::TensorList alike) {
    const at::Tensor &first = alike.front(), nearby = norm.to(first.device());
    const at::Tensor traced =
        traced_max_norm ? traced_max_norm->to(first.device(), at::kDouble) : at::Tensor();
    std::vector<vsum_gradient> runs;
    for (const at::Tensor &gradient : alike)
      runs.push_back({gradient.mutable_data_ptr(), gradient.numel() << first.is_complex()});
    const vsum_factor factor = {nearby.const_data_ptr(), dtype_of(norm.scalar_type()), max_norm,
                                traced.defined() ? traced.const_data_ptr<double>() : nullptr};
    On(first)->clip(first.device(), {runs.data(), static_cast<int64_t>(runs.size()),
                                     dtype_of(first.scalar_type()), factor});
  };
  std::vector<at::Tensor> dense;
  for (const at::Tensor &gradient : gradients) {
    if (gradient.is_meta() || !gradient.numel()) continue;
    if (gradient.is_non_overlapping_and_dense() && is_aligned(gradient)) {
      dense.push_back(gradient);
    } else {
      const at::Tensor copy = gradient.clone();
      clip_alike(copy);
      gradient.copy_(copy);
    }
  }
  for (auto begin = dense.begin(), end = begin; begin != dense.end(); begin = end) {
    end = std::partition(begin + 1, dense.end(), [&](const at::Tensor &other) {
      return other.device() == begin->device() && other.dtype() == begin->dtype();
    });
    clip_alike(at::TensorList(&*begin, end - begin));
  }
}

// Scaled copies, for tracers that cannot follow a change in place.
std::vector<at::Tensor> clipped(at::TensorList gradients, const at::Tensor &norm,
                                const at::Tensor &max_norm) {
  check_gradients(gradients, norm);
  const at::AutoDispatchBelowADInplaceOrView below;
  std::vector<at::Tensor> copies;
  for (const at::Tensor &gradient : gradients) copies.push_back(gradient.clone());
  clip(copies, norm, 0, max_norm);
  return copies;
}

// Autograd must notice if it had saved a gradient. The host cannot know whether any has changed.
void clip_and_bump(c10::DispatchKeySet keys, at::TensorList gradients, const at::Tensor &norm,
                   double max_norm, const std::optional<at::Tensor> &traced_max_norm) {
  static const auto op = find_op<decltype(clip)>("vsum::_clip");
  const at::AutoDispatchBelowADInplaceOrView below;
  op.redispatch(keys & c10::after_ADInplaceOrView_keyset, gradients, norm, max_norm,
                traced_max_norm);
  for (const at::Tensor &gradient : gradients) {
    if (!gradient.is_inference()) gradient.unsafeGetTensorImpl()->bump_version();
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  using Key = c10::DispatchKey;
  m.def("_clip(Tensor(a!)[] gradients, Tensor norm, float max_norm, Tensor? traced_max_norm) -> ()",
        {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout});
  m.def("_clipped(Tensor[] gradients, Tensor norm, Tensor max_norm) -> Tensor[]",
        {at::Tag::pt2_compliant_tag, at::Tag::needs_exact_strides});
  m.impl("_clipped", Key::CompositeExplicitAutograd, TORCH_FN(clipped));
  m.impl("_clip", Key::CompositeExplicitAutograd, TORCH_FN(clip));
  m.impl("_clip", Key::ADInplaceOrView, TORCH_FN(clip_and_bump));
  for (const Key key : {Key::Autograd, Key::Negative, Key::Conjugate})
    m.impl("_clip", key, torch::CppFunction::makeFallthrough());
}

}  // namespace vsum
