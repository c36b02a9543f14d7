// aten's sums, means, variances, norms and dots.
//
// A *plain* call is one that torch takes on every device, with no warning and no names. It goes
// straight to vsum. Any other runs torch's kernel first, which settles errors, warnings and the
// result's form, and vsum then overwrites the values.
#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/real.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "../backend.h"
#include "../checks.h"
#include "../kernels.h"
#include "../shapes.h"
#include "kernels.h"

namespace vsum::aten {
namespace {

// The same elements without names, which most views refuse.
at::Tensor unnamed(const at::Tensor &x) {
  if (!has_names(x, 0)) return x;
  const at::Tensor alias = On(x)->empty(0, x.scalar_type());
  return alias.set_(x.storage(), x.storage_offset(), x.sizes(), x.strides());
}

bool is_readable(const at::Tensor &x) {
  return dtype_of(x.scalar_type()) && x.dim() <= kMostDims &&
         x.numel() <= VSUM_MAX_ELEMENTS >> x.is_complex();
}

// Whether every value of one real type is a value of the other.
bool widens(at::ScalarType from, at::ScalarType to) {
  return from == to || (is_rounded(from) && c10::elementSize(from) < c10::elementSize(to));
}

struct Reduction {
  vsum_function function;
  Dims dim;
  bool keepdim;
  bool skip_nan = false;
  int64_t correction = 0;

  bool varies() const {
    return vsum_recipe_of(function).term == VSUM_TERM_MOMENTS;
  }

  // For types that are plain. The degrees of freedom must be positive, or torch warns.
  bool is_plain_for(const at::Tensor &x) const {
    uint64_t kept = 0;
    if (has_names(x, 0) || !is_readable(x) || !passes([&] { kept = kept_dims(dim, x.dim()); })) {
      return false;
    }
    if (!varies()) return true;
    int64_t terms = 1;
    for (int64_t d = 0; d < x.dim(); ++d) terms *= kept >> d & 1 ? 1 : x.size(d);
    return x.numel() && terms > correction;
  }

  // torch converts the input of a sum to the result's type, which is skipped where no value would
  // change. For the other functions it does so on some devices only, and vsum on none.
  at::Tensor input_for(at::Tensor x, at::ScalarType type) const {
    if (x.scalar_type() == type) return x;
    const bool narrows = function == VSUM_SUM;
    if (c10::isComplexType(type) && !x.is_complex()) {
      return x.to(narrows ? type : at::kComplexDouble);
    }
    const bool of_values = vsum_recipe_of(function).term == VSUM_TERM_VALUE;
    if (x.is_complex() && of_values && !c10::isComplexType(type)) x = at::real(x);
    const at::ScalarType part = c10::toRealValueType(type);
    if (!narrows || widens(c10::toRealValueType(x.scalar_type()), part)) return x;
    return x.to(x.is_complex() ? c10::toComplexType(part) : part);
  }

  at::Tensor of(const at::Tensor &x, at::ScalarType type, OptionalType rounds_to = {}) const {
    if (varies()) return std::get<0>(with_mean(x, rounds_to.value_or(type), false));
    return select(input_for(x, type), function, dtype_of(rounds_to.value_or(type)), dim, keepdim,
                  std::nullopt, skip_nan);
  }

  Pair with_mean(const at::Tensor &x, at::ScalarType type, bool wanted = true) const {
    return variance(x, function, dtype_of(type), dim, keepdim, std::nullopt, correction, wanted);
  }

