// Sums, means, variances, norms and dots, whole or along dimensions.
#include <ATen/ops/empty.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

#include <algorithm>
#include <cstdlib>

#include "backend.h"
#include "checks.h"
#include "kernels.h"
#include "result_types.h"
#include "shapes.h"

namespace vsum {
namespace {

constexpr vsum_function kOnlyCheck = 0;  // for an input that torch is to read

// The arguments of _reduce, _select or _variance.
struct Request {
  const at::Tensor &x;
  vsum_function function;
  int64_t dtype;
  at::OptionalIntArrayRef dim;
  bool keepdim;
  const at::Tensor *y = nullptr, *where = nullptr;
  bool skip_nan = false;
  int64_t correction = 0;
  at::Tensor *mean = nullptr;  // set to the means of real input
};

void check_factors(const at::Tensor &x, const at::Tensor &y) {
  check_input(y, "y");
  TORCH_CHECK(!x.is_complex() && !y.is_complex(), "vsum: ", x.is_complex() ? "x" : "y",
              " is complex, which dot refuses; take the dots of .real and .imag");
  TORCH_CHECK(x.device() == y.device(), "vsum: y is on device ", y.device(), " but x is on ",
              x.device(), "; use y.to(x.device)");
}

void check_correction(int64_t correction) {
  TORCH_CHECK(correction >= -VSUM_MAX_COUNT && correction <= VSUM_MAX_COUNT, "vsum: correction is ",
              correction, ", which is beyond 2^61; use 1 for a sample, or 0 for a population");
}

// Whether the parts of complex input are reduced apart, into a pair for each output.
bool has_pairs(vsum_term term, int64_t dtype) {
  switch (term) {
    case VSUM_TERM_VALUE:
      return true;
    case VSUM_TERM_SQUARE:  // those of the two parts add up to the squared modulus
      return false;
    case VSUM_TERM_MOMENTS:
      return is_total(dtype);
    case VSUM_TERM_MAGNITUDE:
    case VSUM_TERM_PRODUCT:
      break;
  }
  TORCH_CHECK(false, "vsum: x is complex, which a norm of order 1 refuses; pass x.abs()");
}

// A complex sum or mean is two real ones. `reduction` has x's parts as its input, and pairs as out.
void reduce_pairs(const On &on, const at::Tensor &x, vsum_reduction reduction, size_t part_size) {
  if (!x.is_conj() && x.dim() < kMostDims) {  // both in one pass
    reduction.kept |= uint64_t{1} << x.dim();
    on->reduce(x.device(), reduction);
    return;
  }
  c10::DimVector out_strides;
  for (int64_t d = std::min(x.dim(), kMostDims) - 1, stride = 2; d >= 0; --d) {
    if (!(reduction.kept >> d & 1)) continue;
    out_strides.insert(out_strides.begin(), stride);
    stride *= x.size(d);
  }
  reduction.out_strides = out_strides.data();
  vsum_tensor input = *reduction.inputs, mask = reduction.where ? *reduction.where : vsum_tensor{};
  input.ndim = mask.ndim = x.dim();
  reduction.inputs = &input;
  if (reduction.where) reduction.where = &mask;
  on->reduce(x.device(), reduction);
  if (x.numel()) input.data = static_cast<const char *>(input.data) + x.itemsize() / 2;
  input.negated = x.is_neg() != x.is_conj();
  reduction.out = static_cast<char *>(reduction.out) + part_size;
  on->reduce(x.device(), reduction);
}

// The mask of a request. A complex number is NaN if either part is, which the library cannot see.
at::Tensor mask_of(const Request &request) {
  at::Tensor where = request.where ? *request.where : at::Tensor();
  if (!request.skip_nan || !request.x.is_complex()) return where;
  const at::Tensor numbers = parts_of(request.x).isnan().any(-1).logical_not_();
  return request.where ? numbers.logical_and_(where) : numbers;
}

// Finishes contiguous totals or moments, `parts` of them for each element of the contiguous `out`.
void finish_into(const at::Tensor &out, const at::Tensor &totals, vsum_dtype total, int64_t parts,
                 vsum_function function, int64_t divisor, int64_t correction) {
  const int64_t sizes[] = {out.numel(), parts};
  const vsum_tensor input = {totals.const_data_ptr(), total, 0, parts > 1 ? 2 : 1, sizes, nullptr};
  vsum_reduction reduction = describe(function, input, out, dtype_of(out.scalar_type()));
  reduction.kept = out.numel() != 1;
  reduction.divisor = divisor;
  reduction.correction = correction;
  On(totals)->reduce(totals.device(), reduction);
}

// On CUDA, many variances of few complex numbers have a kernel of their own.
bool vary_complex_at_once(const Request &request, uint64_t kept, const at::Tensor &x,
                          const at::Tensor &out) {
  constexpr int64_t kMostTerms = 4096, kTermsPerOutput = 8;  // beyond these, a warp is too slow
  const int64_t terms = x.numel() / out.numel();
  if (!x.is_cuda() || request.where || request.skip_nan || !terms ||
      terms > std::min(kMostTerms, 256 + kTermsPerOutput * out.numel()))
    return false;
  const at::Tensor parts = parts_of(x);
  vsum_tensor input = describe(parts);
  input.ndim = x.dim();
  vsum_reduction reduction = describe(request.function, input, out, dtype_of(out.scalar_type()));
  reduction.kept = kept;
  reduction.correction = request.correction;
  run_fused<vsum_private_cuda_vary_complex>(x, reduction);
  return true;
}

// On the CPU, the parts' variances in float64 nearly always decide an fp32 result. Each is rounded
// once, and the later steps add three roundings, in any mode. Returns false if an output is in
// doubt or NaN.
bool vary_parts(const Request &request, const at::Tensor &x, const at::Tensor &where,
                const at::Tensor &out) {
  const auto vary = [&](const at::Tensor &part) {
    return std::get<0>(
        variance(part, VSUM_VAR, VSUM_F64, request.dim, false, where, request.correction, false));
  };
  const at::Tensor both = vary(at::real(x)).add_(vary(at::imag(x))).view({-1, 1});
  if (request.function == VSUM_STD) both.sqrt_();
  const auto narrow = [&](double factor) {  // torch's conversion may flush subnormals
    return reduce(both.mul(factor), VSUM_SUM, VSUM_F32, at::IntArrayRef(1), false, std::nullopt);
  };
  const at::Tensor low = narrow(1 - 0x1p-48), high = narrow(1 + 0x1p-48);
  return out.copy_(low).equal(high) && low.view(at::kInt).equal(high.view(at::kInt));
}

// Any other complex variance goes by way of its parts' moments, which are far larger than it. So
// the outputs are halved until the moments fit. `out` is flat, and `where` has x's sizes, if any.
void vary_complex(const Request &request, uint64_t kept, const at::Tensor &x,
                  const at::Tensor &where, const at::Tensor &out) {
  constexpr int64_t kMostBytes = int64_t{16} << 20, kFewestParts = 64, kMostParts = 1 << 18;
  if (x.is_cpu() && x.scalar_type() == at::kComplexFloat && out.scalar_type() == at::kFloat &&
      out.numel() >= kFewestParts && out.numel() <= kMostParts &&
      vary_parts(request, x, where, out))
    return;
  const vsum_dtype total = vsum_total_for(VSUM_TERM_MOMENTS, holds_doubles(x));
  if (out.numel() <= kMostBytes / 2 / vsum_format_of(total).size) {
    const at::Tensor moments = select(x, VSUM_VAR, total, request.dim, false, where, false);
    finish_into(out, moments, total, 2, request.function, 0, request.correction);
    return;
  }
  int64_t d = 0;
  while (!(kept >> d & 1) || x.size(d) == 1) ++d;
  const int64_t ends[] = {0, x.size(d) / 2, x.size(d)}, step = out.numel() / x.size(d);
  for (int i = 0; i < 2; ++i) {
    vary_complex(request, kept, x.slice(d, ends[i], ends[i + 1]),
                 where.defined() ? where.slice(d, ends[i], ends[i + 1]) : where,
                 out.slice(0, ends[i] * step, ends[i + 1] * step));
  }
}

at::Tensor perform(const Request &request) {
  const at::Tensor &x = request.x, *const y = request.y;
  const vsum_function function = request.function;
  const vsum_term term = vsum_recipe_of(function).term;
  TORCH_CHECK(vsum_traits_of(term).operands == (y ? 2 : 1), "vsum: only a dot has y; use vsum.dot");
  check_input(x, "x");
  if (y) check_factors(x, *y);
  if (request.where) check_mask(*request.where, x);
  const c10::SymDimVector broadcast = y ? broadcast_shape(x, *y) : c10::SymDimVector();
  const c10::SymIntArrayRef sizes = y ? c10::SymIntArrayRef(broadcast) : x.sym_sizes();
  const uint64_t kept = kept_dims(request.dim, static_cast<int64_t>(sizes.size()));
  c10::SymDimVector shape = shape_of_result(sizes, kept, request.keepdim);

  const bool totals = is_total(request.dtype);
  const bool pairs = x.is_complex() && has_pairs(term, request.dtype);
  const bool of_doubles = holds_doubles(x) || (y && holds_doubles(*y));
  at::ScalarType type = at::kLong;
  vsum_dtype out_dtype = 0;
  if (totals) {
    out_dtype = std::max(static_cast<vsum_dtype>(request.dtype), vsum_total_for(term, of_doubles));
    if (pairs) shape.push_back(2);
    shape.push_back(vsum_words_in(out_dtype));
  } else {
    type = result_type(type_of(request.dtype), "dtype", pairs, of_doubles,
                       function == VSUM_SUM && holds_integers(x));
    out_dtype = dtype_of(type);
  }
  if (x.is_meta()) {
    if (request.mean) *request.mean = at::empty_symint(shape, x.options().dtype(type));
    return at::empty_symint(shape, x.options().dtype(type));
  }

  const On on(x);
  at::Tensor out = on->empty(C10_AS_INTARRAYREF_SLOW(shape), type);
  if (request.mean) *request.mean = on->empty(out.sizes(), type);
  if (!out.numel() || function == kOnlyCheck) return out;
  const at::Tensor where = mask_of(request);
  if (x.is_complex() && term == VSUM_TERM_MOMENTS && !totals) {
    if (vary_complex_at_once(request, kept, x, out)) return out;
    vary_complex(request, kept, x.is_conj() ? x.conj() : x,
                 where.defined() ? where.expand(x.sizes()) : where, out.view(-1));
    return out;
  }
  if (totals) out.zero_();
  const auto operand = [&](const at::Tensor &input) {
    if (input.is_complex()) return parts_of(input);
    return !y || input.sym_sizes() == sizes ? input : input.expand_symint(sizes);
  };
  const at::Tensor first = operand(x), second = y ? operand(*y) : at::Tensor();
  const vsum_tensor inputs[] = {describe(first), y ? describe(second) : vsum_tensor{}};
  vsum_reduction reduction = describe(function, Inputs(inputs, y ? 2 : 1), out, out_dtype);
  reduction.kept = kept;
  reduction.skip_nan = request.skip_nan && !x.is_complex();
  reduction.correction = request.correction;
  if (request.mean) reduction.mean = request.mean->mutable_data_ptr();
  c10::DimVector mask_strides;
  vsum_tensor mask = {};
  if (where.defined()) {
    mask_strides = expanded_strides(where, x);
    mask = {where.const_data_ptr(), VSUM_BOOL, 0, first.dim(), inputs->sizes, mask_strides.data()};
    reduction.where = &mask;
  }
  if (pairs) {
    reduce_pairs(on, x, reduction, vsum_format_of(out_dtype).size);
  } else {
    on->reduce(x.device(), reduction);
  }
  return out;
}

// The function of _reduce or _select, which have no correction.
vsum_function uncorrected(int64_t code, int64_t dtype) {
  const auto function = static_cast<vsum_function>(code);
  TORCH_CHECK(vsum_recipe_of(function).term != VSUM_TERM_MOMENTS || is_total(dtype),
              "vsum: this operator rounds no variance; use vsum.var");
  return function;
}

// The result of finishing totals, whose own dimensions are the last `own`.
at::Tensor empty_result(const at::Tensor &totals, vsum_dtype total, int64_t own, int64_t dtype) {
  const bool of_doubles = total >= VSUM_TOTAL_F64 && total != VSUM_MOMENTS_F32;
  const at::ScalarType type =
      result_type(type_of(dtype), "dtype", /*complex=*/false, of_doubles, /*of_integers=*/false);
  const c10::SymIntArrayRef shape = totals.sym_sizes().slice(0, totals.dim() - own);
  if (totals.is_meta()) return at::empty_symint(shape, totals.options().dtype(type));
  return On(totals)->empty(C10_AS_INTARRAYREF_SLOW(shape), type);
}

}  // namespace

at::Tensor reduce(const at::Tensor &x, int64_t function, int64_t dtype, at::OptionalIntArrayRef dim,
                  bool keepdim, const std::optional<at::Tensor> &y) {
  return perform({x, uncorrected(function, dtype), dtype, dim, keepdim, y ? &*y : nullptr});
}

at::Tensor select(const at::Tensor &x, int64_t function, int64_t dtype, at::OptionalIntArrayRef dim,
                  bool keepdim, const std::optional<at::Tensor> &where, bool skip_nan) {
  return perform(
      {x, uncorrected(function, dtype), dtype, dim, keepdim, nullptr, given(where), skip_nan});
}

std::tuple<at::Tensor, at::Tensor> variance(const at::Tensor &x, int64_t function, int64_t dtype,
                                            at::OptionalIntArrayRef dim, bool keepdim,
                                            const std::optional<at::Tensor> &where,
                                            int64_t correction, bool with_mean) {
  TORCH_CHECK((function == VSUM_VAR || function == VSUM_STD) && !is_total(dtype),
              "vsum: this operator only rounds a variance or its root; use vsum.var or vsum.std");
  check_correction(correction);
  at::Tensor mean;
  Request request = {x, static_cast<vsum_function>(function), dtype, dim, keepdim};
  request.where = given(where);
  request.correction = correction;
  if (x.is_complex()) {
    if (with_mean) mean = select(x, VSUM_MEAN, dtype, dim, keepdim, where, false);
    request.dtype = std::abs(dtype);  // the type of the parts
  } else if (with_mean) {
    request.mean = &mean;
  }
  at::Tensor result = perform(request);
  if (!with_mean) {
    mean = x.is_meta() ? at::empty(0, result.options()) : On(x)->empty(0, result.scalar_type());
  }
  return {std::move(result), std::move(mean)};
}

void sum_into(const at::Tensor &data, const at::Tensor &out) {
  check_input(data, "data");
  check_out(out, data);
  const vsum_dtype dtype = dtype_of(result_type(out.scalar_type(), "out's dtype", data.is_complex(),
                                                holds_doubles(data), holds_integers(data)));
  // Two outputs may not lie among the inputs, so a complex sum is made apart.
  if (data.is_complex() || (out.is_cpu() && !is_aligned(out))) {
    out.copy_(reduce(data, VSUM_SUM, dtype, std::nullopt, false, std::nullopt));
    return;
  }
  if (!data.is_meta()) {
    const vsum_tensor input = describe(data);
    On(data)->reduce(data.device(), describe(VSUM_SUM, input, out, dtype));
  }
  // Autograd must notice if it had saved `out`.
  out.unsafeGetTensorImpl()->bump_version();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes a SymInt by value
at::Tensor finish(const at::Tensor &totals, int64_t function, int64_t dtype, c10::SymInt divisor) {
  const vsum_dtype total = check_totals(totals, totals.sym_size(-1), "totals");
  at::Tensor out = empty_result(totals, total, 1, dtype);
  if (totals.is_meta()) return out;
  finish_into(out, totals, total, 1, static_cast<vsum_function>(function), divisor.expect_int(), 0);
  return out;
}

at::Tensor finish_moments(const at::Tensor &moments, int64_t function, int64_t dtype,
                          int64_t correction, bool of_parts) {
  const vsum_dtype total = check_totals(moments, moments.sym_size(-1), "moments");
  TORCH_CHECK(vsum_is_moments(total) && (!of_parts || moments.sym_size(-2) == 2),
              "vsum: moments is not the state of a vsum.Statistics; use one");
  check_correction(correction);
  const int64_t parts = of_parts ? 2 : 1;
  at::Tensor out = empty_result(moments, total, parts, dtype);
  if (moments.is_meta()) return out;
  finish_into(out, moments, total, parts, static_cast<vsum_function>(function), 0, correction);
  return out;
}

}  // namespace vsum
