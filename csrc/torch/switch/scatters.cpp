// aten's index_add, its scatters that add, and an embedding's dense gradient.
#include "scatters.h"

#include <ATen/Context.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/scatter_meta_dispatch.h>

#include "kernels.h"

namespace vsum::aten {
namespace {

bool adds_no_floats(const at::Tensor &x, const at::Tensor &index) {
  return is_exact_already(x.scalar_type()) || !x.numel() || !index.numel();
}

// Resizes `out` as torch would, and says whether it may then be written.
bool prepare(const at::Tensor &out, const at::Tensor &x, const at::Tensor &index,
             const at::Tensor &source) {
  if (out.scalar_type() != x.scalar_type() || out.device() != x.device()) return false;
  at::native::resize_output(out, x.sizes());
  check_storage(out, "out");
  return at::has_internal_overlap(out) != at::MemOverlap::Yes && lie_apart(out, index) &&
         lie_apart(out, source);
}

// Undefined if torch must make the call.
at::Tensor add_terms(const TensorCall &call, Names names, const at::Tensor &x, int64_t dim,
                     const at::Tensor &index, const at::Tensor &source, bool include_self = true,
                     bool negated = false) {
  const bool takes_type =
      is_usual(x.scalar_type()) || (names == Names::kSlices && x.scalar_type() == at::kComplexHalf);
  if (!takes_type) return {};
  const at::Tensor terms =
      negated && source.scalar_type() == x.scalar_type() ? source.neg() : source;
  const std::optional<Scatter> scatter = checked_scatter(names, x, dim, index, terms);
  if (!scatter || (call.out && !prepare(*call.out, x, index, source))) return {};
  at::Tensor out = call.out ? *call.out : On(x)->empty(x.sizes(), x.scalar_type());
  const bool starts_in_out = !include_self || (call.out && may_share_memory(out, x));
  if (starts_in_out && !out.is_same(x)) out.copy_(x);
  if (!include_self) out.scatter_(dim, index, 0);
  // In this mode, torch's CUDA kernels are those of index_put, whose indices may be negative.
  const vsum_strays strays = {at::globalContext().deterministicAlgorithms(), false, 0};
  return try_to_write(*scatter, starts_in_out ? out : x, out, strays) ? out : at::Tensor();
}

at::Tensor or_refuse(const TensorCall &call, const at::Tensor &result) {
  return result.defined() ? result : call.refuse(Refusal::kArguments);
}

}  // namespace

at::Tensor index_add(const TensorCall &call, const at::Tensor &x, int64_t dim,
                     const at::Tensor &index, const at::Tensor &source, const at::Scalar &alpha) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (alpha.equal(-1))
    return or_refuse(call, add_terms(call, Names::kSlices, x, dim, index, source,
                                     /*include_self=*/true, /*negated=*/true));
  if (!alpha.equal(1) && !alpha.equal(true)) return call.refuse(Refusal::kAlpha);
  return or_refuse(call, add_terms(call, Names::kSlices, x, dim, index, source));
}

at::Tensor scatter_add(const TensorCall &call, const at::Tensor &x, int64_t dim,
                       const at::Tensor &index, const at::Tensor &source) {
  return scatter_reduce(call, x, dim, index, source, "sum", /*include_self=*/true);
}

at::Tensor scatter_reduce(const TensorCall &call, const at::Tensor &x, int64_t dim,
                          const at::Tensor &index, const at::Tensor &source,
                          std::string_view reduce, bool include_self) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (reduce == "prod" || reduce == "mean") return call.refuse(Refusal::kOtherScatter);
  if (reduce != "sum") return call.torchs();
  return or_refuse(call, add_terms(call, Names::kElements, x, dim, index, source, include_self));
}

at::Tensor scatter_source(const TensorCall &call, const at::Tensor &x, int64_t dim,
                          const at::Tensor &index, const at::Tensor &source,
                          std::string_view reduce) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (reduce != "add") return call.refuse(Refusal::kOtherScatter);
  at::Tensor result = add_terms(call, Names::kElements, x, dim, index, source);
  if (!result.defined()) return call.refuse(Refusal::kArguments);
  at::meta::scatter(x, dim, index, source, reduce);  // it warns that this form is deprecated
  return result;
}

at::Tensor scatter_value(const TensorCall &call, const at::Tensor &x, int64_t dim,
                         const at::Tensor &index, const at::Scalar &value,
                         std::string_view reduce) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (reduce != "add") return call.refuse(Refusal::kOtherScatter);
  at::Tensor term;
  // fill_, unlike scalar_tensor, refuses a value beyond the type's range.
  if (!passes([&] { term = On(x)->empty(1, x.scalar_type()).fill_(value).squeeze(); })) {
    return call.refuse(Refusal::kArguments);
  }
  return or_refuse(call,
                   add_terms(call, Names::kElements, x, dim, index, term.expand(index.sizes())));
}

at::Tensor embedding_backward(const TensorCall &call, const at::Tensor &gradient,
                              const at::Tensor &indices, const c10::SymInt &rows,
                              const c10::SymInt &padding, bool scale_by_frequency) {
  if (adds_no_floats(gradient, indices)) return call.torchs();
  if (scale_by_frequency) return call.refuse(Refusal::kFrequencies);
  const at::ScalarType type = gradient.scalar_type();
  const int64_t count = rows.expect_int(), skipped = padding.expect_int();
  // On CUDA, torch has no kernel for complex gradients.
  if (!(gradient.is_cpu() ? is_usual(type) : is_rounded(type)) || !gradient.dim() || count <= 0 ||
      gradient.numel() / gradient.size(-1) != indices.numel()) {
    return call.refuse(Refusal::kArguments);
  }
  const int64_t width = gradient.size(-1);
  at::Tensor index = indices.dim() == 1 ? indices : indices.reshape(-1);
  at::Tensor terms = gradient.dim() == 2 ? gradient : gradient.reshape({-1, width});
  at::Tensor out = On(gradient)->empty({count, width}, type);
  out.zero_();
  const auto add = [&] {
    const std::optional<Scatter> scatter = checked_scatter(Names::kSlices, out, 0, index, terms);
    return scatter && try_to_write(*scatter, out, out, {false, true, skipped});
  };
  bool added = add();
  if (!added && index.is_cpu()) {  // the padding index may lie outside the table
    const at::Tensor used = index.ne(skipped).nonzero().squeeze(1);
    index = index.index_select(0, used);
    terms = terms.index_select(0, used);
    added = add();
  }
  if (!added) return call.refuse(Refusal::kArguments);
  if (skipped >= 0 && skipped < count) out.select(0, skipped).zero_();
  return out;
}

}  // namespace vsum::aten
