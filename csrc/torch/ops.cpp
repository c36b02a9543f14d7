// The operators. `sum` is public. The others are private, but programs saved by torch.export name
// them, so a change to a schema needs a line in CHANGELOG.md.
#include <torch/library.h>

#include <vector>

#include "checks.h"
#include "find_op.h"
#include "kernels.h"

namespace vsum {
namespace {

// Only Python can tell a DTensor from a fake tensor, so this operator's kernel is in _checks.py.
void check_subclasses(const at::Tensor &data, const at::Tensor &out) {
  static const auto op = find_op<decltype(check_subclasses)>("vsum::_check_subclasses");
  // Straight to that kernel: neither a subclass nor a tracer is to see the call.
  op.redispatch(c10::DispatchKeySet(c10::DispatchKey::CPU), data, out);
}

// vsum.sum(x). Each argument of an operator costs its Python caller time, even one left out.
at::Tensor sum_as(const at::Tensor &x, int64_t dtype) {
  static const auto op = find_op<decltype(reduce)>("vsum::_reduce");
  return op.call(x, VSUM_SUM, dtype, std::nullopt, false, std::nullopt);
}

// Likewise for the commonest calls with a dimension.
at::Tensor along(const at::Tensor &x, int64_t function, int64_t dim) {
  static const auto op = find_op<decltype(reduce)>("vsum::_reduce");
  return op.call(x, function, 0, at::IntArrayRef(dim), false, std::nullopt);
}

// torch.compile accepts an op that both mutates and returns its argument only as a composite.
at::Tensor sum(const at::Tensor &data, const at::Tensor &out) {
  static const auto op = find_op<decltype(sum_into)>("vsum::_sum_into");
  TORCH_CHECK_TYPE(data.defined(), "vsum: data is None; pass a tensor");
  TORCH_CHECK_TYPE(out.defined(),
                   "vsum: out is None; pass a tensor, such as torch.empty(1, device=data.device)");
  const bool may_be_traced = (data.key_set() | out.key_set()).has(c10::DispatchKey::Python);
  if (may_be_traced) check_subclasses(data, out);
  if (may_be_traced && data.is_complex()) {  // which Inductor lets no custom operator write
    op.call(data, out.clone());              // for its checks; compilers drop it
    out.copy_(sum_as(data, dtype_of(out.scalar_type())));
  } else {
    op.call(data, out);
  }
  return out.view(at::IntArrayRef{});
}

// One kernel serves every back end, so that the ones vsum lacks get its errors.
void register_kernels(torch::Library &m) {
  m.impl("_reduce", TORCH_FN(reduce));
  m.impl("_select", TORCH_FN(select));
  m.impl("_variance", TORCH_FN(variance));
  m.impl("_sum_into", TORCH_FN(sum_into));
  m.impl("_finish", TORCH_FN(finish));
  m.impl("_finish_moments", TORCH_FN(finish_moments));
  m.impl("_list_norm", TORCH_FN(list_norm));
  m.impl("_add", TORCH_FN(add));
  m.impl("_add_moments", TORCH_FN(add_moments));
  m.impl("_merge", TORCH_FN(merge));
  m.impl("_assign", TORCH_FN(assign));
  m.impl("_round_as", TORCH_FN(round_as));
}

void register_short_forms(torch::Library &m) {
  m.impl("_sum_as", TORCH_FN(sum_as));
  m.impl("_along", TORCH_FN(along));
}

// The kernels read a lazily negated or conjugated tensor themselves; torch would make a copy.
void register_lazy_signs(torch::Library &m) {
  for (const char *name : {"sum", "_sum_into", "_sum_as", "_along", "_reduce", "_select",
                           "_variance", "_list_norm", "_add", "_add_moments"}) {
    m.impl(name, torch::CppFunction::makeFallthrough());
  }
}

}  // namespace

TORCH_LIBRARY(vsum, m) {
  const std::vector<at::Tag> tags = {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout};
  m.def("sum(Tensor data, Tensor(a!) out) -> Tensor(a!)", tags);
  m.def("_sum_into(Tensor data, Tensor(a!) out) -> ()", tags);
  m.def("_add(Tensor(a!) state, Tensor[] inputs) -> ()", tags);
  m.def("_merge(Tensor(a!) state, Tensor other) -> ()", tags);
  m.def("_sum_as(Tensor x, int dtype=0) -> Tensor", tags);
  m.def("_along(Tensor x, int function, int dim) -> Tensor", tags);
  m.def("_round_as(Tensor state, int dtype) -> Tensor", tags);
  m.def("_assign(Tensor(a!) state, Tensor words) -> ()", tags);
  m.def("_reduce(Tensor x, int function, int dtype, int[]? dim, bool keepdim, Tensor? y) -> Tensor",
        tags);
  m.def("_finish(Tensor totals, int function, int dtype, SymInt divisor) -> Tensor", tags);
  m.def(
      "_select(Tensor x, int function, int dtype, int[]? dim, bool keepdim, Tensor? where, "
      "bool skip_nan) -> Tensor",
      tags);
  m.def(
      "_variance(Tensor x, int function, int dtype, int[]? dim, bool keepdim, Tensor? where, "
      "int correction, bool with_mean) -> (Tensor, Tensor)",
      tags);
  m.def(
      "_finish_moments(Tensor moments, int function, int dtype, int correction, bool of_parts) "
      "-> Tensor",
      tags);
  m.def("_add_moments(Tensor(a!) state, Tensor x, int[]? dim, Tensor? where) -> ()", tags);
  m.def("_list_norm(Tensor[] tensors, int function, int dtype) -> Tensor", tags);
  m.def("_check_subclasses(Tensor data, Tensor out) -> ()");
}

TORCH_LIBRARY_IMPL(vsum, CompositeImplicitAutograd, m) {
  m.impl("sum", TORCH_FN(sum));
  register_short_forms(m);
}

TORCH_LIBRARY_IMPL(vsum, FuncTorchBatchedDecomposition, m) {
  register_short_forms(m);
}

TORCH_LIBRARY_IMPL(vsum, CompositeExplicitAutograd, m) {
  register_kernels(m);
}

TORCH_LIBRARY_IMPL(vsum, NestedTensorCPU, m) {
  register_kernels(m);
}

TORCH_LIBRARY_IMPL(vsum, NestedTensorCUDA, m) {
  register_kernels(m);
}

TORCH_LIBRARY_IMPL(vsum, Negative, m) {
  register_lazy_signs(m);
}

TORCH_LIBRARY_IMPL(vsum, Conjugate, m) {
  register_lazy_signs(m);
}

}  // namespace vsum
