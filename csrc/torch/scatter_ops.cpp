// The operators for index_add and scatter_add, and their derivatives, which are torch's own nodes.
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/library.h>

#include <string>

#include "derivatives.h"
#include "find_op.h"
#include "kernels.h"

namespace vsum {
namespace {

template <Names names>
struct ScatterOps {
  using Tensor = const at::Tensor &;

  static std::string name() {
    return names == Names::kSlices ? "vsum::_index_add" : "vsum::_scatter_add";
  }

  static const auto &to_new() {
    static const auto op = find_op<decltype(scattered<names>)>(name().c_str());
    return op;
  }

  static const auto &in_place() {
    static const auto op = find_op<decltype(scatter_into<names>)>((name() + "_").c_str());
    return op;
  }

  // The corner of scatter_add's source that has an index. The rest gets a gradient of zero.
  static at::Tensor part_with_index(at::Tensor source, Tensor index) {
    if (TORCH_GUARD_OR_FALSE(index.sym_numel().sym_eq(0))) {
      return source.flatten().slice(0, 0, 0).view_symint(index.sym_sizes());
    }
    if (!index.dim()) return source.dim() ? source.select(0, 0) : source;
    if (!source.dim()) return source.unsqueeze(0);
    for (int64_t d = 0; d < index.dim(); ++d) {
      if (TORCH_STATICALLY_KNOWN_TRUE(source.sym_size(d).sym_eq(index.sym_size(d)))) continue;
      source = source.narrow_symint(d, 0, index.sym_size(d));
    }
    return source;
  }

  static auto backward_node(Tensor x, int64_t dim, Tensor index, Tensor source) {
    if constexpr (names == Names::kSlices) {
      auto node = make_node<nodes::IndexAddBackward0>();
      node->set_next_edges(torch::autograd::collect_next_edges(x, source));
      node->dim = dim;
      node->alpha = 1;
      node->source_dim = source.dim();
      if (compute_requires_grad(source)) {
        node->index_ = SavedVariable(index, false);
        node->source_ = SavedVariable(source, false);
      }
      return node;
    } else {
      const at::Tensor part = part_with_index(source, index);
      auto node = make_node<nodes::ScatterAddBackward0>();
      node->set_next_edges(torch::autograd::collect_next_edges(x, part));
      node->dim = dim;
      if (compute_requires_grad(source)) node->index_ = SavedVariable(index, false);
      return node;
    }
  }

  static at::Tensor tangent_of_result(Tensor x, int64_t dim, Tensor index, Tensor source) {
    if (!isFwGradDefined(source)) return tangent_of(x).clone(at::MemoryFormat::Contiguous);
    const at::Tensor start = isFwGradDefined(x) ? tangent_of(x) : at::zeros_like(x);
    return to_new().call(start, dim, index, tangent_of(source));
  }

  static at::Tensor differentiable(c10::DispatchKeySet keys, Tensor x, int64_t dim, Tensor index,
                                   Tensor source) {
    at::Tensor result;
    {
      const at::AutoDispatchBelowADInplaceOrView below;
      result = to_new().redispatch(keys & c10::after_autograd_keyset, x, dim, index, source);
    }
    if (compute_requires_grad(x, source)) {
      torch::autograd::set_history(result, backward_node(x, dim, index, source));
    }
    if (isFwGradDefined(x) || isFwGradDefined(source)) {
      result._set_fw_grad(tangent_of_result(x, dim, index, source), 0, false);
    }
    return result;
  }

  static void differentiable_in_place(c10::DispatchKeySet keys, Tensor x, int64_t dim, Tensor index,
                                      Tensor source) {
    const bool backward = compute_requires_grad(x, source);
    torch::autograd::check_inplace(x, backward);
    {
      const at::AutoDispatchBelowAutograd below;
      in_place().redispatch(keys & c10::after_autograd_keyset, x, dim, index, source);
    }
    if (backward) torch::autograd::rebase_history(x, backward_node(x, dim, index, source));
    if (!isFwGradDefined(source)) return;
    const at::Tensor tangent = tangent_of_result(x, dim, index, source);
    if (isFwGradDefined(x)) {
      x._fw_grad(0).copy_(tangent);
    } else {
      x._set_fw_grad(tangent, 0, /*is_inplace_op=*/true);
    }
  }

  // Autograd must notice if it had saved x.
  static void write_and_bump(c10::DispatchKeySet keys, Tensor x, int64_t dim, Tensor index,
                             Tensor source) {
    {
      const at::AutoDispatchBelowADInplaceOrView below;
      in_place().redispatch(keys & c10::after_ADInplaceOrView_keyset, x, dim, index, source);
    }
    torch::autograd::increment_version(x);
  }

  static void define(torch::Library &m) {
    using Key = c10::DispatchKey;
    const std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout};
    const std::string plain = name(), writing = plain + "_";
    const std::string others = " x, int dim, Tensor index, Tensor source) -> ";
    m.def((plain + "(Tensor" + others + "Tensor").c_str(), tags);
    m.def((writing + "(Tensor(a!)" + others + "()").c_str(), tags);
    for (const Key key :
         {Key::CompositeExplicitAutograd, Key::NestedTensorCPU, Key::NestedTensorCUDA}) {
      m.impl(plain.c_str(), key, TORCH_FN(scattered<names>));
      m.impl(writing.c_str(), key, TORCH_FN(scatter_into<names>));
    }
    m.impl(plain.c_str(), Key::Autograd, TORCH_FN(differentiable));
    m.impl(writing.c_str(), Key::Autograd, TORCH_FN(differentiable_in_place));
    m.impl(writing.c_str(), Key::ADInplaceOrView, TORCH_FN(write_and_bump));
    // The kernels resolve lazy signs themselves, after they have looked for overlap.
    for (const Key key : {Key::Negative, Key::Conjugate}) {
      m.impl(plain.c_str(), key, torch::CppFunction::makeFallthrough());
      m.impl(writing.c_str(), key, torch::CppFunction::makeFallthrough());
    }
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  ScatterOps<Names::kSlices>::define(m);
  ScatterOps<Names::kElements>::define(m);
}

}  // namespace vsum
