// Derivatives of _select and _variance. torch has no backward node that takes a mask, so they have
// one of their own. It is written in differentiable operators, which brings higher derivatives.
#include <ATen/OpMathType.h>
#include <torch/library.h>

#include <cmath>

#include "derivatives.h"
#include "dtypes.h"
#include "kernels.h"
#include "replay.h"
#include "shapes.h"

namespace vsum {
namespace {

const auto &select_op() {
  static const auto op = find_op<decltype(select)>("vsum::_select");
  return op;
}

const auto &variance_op() {
  static const auto op = find_op<decltype(variance)>("vsum::_variance");
  return op;
}

// What a call's derivatives need to know of it, besides its tensors.
struct Options {
  int64_t function;
  std::vector<int64_t> dim;  // empty for all
  bool keepdim, skip_nan;
  int64_t correction;
  at::ScalarType type;  // x's

  vsum_recipe recipe() const {
    return vsum_recipe_of(static_cast<vsum_function>(function));
  }

  bool is_linear() const {
    return recipe().term == VSUM_TERM_VALUE;
  }

  // x's type, unless torch has no arithmetic in it.
  at::ScalarType usable_type() const {
    return c10::isFloat8Type(type) || type == at::kComplexHalf ? at::toOpMathType(type) : type;
  }
};

// How the outputs of one call change with each element of x.
class Slopes {
 public:
  // `where` has x's sizes, or is undefined. A sum or mean that skips no NaN needs no `x`.
  Slopes(const Options &options, const at::Tensor &x, const at::Tensor &where)
      : options_(options), x_(x.defined() ? x.to(options.usable_type()) : x), mask_(where) {
    if (options.skip_nan) {
      const at::Tensor numbers = x_.eq(x_);
      mask_ = where.defined() ? numbers.logical_and(where) : numbers;
    }
  }

  // x's gradient, from those of the result and of a variance's mean. Either may be undefined.
  at::Tensor gradient(const at::Tensor &of_result, const at::Tensor &of_mean) {
    at::Tensor gradient;
    if (of_result.defined()) gradient = times(aligned(of_result));
    if (of_mean.defined()) {
      const at::Tensor share = divided(aligned(of_mean), 0);
      gradient = gradient.defined() ? gradient.add(share) : share;
    }
    if (!gradient.defined()) return gradient;
    return masked(gradient.to(options_.usable_type())).expand_symint(sizes());
  }

  // The tangent of a sum or mean, rounded as its result is.
  at::Tensor linear_tangent(int64_t function, int64_t dtype, const at::Tensor &change) const {
    return select_op().call(change, function, dtype, options_.dim, options_.keepdim, where(),
                            false);
  }

  // That of a norm or variance, in fp64.
  at::Tensor tangent(const at::Tensor &change) {
    const at::ScalarType type = c10::toRealValueType(at::toOpMathType(options_.type));
    const at::Tensor slopes = times(x_.new_ones(c10::DimVector(x_.dim(), 1), type));
    return real_dot(masked(slopes), masked(change.to(x_.scalar_type())), options_.dim,
                    options_.keepdim);
  }

 private:
  c10::SymIntArrayRef sizes() const {
    return (x_.defined() ? x_ : mask_).sym_sizes();
  }

  uint64_t kept() const {
    return kept_dims(options_.dim, static_cast<int64_t>(sizes().size()));
  }

  std::optional<at::Tensor> where() const {
    return mask_.defined() ? std::optional(mask_) : std::nullopt;
  }

  at::Tensor masked(const at::Tensor &values) const {
    return mask_.defined() ? at::where(mask_, values, 0) : values;
  }

  // One value for each output, made to broadcast against x, in 32 bits or more.
  at::Tensor aligned(at::Tensor outputs) const {
    uint64_t kept = this->kept();
    for (size_t d = 0; d < sizes().size() && !options_.keepdim; ++d, kept >>= 1) {
      if (!(kept & 1)) outputs = outputs.unsqueeze(static_cast<int64_t>(d));
    }
    return outputs.to(at::toOpMathType(outputs.scalar_type()));
  }

  // The number of each output's elements, under a mask.
  const at::Tensor &counts() {
    if (!counts_.defined()) {
      counts_ = reduce_op().call(mask_, VSUM_SUM, 0, options_.dim, true, std::nullopt);
    }
    return counts_;
  }

