// aten's index_add, its scatters that add, and an embedding's dense gradient.
#include "scatters.h"

#include <ATen/Context.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/scatter_meta_dispatch.h>
#include <ATen/ops/searchsorted.h>

#include "kernels.h"
#include "weighted.h"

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

// What a call does besides adding its terms to x.
struct Extras {
  bool include_self = true, averages = false;
  double alpha = 1;
};

// The sum in place costs in proportion to its target. So a few slices of a large one are gathered
// first, each into the place where its index first appears once sorted.
bool weigh_few(Weighted sum, const at::Tensor &out) {
  const at::Tensor index = sum.index.to(at::kLong), sorted = std::get<0>(index.sort());
  if (!passes([&] { sum.x = out.index_select(sum.dim, sorted); })) return false;
  sum.index = at::searchsorted(sorted, index.contiguous());
  if (!sum.write(sum.x)) return false;
  out.index_copy_(sum.dim, index, sum.x.index_select(sum.dim, sum.index));
  return true;
}

// For arguments that have been checked. `out` holds x.
bool weigh(Names names, at::Tensor out, int64_t dim, const at::Tensor &index,
           const at::Tensor &source, Extras extras, vsum_strays strays) {
  constexpr int64_t kFewTerms = 16;  // targets for each
  const auto with_a_dim = [](const at::Tensor &x) { return x.dim() ? x : x.unsqueeze(0); };
  out = with_a_dim(out);
  Weighted sum = {with_a_dim(may_share_memory(source, out) ? source.clone() : source),
                  dim < 0 ? dim + out.dim() : dim};
  sum.index = with_a_dim(may_share_memory(index, out) ? index.clone() : index);
  for (int64_t d = 0; d < out.dim() && names == Names::kElements; ++d) {
    sum.source = sum.source.narrow(d, 0, sum.index.size(d));
    if (d != sum.dim) out = out.narrow(d, 0, sum.index.size(d));
  }
  sum.x = out;
  sum.averages = extras.averages;
  sum.start = extras.include_self ? VSUM_START_COUNTED : VSUM_START_IGNORED;
  sum.strays = strays;
  if (extras.alpha != 1)
    sum.weights = On(out)->empty(1, type_of_weights(out)).fill_(extras.alpha).expand(index.numel());
  const bool are_few = sum.index.dim() == 1 && index.numel() < out.size(sum.dim) / kFewTerms;
  if (are_few && strays.wrap) sum.index = sum.index.add(sum.index.lt(0), out.size(sum.dim));
  return are_few ? weigh_few(sum, out) : sum.write(out);
}

// Undefined if torch must make the call.
at::Tensor add_terms(const TensorCall &call, Names names, const at::Tensor &x, int64_t dim,
                     const at::Tensor &index, const at::Tensor &source, Extras extras = {}) {
  const bool takes_type =
      is_usual(x.scalar_type()) || (names == Names::kSlices && x.scalar_type() == at::kComplexHalf);
  if (!takes_type) return {};
  const bool negates = extras.alpha == -1 && source.scalar_type() == x.scalar_type();
  const at::Tensor terms = negates ? source.neg() : source;
  const std::optional<Scatter> scatter = checked_scatter(names, x, dim, index, terms);
  if (!scatter || (call.out && !prepare(*call.out, x, index, source))) return {};
  at::Tensor out = call.out ? *call.out : On(x)->empty(x.sizes(), x.scalar_type());
  const bool weighs = extras.averages || std::abs(extras.alpha) != 1;
  // Only a sum in place costs nothing for the elements that have no terms.
  constexpr int64_t kLeastSparse = 1 << 20, kTargetsPerTerm = 8;
  const bool is_sparse = x.is_cuda() && x.numel() >= kLeastSparse &&
                         (names == Names::kElements || x.dim() == 1) &&
                         x.size(dim) >= kTargetsPerTerm * (index.dim() ? index.size(dim) : 1);
  const bool starts_in_out =
      weighs || is_sparse || !extras.include_self || (call.out && may_share_memory(out, x));
  if (starts_in_out && !out.is_same(x)) out.copy_(x);
  // In this mode, torch's CUDA kernels are those of index_put, whose indices may be negative.
  const vsum_strays strays = {x.is_cuda() && at::globalContext().deterministicAlgorithms(), false,
                              0};
  if (weighs) return weigh(names, out, dim, index, source, extras, strays) ? out : at::Tensor();
  if (!extras.include_self) out.scatter_(dim, index, 0);
  return try_to_write(*scatter, starts_in_out ? out : x, out, strays) ? out : at::Tensor();
}