  // For real x, and an `out` of the result's type. Returns false if `out` is strided or unaligned.
  bool write(const at::Tensor &x, const at::Tensor &out) const {
    const uint64_t kept = kept_dims(dim, x.dim());
    const c10::SymDimVector shape = shape_of_result(x.sym_sizes(), kept, keepdim);
    at::native::resize_output(out, C10_AS_INTARRAYREF_SLOW(shape));
    if (!out.is_contiguous() || !is_aligned(out)) return false;
    const at::Tensor converted = input_for(x, out.scalar_type());
    check_storage(converted, "input");
    check_storage(out, "out");
    const vsum_tensor input = describe(converted);
    vsum_reduction reduction = describe(function, input, out, dtype_of(out.scalar_type()));
    reduction.kept = kept;
    reduction.skip_nan = skip_nan;
    reduction.correction = correction;
    if (out.numel()) On(x)->reduce(x.device(), reduction);
    return true;
  }
};

at::Tensor overwrite(const TensorCall &call, const Reduction &reduction, const at::Tensor &x) {
  const at::Tensor input = call.out && call.out->is_alias_of(x) ? x.clone() : x;
  at::Tensor result = call.torchs();
  const at::ScalarType type = result.scalar_type();
  if (is_exact_already(type)) return result;
  if (is_readable(x) && (is_usual(type) || type == at::kComplexHalf) &&
      at::has_internal_overlap(result) != at::MemOverlap::Yes) {
    unnamed(result).copy_(reduction.of(unnamed(input), type));
  } else {
    warn_once(call.op, Refusal::kArguments);
  }
  return result;
}

// `type` is the result's, if the types make a plain call.
at::Tensor run(const TensorCall &call, const Reduction &reduction, const at::Tensor &x,
               OptionalType type) {
  if (type && reduction.is_plain_for(x)) {
    if (!call.out) return reduction.of(x, *type, call.rounds_to);
    const at::Tensor &out = *call.out;
    if (out.scalar_type() == *type && out.device() == x.device() && !x.is_complex() &&
        !has_names(out, 0) && !out.is_alias_of(x) && reduction.write(x, out)) {
      return out;
    }
  }
  return overwrite(call, reduction, x);
}

std::optional<int64_t> whole_number(const std::optional<at::Scalar> &correction) {
  if (!correction) return 1;
  if (correction->isComplex()) return std::nullopt;
  const double value = correction->toDouble();
  if (value != std::trunc(value) || std::abs(value) >= 0x1p53) return std::nullopt;
  return static_cast<int64_t>(value);
}

// Zero for an order that vsum lacks.
vsum_function norm_of_order(const at::Scalar &ord) {
  if (ord.isComplex() || ord.isBoolean()) return ord.equal(true) ? VSUM_NORM_1 : 0;
  return ord.toDouble() == 2 ? VSUM_NORM : ord.toDouble() == 1 ? VSUM_NORM_1 : 0;
}

// A greatest or least magnitude adds nothing up.
template <class Result>
Result other_norm(const Call<Result> &call, const at::Scalar &ord) {
  const bool extreme = ord.isFloatingPoint() && std::isinf(ord.toDouble());
  return extreme ? call.torchs() : call.refuse(Refusal::kOrder);
}

// A norm's dtype may only widen.
OptionalType plain_type_of_norm(const at::Tensor &x, OptionalType dtype) {
  const at::ScalarType from = x.scalar_type(), to = dtype.value_or(from);
  const bool plain = is_usual(from) && is_usual(to) && x.is_complex() == c10::isComplexType(to) &&
                     widens(c10::toRealValueType(from), c10::toRealValueType(to));
  return plain ? OptionalType(c10::toRealValueType(to)) : std::nullopt;
}

// On CUDA a launch takes longer than a small tensor's norm, so those share launches. The longer the
// list, the larger a tensor that is worth one block. The other results are left undefined.
std::vector<at::Tensor> small_norms(at::TensorList tensors, bool squares, bool roots,
                                    OptionalType dtype) {
  constexpr size_t kBytesPerMember = 1 << 16, kMostBytes = 1 << 20;
  const size_t most_bytes = std::min(tensors.size() * kBytesPerMember, kMostBytes);
  std::vector<at::Tensor> norms(tensors.size());
  std::map<std::pair<at::DeviceIndex, at::ScalarType>, std::pair<size_t, std::vector<vsum_normed>>>
      alike;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor &x = tensors[i];
    const OptionalType type = plain_type_of_norm(x, dtype);
    if (!type || !x.is_cuda() || x.is_complex() || !x.numel() || x.nbytes() > most_bytes ||
        !x.is_non_overlapping_and_dense())
      continue;
    check_storage(x, "a member of the list");
    norms[i] = On(x)->empty({}, *type);
    auto &[member, arrays] = alike[{x.get_device(), x.scalar_type()}];
    member = i;
    arrays.push_back({x.const_data_ptr(), x.numel(), norms[i].mutable_data_ptr()});
  }
  for (const auto &[kind, list] : alike) {
    const auto &[member, arrays] = list;
    run_fused<vsum_private_cuda_norms>(
        tensors[member],
        vsum_norms{arrays.data(), static_cast<int64_t>(arrays.size()), dtype_of(kind.second),
                   dtype_of(norms[member].scalar_type()), squares, roots});
  }
  return norms;
}

}  // namespace