  // Divides by each output's count less `correction`, or by zero if that is negative. An output
  // with no elements takes 1 instead, or its NaN would reach second derivatives.
  at::Tensor divided(const at::Tensor &outputs, int64_t correction) {
    if (mask_.defined()) {
      if (!correction) return outputs.div(counts().clamp_min(1));
      return outputs.div(counts().sub(correction).clamp_min(0).masked_fill(counts().eq(0), 1));
    }
    c10::SymInt count = 1;
    uint64_t kept = this->kept();
    for (const c10::SymInt &size : sizes()) {
      if (!(kept & 1)) count *= size;
      kept >>= 1;
    }
    return outputs.div((count - correction).max(0));
  }

  // x, for arithmetic. A NaN that is left out is cleared only if there may be a second derivative,
  // which it would spoil. Otherwise the mask on the gradient is enough.
  at::Tensor elements() const {
    return at::GradMode::is_enabled() ? masked(x_) : x_;
  }

  // The mean of no elements is NaN, which is cleared for the same reason.
  at::Tensor deviations(const at::Tensor &mean) {
    return elements().sub(mask_.defined() ? mean.masked_fill(counts().eq(0), 0) : mean);
  }

  // Each element's slope, times its output's weight. The value at an element left out is not used.
  // Roots and means are taken anew, because the call's own may have been rounded to 16 bits. As in
  // torch, a root that is zero has slopes of zero.
  at::Tensor times(const at::Tensor &weights) {
    const auto reduced = [&](vsum_function function) {
      return select_op().call(x_, function, 0, options_.dim, true, where(), false);
    };
    const vsum_recipe recipe = options_.recipe();
    switch (recipe.term) {
      case VSUM_TERM_VALUE:
        return recipe.ending == VSUM_ENDING_DIVIDE ? divided(weights, 0) : weights;
      case VSUM_TERM_MAGNITUDE:
        return elements().sign().mul(weights);
      case VSUM_TERM_SQUARE: {
        const at::Tensor norm = reduced(VSUM_NORM);
        return elements().div(norm.masked_fill(norm.eq(0), INFINITY)).mul(weights);
      }
      case VSUM_TERM_MOMENTS: {
        const int64_t correction = options_.correction;
        if (recipe.ending != VSUM_ENDING_ROOT) {
          return deviations(reduced(VSUM_MEAN)).mul(divided(weights.mul(2), correction));
        }
        const auto [root, mean] =
            variance_op().call(x_, VSUM_STD, 0, options_.dim, true, where(), correction, true);
        const at::Tensor flat =
            mask_.defined() ? root.eq(0).logical_or(counts().eq(0)) : root.eq(0);
        const at::Tensor scale = divided(weights, correction).div(root.masked_fill(flat, INFINITY));
        return deviations(mean).mul(scale);
      }
      case VSUM_TERM_PRODUCT:
        break;
    }
    TORCH_CHECK(false, "vsum: a dot takes no mask; use vsum.dot");
  }

  const Options &options_;
  at::Tensor x_, mask_, counts_;
};

struct SlopesBackward : torch::autograd::Node {
  Options options = {};
  SavedVariable x, where;

  std::string name() const override {
    return options.recipe().term == VSUM_TERM_MOMENTS ? "VsumVarianceBackward"
                                                      : "VsumSelectBackward";
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    x.reset_data();
    where.reset_data();
  }

  static variable_list run(const variable_list &grads, Slopes slopes) {
    return {slopes.gradient(grads[0], grads.size() > 1 ? grads[1] : at::Tensor())};
  }

  variable_list apply(variable_list &&grads) override {
    const std::scoped_lock lock(mutex_);
    return run(grads, Slopes(options, x.unpack(), where.unpack()));
  }

  // The rest is for compiled autograd, which calls `replay` with what the node had saved.
  static variable_list replay(const variable_list &grads, const std::vector<c10::IValue> &saved) {
    const Options options = {saved[0].toInt(),  saved[1].toIntVector(), saved[2].toBool(),
                             saved[3].toBool(), saved[4].toInt(),       saved[5].toScalarType()};
    return run(grads, Slopes(options, saved[6].toTensor(), saved[7].toTensor()));
  }

  std::vector<c10::IValue> packed_options() const {
    return {options.function, options.dim,        options.keepdim,
            options.skip_nan, options.correction, options.type};
  }

  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs &args) const override {
    for (const c10::IValue &option : packed_options()) args.collect(c10::str(option));
    args.collect(x, false);
    args.collect(where, false);
  }

