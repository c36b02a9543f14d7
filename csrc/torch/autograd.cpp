// Derivatives. Written as torch writes its own, since torch.func takes no C++ autograd::Function.
#include <ATen/WrapDimUtilsMulti.h>
#include <torch/library.h>

#include <numeric>

#include "derivatives.h"
#include "dtypes.h"
#include "find_op.h"
#include "kernels.h"

namespace vsum {
namespace {

// The arguments of _reduce. `y` is undefined but in a dot.
struct Call {
  at::Tensor x, y;
  int64_t function, dtype;
  at::OptionalIntArrayRef dim;
  bool keepdim;

  at::Tensor operator()() const {
    return reduce_op().call(x, function, dtype, dim, keepdim,
                            y.defined() ? std::optional(y) : std::nullopt);
  }

  vsum_recipe recipe() const {
    return vsum_recipe_of(static_cast<vsum_function>(function));
  }

  bool is_whole() const {
    return !dim || dim->empty();
  }

  // The dot of two other tensors over the same dimensions.
  at::Tensor dot(const at::Tensor &left, const at::Tensor &right) const {
    return real_dot(left, right, dim, keepdim);
  }
};

template <class Node>
auto attach(const Call &call, const at::Tensor &result) {
  auto node = make_node<Node>();
  node->set_next_edges(call.y.defined() ? torch::autograd::collect_next_edges(call.x, call.y)
                                        : torch::autograd::collect_next_edges(call.x));
  torch::autograd::set_history(result, node);
  return node;
}

template <class Node>
auto attach_with_dims(const Call &call, const at::Tensor &result) {
  auto node = attach<Node>(call, result);
  if (!call.is_whole()) node->dim = call.dim;
  node->keepdim = call.keepdim;
  return node;
}

// Gives the result one of torch's own nodes, which bring higher derivatives and compiled autograd.
// Returns a norm's place for its result, which must be filled once that has its tangent.
SavedVariable *record_history(const Call &call, const at::Tensor &result) {
  const at::Tensor &x = call.x, &y = call.y;
  switch (call.recipe().term) {
    case VSUM_TERM_VALUE:
      if (call.recipe().ending == VSUM_ENDING_DIVIDE) {
        const auto node = attach_with_dims<nodes::MeanBackward1>(call, result);
        node->self_sym_sizes = x.sym_sizes().vec();
        node->self_sym_numel = x.sym_numel();
      } else {
        attach_with_dims<nodes::SumBackward1>(call, result)->self_sym_sizes = x.sym_sizes().vec();
      }
      break;
    case VSUM_TERM_PRODUCT: {  // with keepdim, a dot's gradient broadcasts as a product's
      const auto node = attach<nodes::MulBackward0>(call, result);
      const std::vector<at::Tensor> factors = at::broadcast_tensors({x, y});
      if (compute_requires_grad(y)) node->self_ = SavedVariable(factors[0], false);
      if (compute_requires_grad(x)) node->other_ = SavedVariable(factors[1], false);
      node->self_scalar_type = x.scalar_type();
      node->other_scalar_type = y.scalar_type();
      break;
    }
    case VSUM_TERM_MAGNITUDE:
    case VSUM_TERM_SQUARE: {
      const auto node = attach_with_dims<nodes::LinalgVectorNormBackward0>(call, result);
      if (call.is_whole()) {  // Name them all, or x / norm would first narrow a 0-d norm to x's
                              // type.
        std::vector<int64_t> all(x.dim());
        std::iota(all.begin(), all.end(), 0);
        node->dim = at::OptionalIntArrayRef(all);
      }
      node->ord = vsum_traits_of(call.recipe().term).factors;
      node->self_ = SavedVariable(x, false);
      return &node->result_;
    }
    case VSUM_TERM_MOMENTS:  // _reduce gives them only as integers
      break;
  }
  return nullptr;
}

at::Tensor tangent_of_result(Call call, const at::Tensor &result) {
  const at::Tensor x = call.x, y = call.y;
  at::Tensor tangent;
  switch (call.recipe().term) {
    case VSUM_TERM_VALUE:
      call.x = tangent_of(x);
      return call();
    case VSUM_TERM_MAGNITUDE:
      tangent = call.dot(primal_of(x).sign(), tangent_of(x));
      break;
    case VSUM_TERM_PRODUCT:
      if (isFwGradDefined(x)) tangent = call.dot(tangent_of(x), primal_of(y));
      if (isFwGradDefined(y)) {
        const at::Tensor part = call.dot(primal_of(x), tangent_of(y));
        tangent = tangent.defined() ? tangent.add(part) : part;
      }
      break;
    case VSUM_TERM_SQUARE:
      tangent = call.dot(primal_of(x), tangent_of(x)).div(result).masked_fill(result.eq(0), 0);
      break;
    case VSUM_TERM_MOMENTS:
      break;
  }
  return tangent.to(result.scalar_type());
}

// One at a time, because a DTensor cannot squeeze several.
at::Tensor without_reduced_dims(const Call &call, at::Tensor result) {
  if (call.is_whole()) return result.view(at::IntArrayRef{});
  const auto reduced = at::dim_list_to_bitset(call.dim, result.dim());
  for (int64_t d = result.dim() - 1; d >= 0; --d) {
    if (reduced[d]) result = result.squeeze(d);
  }
  return result;
}

bool is_fp8(const at::Tensor &input) {
  return input.defined() && c10::isFloat8Type(input.scalar_type());
}

at::Tensor differentiable_reduce(c10::DispatchKeySet keys, const at::Tensor &x, int64_t function,
                                 int64_t dtype, at::OptionalIntArrayRef dim, bool keepdim,
                                 const std::optional<at::Tensor> &y) {
  const auto compute = [&](bool keep) {
    const at::AutoDispatchBelowADInplaceOrView below;
    return reduce_op().redispatch(keys & c10::after_autograd_keyset, x, function, dtype, dim, keep,
                                  y);
  };
  const bool backward = compute_requires_grad(x, y);
  const bool forward = isFwGradDefined(x) || isFwGradDefined(y);
  if (!(backward || forward) || is_total(dtype)) return compute(keepdim);

  Call call = {x, y.value_or(at::Tensor()), function, dtype, dim, keepdim};
  const bool multiplies = backward && call.recipe().term != VSUM_TERM_VALUE;
  if (multiplies && (is_fp8(call.x) || is_fp8(call.y))) {  // torch has no arithmetic in fp8
    compute(keepdim);  // for its checks, which the conversion lacks
    at::Tensor &narrow = is_fp8(call.x) ? call.x : call.y;
    narrow = narrow.to(at::kFloat);
    return call();
  }
  call.keepdim |= backward && y.has_value();
  const at::Tensor result = compute(call.keepdim);
  SavedVariable *saved_result = backward ? record_history(call, result) : nullptr;
  if (forward) result._set_fw_grad(tangent_of_result(call, result), 0, false);
  if (saved_result) *saved_result = SavedVariable(result, true);
  return call.keepdim == keepdim ? result : without_reduced_dims(call, result);
}

// As torch's, this norm has no gradient.
at::Tensor detached_list_norm(c10::DispatchKeySet keys, at::TensorList tensors, int64_t function,
                              int64_t dtype) {
  static const auto op = find_op<decltype(list_norm)>("vsum::_list_norm");
  for (const at::Tensor &tensor : tensors) {
    TORCH_CHECK(!isFwGradDefined(tensor),
                "vsum: a member of tensors has a tangent, which this call would drop; detach() it, "
                "or use vsum.vector_norm, which is differentiable");
  }
  const at::AutoDispatchBelowADInplaceOrView below;
  return op.redispatch(keys & c10::after_autograd_keyset, tensors, function, dtype);
}

void refuse_derivatives(const at::Tensor &tensor, const char *name, const char *input) {
  TORCH_CHECK(!compute_requires_grad(tensor) && !isFwGradDefined(tensor), "vsum: ", name,
              " requires grad or has a tangent, which this call would drop; detach() it, or use "
              "vsum.sum(",
              input, "), which is differentiable");
}

void guarded_sum_into(c10::DispatchKeySet keys, const at::Tensor &data, const at::Tensor &out) {
  static const auto op = find_op<decltype(sum_into)>("vsum::_sum_into");
  refuse_derivatives(data, "data", "data");
  refuse_derivatives(out, "out", "data");
  const at::AutoDispatchBelowAutograd below;
  op.redispatch(keys & c10::after_autograd_keyset, data, out);
}

void guarded_add(c10::DispatchKeySet keys, const at::Tensor &state, at::TensorList inputs) {
  static const auto op = find_op<decltype(add)>("vsum::_add");
  for (const at::Tensor &input : inputs) refuse_derivatives(input, "batch", "batch");
  const at::AutoDispatchBelowAutograd below;
  op.redispatch(keys & c10::after_autograd_keyset, state, inputs);
}

void guarded_add_moments(c10::DispatchKeySet keys, const at::Tensor &state, const at::Tensor &x,
                         at::OptionalIntArrayRef dim, const std::optional<at::Tensor> &where) {
  static const auto op = find_op<decltype(add_moments)>("vsum::_add_moments");
  refuse_derivatives(x, "x", "x");
  const at::AutoDispatchBelowAutograd below;
  op.redispatch(keys & c10::after_autograd_keyset, state, x, dim, where);
}

}  // namespace

TORCH_LIBRARY_IMPL(vsum, Autograd, m) {
  m.impl("_reduce", TORCH_FN(differentiable_reduce));
  m.impl("_list_norm", TORCH_FN(detached_list_norm));
  m.impl("_sum_into", TORCH_FN(guarded_sum_into));
  m.impl("_add", TORCH_FN(guarded_add));
  m.impl("_add_moments", TORCH_FN(guarded_add_moments));
  for (const char *of_integers : {"_finish", "_finish_moments", "_merge", "_assign", "_round_as"}) {
    m.impl(of_integers, torch::CppFunction::makeFallthrough());
  }
}

}  // namespace vsum