template <vsum_function function, bool skip_nan>
at::Tensor sum_or_mean(const TensorCall &call, const at::Tensor &x, Dims dim, bool keepdim,
                       OptionalType dtype) {
  const at::ScalarType from = x.scalar_type(), type = dtype.value_or(from);
  const bool plain = x.is_complex()
                         ? type == from && is_usual(type) && !skip_nan
                         : is_rounded(type) && (is_rounded(from) || is_exact_already(from));
  return run(call, {function, dim, keepdim, skip_nan}, x, plain ? type : OptionalType());
}

template <vsum_function function>
at::Tensor spread(const TensorCall &call, const at::Tensor &x, Dims dim,
                  const std::optional<at::Scalar> &correction, bool keepdim) {
  const std::optional<int64_t> whole = whole_number(correction);
  if (!whole) return call.refuse(Refusal::kCorrection);
  return run(call, {function, dim, keepdim, false, *whole}, x, plain_type_of_norm(x, std::nullopt));
}

template <vsum_function function>
Pair spread_and_mean(const Call<Pair> &call, const at::Tensor &x, Dims dim,
                     const std::optional<at::Scalar> &correction, bool keepdim) {
  const std::optional<int64_t> whole = whole_number(correction);
  if (!whole) return call.refuse(Refusal::kCorrection);
  const at::ScalarType type = x.scalar_type();
  if (!is_readable(x) || !(is_usual(type) || type == at::kComplexHalf)) {
    return call.refuse(Refusal::kArguments);
  }
  const Reduction reduction = {function, dim, keepdim, false, *whole};
  if (is_usual(type) && reduction.is_plain_for(x))
    return reduction.with_mean(x, x.is_complex() ? type : call.rounds_to.value_or(type));
  Pair result = call.torchs();
  const Pair exact = reduction.with_mean(unnamed(x), type);
  unnamed(std::get<0>(result)).copy_(std::get<0>(exact));
  unnamed(std::get<1>(result)).copy_(std::get<1>(exact));
  return result;
}

at::Tensor vector_norm(const TensorCall &call, const at::Tensor &x, const at::Scalar &ord, Dims dim,
                       bool keepdim, OptionalType dtype) {
  const vsum_function function = norm_of_order(ord);
  if (!function) return other_norm(call, ord);
  if (function == VSUM_NORM_1 && x.is_complex()) return call.refuse(Refusal::kComplexMagnitudes);
  return run(call, {function, dim, keepdim}, x, plain_type_of_norm(x, dtype));
}

std::vector<at::Tensor> norm_of_each(const Call<std::vector<at::Tensor>> &call,
                                     at::TensorList tensors, const at::Scalar &ord,
                                     OptionalType dtype) {
  const Reduction reduction = {norm_of_order(ord), std::nullopt, false};
  if (!reduction.function) return other_norm(call, ord);
  if (tensors.empty() || ord.isBoolean()) return call.refuse(Refusal::kArguments);
  for (const at::Tensor &x : tensors) {
    if (reduction.function == VSUM_NORM_1 && x.is_complex()) {
      return call.refuse(Refusal::kComplexMagnitudes);
    }
    if (!(x.is_cpu() || x.is_cuda()) || !plain_type_of_norm(x, dtype) || !is_readable(x)) {
      return call.refuse(Refusal::kArguments);
    }
  }
  const bool squares = reduction.function == VSUM_NORM;
  std::vector<at::Tensor> norms = small_norms(tensors, squares, /*roots=*/squares, dtype);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor &x = tensors[i];
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it was checked above
    if (!norms[i].defined()) norms[i] = reduction.of(x, *plain_type_of_norm(x, dtype));
  }
  return norms;
}