  variable_list apply_with_saved(const variable_list &grads,
                                 torch::dynamo::autograd::SwapSavedVariables &proxies) override {
    std::vector<c10::IValue> saved = packed_options();
    std::vector<at::TypePtr> types;
    types.reserve(saved.size() + 2);
    for (const c10::IValue &option : saved) types.push_back(option.type());
    for (SavedVariable *tensor : {&x, &where}) {
      proxies.before(*tensor);
      saved.emplace_back(tensor->unpack());
      types.emplace_back(at::TensorType::get());
      proxies.after(*tensor);
    }
    return record_replay(*this, proxies, replay, grads, saved, types);
  }
};

// Gives history and tangents to a call's result, and to a variance's mean if that is defined.
void differentiate(const Options &options, int64_t dtype, const at::Tensor &x,
                   const std::optional<at::Tensor> &where, const at::Tensor &result,
                   const at::Tensor &mean) {
  at::Tensor mask = where.value_or(at::Tensor());
  if (mask.defined()) mask = mask.expand_symint(x.sym_sizes());
  if (compute_requires_grad(x)) {
    const auto node = make_node<SlopesBackward>();
    node->set_next_edges(torch::autograd::collect_next_edges(x));
    node->options = options;
    if (options.skip_nan || !options.is_linear()) node->x = SavedVariable(x, false);
    node->where = SavedVariable(mask, false);
    torch::autograd::set_history(result, node);
    if (mean.defined()) torch::autograd::set_history(mean, node);
  }
  if (!isFwGradDefined(x)) return;
  Slopes slopes(options, primal_of(x), mask);
  const at::Tensor change = tangent_of(x);
  result._set_fw_grad(options.is_linear() ? slopes.linear_tangent(options.function, dtype, change)
                                          : slopes.tangent(change).to(result.scalar_type()),
                      0, false);
  if (mean.defined()) mean._set_fw_grad(slopes.linear_tangent(VSUM_MEAN, dtype, change), 0, false);
}

std::vector<int64_t> listed(at::OptionalIntArrayRef dim) {
  return dim ? dim->vec() : std::vector<int64_t>();
}

at::Tensor differentiable_select(c10::DispatchKeySet keys, const at::Tensor &x, int64_t function,
                                 int64_t dtype, at::OptionalIntArrayRef dim, bool keepdim,
                                 const std::optional<at::Tensor> &where, bool skip_nan) {
  const bool has_derivative = (compute_requires_grad(x) || isFwGradDefined(x)) && !is_total(dtype);
  if (has_derivative && !given(where) && !skip_nan) {
    return reduce_op().call(x, function, dtype, dim, keepdim, std::nullopt);
  }
  at::Tensor result = [&] {
    const at::AutoDispatchBelowADInplaceOrView below;
    return select_op().redispatch(keys & c10::after_autograd_keyset, x, function, dtype, dim,
                                  keepdim, where, skip_nan);
  }();
  if (has_derivative) {
    differentiate({function, listed(dim), keepdim, skip_nan, 0, x.scalar_type()}, dtype, x, where,
                  result, at::Tensor());
  }
  return result;
}

std::tuple<at::Tensor, at::Tensor> differentiable_variance(
    c10::DispatchKeySet keys, const at::Tensor &x, int64_t function, int64_t dtype,
    at::OptionalIntArrayRef dim, bool keepdim, const std::optional<at::Tensor> &where,
    int64_t correction, bool with_mean) {
  auto results = [&] {
    const at::AutoDispatchBelowADInplaceOrView below;
    return variance_op().redispatch(keys & c10::after_autograd_keyset, x, function, dtype, dim,
                                    keepdim, where, correction, with_mean);
  }();
  if (compute_requires_grad(x) || isFwGradDefined(x)) {
    differentiate({function, listed(dim), keepdim, false, correction, x.scalar_type()}, dtype, x,
                  where, std::get<0>(results), with_mean ? std::get<1>(results) : at::Tensor());
  }
  return results;
}

}  // namespace

TORCH_LIBRARY_IMPL(vsum, Autograd, m) {
  m.impl("_select", TORCH_FN(differentiable_select));
  m.impl("_variance", TORCH_FN(differentiable_variance));
}

}  // namespace vsum