at::Tensor or_refuse(const TensorCall &call, const at::Tensor &result) {
  return result.defined() ? result : call.refuse(Refusal::kArguments);
}

}  // namespace

at::Tensor index_add(const TensorCall &call, const at::Tensor &x, int64_t dim,
                     const at::Tensor &index, const at::Tensor &source, const at::Scalar &alpha) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (alpha.isComplex() && alpha.toComplexDouble().imag() != 0) return call.refuse(Refusal::kAlpha);
  return or_refuse(call, add_terms(call, Names::kSlices, x, dim, index, source,
                                   {true, false, alpha.toDouble()}));
}

at::Tensor index_reduce(const TensorCall &call, const at::Tensor &x, int64_t dim,
                        const at::Tensor &index, const at::Tensor &source, std::string_view reduce,
                        bool include_self) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (reduce == "prod") return call.refuse(Refusal::kProduct);
  if (reduce != "mean" || x.is_complex()) return call.torchs();
  return or_refuse(call,
                   add_terms(call, Names::kSlices, x, dim, index, source, {include_self, true}));
}

at::Tensor scatter_add(const TensorCall &call, const at::Tensor &x, int64_t dim,
                       const at::Tensor &index, const at::Tensor &source) {
  return scatter_reduce(call, x, dim, index, source, "sum", /*include_self=*/true);
}

at::Tensor scatter_reduce(const TensorCall &call, const at::Tensor &x, int64_t dim,
                          const at::Tensor &index, const at::Tensor &source,
                          std::string_view reduce, bool include_self) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (reduce == "prod") return call.refuse(Refusal::kProduct);
  if (reduce != "sum" && reduce != "mean") return call.torchs();
  return or_refuse(call, add_terms(call, Names::kElements, x, dim, index, source,
                                   {include_self, reduce == "mean"}));
}

at::Tensor scatter_source(const TensorCall &call, const at::Tensor &x, int64_t dim,
                          const at::Tensor &index, const at::Tensor &source,
                          std::string_view reduce) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (reduce != "add") return call.refuse(Refusal::kProduct);
  at::Tensor result = add_terms(call, Names::kElements, x, dim, index, source);
  if (!result.defined()) return call.refuse(Refusal::kArguments);
  at::meta::scatter(x, dim, index, source, reduce);  // it warns that this form is deprecated
  return result;
}

at::Tensor scatter_value(const TensorCall &call, const at::Tensor &x, int64_t dim,
                         const at::Tensor &index, const at::Scalar &value,
                         std::string_view reduce) {
  if (adds_no_floats(x, index)) return call.torchs();
  if (reduce != "add") return call.refuse(Refusal::kProduct);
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
  if (scale_by_frequency) {
    Weighted mean = {terms};
    mean.index = index;
    mean.averages = true;
    mean.strays = {false, true, skipped};
    return is_index_for(index, terms) && mean.write(out) ? out : call.refuse(Refusal::kArguments);
  }
  out.zero_();
  const auto add = [&] {
    const std::optional<Scatter> scatter = checked_scatter(Names::kSlices, out, 0, index, terms);
    return scatter && try_to_write(*scatter, out, out, {false, true, skipped});
  };
  const auto drop_padding = [&] {
    const at::Tensor used = index.ne(skipped).nonzero().squeeze(1);
    index = index.index_select(0, used);
    terms = terms.index_select(0, used);
    return true;
  };
  // The CPU skips no index. Padding may be most of the terms, or lie outside the table.
  if (index.is_cpu() && skipped >= 0 &&
      4 * index.eq(skipped).count_nonzero().item<int64_t>() > index.numel())
    drop_padding();
  if (!add() && !(index.is_cpu() && drop_padding() && add()))
    return call.refuse(Refusal::kArguments);
  if (skipped >= 0 && skipped < count) out.select(0, skipped).zero_();
  return out;
}

}  // namespace vsum::aten
