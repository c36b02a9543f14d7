// The operator for running sums, and its derivatives.
#include "cumsum.h"

#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "derivatives.h"
#include "replay.h"
#include "result_types.h"
#include "vsum_pool.h"

namespace vsum {
namespace {

// If `reverse` is set, each output is the sum from its place to the end.
at::Tensor cumsum(const at::Tensor &x, int64_t dim, int64_t dtype, bool reverse) {
  check_input(x, "x");
  kept_dims(at::IntArrayRef(dim), x.dim());  // for its checks
  const at::ScalarType type =
      result_type(type_of(dtype), "dtype", x.is_complex(), holds_doubles(x), holds_integers(x));
  if (x.is_meta()) return at::empty_symint(x.sym_sizes(), x.options().dtype(type));
  at::Tensor out = On(x)->empty(x.sizes(), type);
  check(write_cumsum(x, dim, out, reverse));
  return out;
}

const auto &cumsum_op() {
  static const auto op = find_op<decltype(cumsum)>("vsum::_cumsum");
  return op;
}

// The gradient is a running sum the other way. torch's own node would add it inexactly.
struct RunningSumBackward : torch::autograd::Node {
  std::vector<c10::IValue> options;  // of that sum: dim, dtype and reverse

  std::string name() const override {
    return "VsumCumsumBackward";
  }

  static variable_list replay(const variable_list &grads, const std::vector<c10::IValue> &saved) {
    if (!grads[0].defined()) return {at::Tensor()};
    return {cumsum_op().call(grads[0], saved[0].toInt(), saved[1].toInt(), saved[2].toBool())};
  }

  variable_list apply(variable_list &&grads) override {
    return replay(grads, options);
  }

  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs &args) const override {
    for (const c10::IValue &option : options) args.collect(c10::str(option));
  }

  variable_list apply_with_saved(const variable_list &grads,
                                 torch::dynamo::autograd::SwapSavedVariables &proxies) override {
    return record_replay(*this, proxies, replay, grads, options,
                         {at::IntType::get(), at::IntType::get(), at::BoolType::get()});
  }
};

at::Tensor differentiable_cumsum(c10::DispatchKeySet keys, const at::Tensor &x, int64_t dim,
                                 int64_t dtype, bool reverse) {
  at::Tensor result;
  {
    const at::AutoDispatchBelowADInplaceOrView below;
    result = cumsum_op().redispatch(keys & c10::after_autograd_keyset, x, dim, dtype, reverse);
  }
  if (compute_requires_grad(x)) {
    const auto node = make_node<RunningSumBackward>();
    const int64_t own = c10::isFloat8Type(x.scalar_type()) ? VSUM_F32 : dtype_of(x.scalar_type());
    node->options = {dim, own, !reverse};
    node->set_next_edges(torch::autograd::collect_next_edges(x));
    torch::autograd::set_history(result, node);
  }
  if (isFwGradDefined(x))
    result._set_fw_grad(cumsum_op().call(tangent_of(x), dim, dtype, reverse), 0, false);
  return result;
}

}  // namespace

vsum_status write_cumsum(const at::Tensor &x, int64_t dim, const at::Tensor &out, bool reverse) {
  if (!x.numel()) return VSUM_OK;
  if (!is_aligned(x)) return write_cumsum(x.clone(), dim, out, reverse);
  dim = c10::maybe_wrap_dim(dim, x.dim());
  const int64_t parts = x.is_complex() ? 2 : 1, length = x.dim() ? x.size(dim) : 1;
  const int64_t step = x.dim() ? x.stride(dim) : 0, out_step = x.dim() ? out.stride(dim) : 0;
  const int64_t sign = reverse ? -1 : 1, start = reverse ? length - 1 : 0;
  // `dim` comes first, and then a complex number's parts.
  c10::DimVector sizes = {length, parts}, strides = {sign * parts * step, 1},
                 out_strides = {sign * parts * out_step, 1};
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (d == dim || x.size(d) == 1) continue;
    sizes.push_back(x.size(d));
    strides.push_back(parts * x.stride(d));
    out_strides.push_back(parts * out.stride(d));
  }
  const vsum_cumsum job = {
      sizeof job,
      0,
      {static_cast<const char *>(x.const_data_ptr()) + start * step * x.element_size(),
       dtype_of(x.scalar_type()), 0, static_cast<int64_t>(sizes.size()), sizes.data(),
       strides.data()},
      static_cast<char *>(out.mutable_data_ptr()) + start * out_step * out.element_size(),
      dtype_of(out.scalar_type()),
      out_strides.data()};
  return run_on<vsum_private_cpu_cumsum, vsum_private_cuda_cumsum>(x, &job);
}

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  using Key = c10::DispatchKey;
  m.def("_cumsum(Tensor x, int dim, int dtype, bool reverse) -> Tensor",
        {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout});
  for (const Key key :
       {Key::CompositeExplicitAutograd, Key::NestedTensorCPU, Key::NestedTensorCUDA})
    m.impl("_cumsum", key, TORCH_FN(cumsum));
  m.impl("_cumsum", Key::Autograd, TORCH_FN(differentiable_cumsum));
}

}  // namespace vsum