namespace {

// Undefined if torch must make the call.
at::Tensor add_powers(const at::Tensor &x, const at::Scalar &ord, Dims dim, bool keepdim,
                      OptionalType dtype, OptionalType rounds_to) {
  const OptionalType type = plain_type_of_norm(x, dtype);
  const bool squares = norm_of_order(ord) == VSUM_NORM;
  if (!type || x.is_complex() || !(x.is_cpu() || x.is_cuda()) || !is_readable(x)) return {};
  at::Tensor result;
  passes([&] {
    result = reduce(x, squares ? VSUM_DOT : VSUM_NORM_1, dtype_of(rounds_to.value_or(*type)),
                    dim && dim->empty() ? std::nullopt : dim, keepdim,
                    squares ? std::optional(x) : std::nullopt);
  });
  return result;
}

}  // namespace

at::Tensor sum_of_powers(const TensorCall &call, const at::Tensor &x, const at::Scalar &ord,
                         Dims dim, bool keepdim, OptionalType dtype) {
  if (!norm_of_order(ord)) return other_norm(call, ord);
  if (x.is_complex()) return call.refuse(Refusal::kComplexDot);
  const at::Tensor sum = add_powers(x, ord, dim, keepdim, dtype, call.rounds_to);
  return sum.defined() ? sum : call.refuse(Refusal::kArguments);
}

std::vector<at::Tensor> sums_of_powers(const Call<std::vector<at::Tensor>> &call,
                                       at::TensorList tensors, const at::Scalar &ord,
                                       OptionalType dtype) {
  if (!norm_of_order(ord)) return other_norm(call, ord);
  std::vector<at::Tensor> sums =
      small_norms(tensors, norm_of_order(ord) == VSUM_NORM, /*roots=*/false, dtype);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor &x = tensors[i];
    if (!sums[i].defined()) sums[i] = add_powers(x, ord, std::nullopt, false, dtype, std::nullopt);
    if (!sums[i].defined())
      return call.refuse(x.is_complex() ? Refusal::kComplexDot : Refusal::kArguments);
  }
  return sums.empty() ? call.torchs() : sums;
}

at::Tensor dot(const TensorCall &call, const at::Tensor &x, const at::Tensor &y) {
  const at::ScalarType type = x.scalar_type();
  // Forward-mode autograd passes a missing tangent as a zero tensor, which has no memory.
  if (is_exact_already(type) || x._is_zerotensor() || y._is_zerotensor()) return call.torchs();
  if (x.is_complex()) return call.refuse(Refusal::kComplexDot);
  if (!is_rounded(type) || y.scalar_type() != type || x.dim() != 1 || x.sizes() != y.sizes() ||
      x.device() != y.device() || !is_readable(x)) {
    return call.refuse(Refusal::kArguments);
  }
  return reduce(x, VSUM_DOT, dtype_of(call.rounds_to.value_or(type)), std::nullopt, false, y);
}

template decltype(sum_or_mean<VSUM_SUM>) sum_or_mean<VSUM_SUM>;
template decltype(sum_or_mean<VSUM_SUM>) sum_or_mean<VSUM_SUM, true>;
template decltype(sum_or_mean<VSUM_SUM>) sum_or_mean<VSUM_MEAN>;
template decltype(spread<VSUM_VAR>) spread<VSUM_VAR>;
template decltype(spread<VSUM_VAR>) spread<VSUM_STD>;
template decltype(spread_and_mean<VSUM_VAR>) spread_and_mean<VSUM_VAR>;
template decltype(spread_and_mean<VSUM_VAR>) spread_and_mean<VSUM_STD>;

}  // namespace vsum::aten
