// Sums, means, norms and dots, whole or along dimensions.
#include <ATen/ops/empty.h>

#include <algorithm>

#include "backend.h"
#include "checks.h"
#include "kernels.h"

namespace vsum {
namespace {

constexpr vsum_function kOnlyCheck = 0;  // for an input that torch is to read
constexpr int64_t kMostDims = 64;        // the bits of vsum_reduction::kept

uint64_t kept_dims(at::OptionalIntArrayRef dim, int64_t ndim) {
  if (!dim || dim->empty()) return 0;
  TORCH_CHECK(ndim <= kMostDims, "vsum: x has ", ndim, " dimensions, and dim takes at most ",
              kMostDims, "; squeeze() or flatten() some");
  const int64_t range = std::max<int64_t>(ndim, 1);  // a 0-d tensor takes 0 and -1
  uint64_t reduced = 0;
  for (const int64_t given : *dim) {
    TORCH_CHECK_INDEX(given >= -range && given < range, "vsum: dim ", given,
                      " is out of range; use one in [", -range, ", ", range - 1, "]");
    const int64_t d = given < 0 ? given + range : given;
    TORCH_CHECK(!(reduced >> d & 1), "vsum: dim ", d,
                " appears multiple times in the list of dims; name each once");
    reduced |= uint64_t{1} << d;
  }
  return ~reduced & ~uint64_t{0} >> (kMostDims - range);
}

c10::SymDimVector shape_of_result(c10::SymIntArrayRef sizes, uint64_t kept, bool keepdim) {
  c10::SymDimVector shape;
  for (const c10::SymInt &size : sizes) {
    if (kept & 1 || keepdim) shape.push_back(kept & 1 ? size : 1);
    kept >>= 1;
  }
  return shape;
}

c10::SymDimVector broadcast_shape(const at::Tensor &x, const at::Tensor &y) {
  const bool x_leads = x.dim() >= y.dim();
  c10::SymDimVector shape((x_leads ? x : y).sym_sizes());
  const c10::SymIntArrayRef shorter = (x_leads ? y : x).sym_sizes();
  c10::SymInt *size = shape.end() - shorter.size();
  for (const c10::SymInt &other : shorter) {
    if (TORCH_GUARD_OR_FALSE(size->sym_eq(1))) {
      *size = other;
    } else if (!TORCH_GUARD_OR_FALSE(other.sym_eq(1))) {
      TORCH_SYM_CHECK(size->sym_eq(other), "vsum: x has shape ", x.sym_sizes(), " and y has shape ",
                      y.sym_sizes(), ", which do not broadcast; make each size equal, or 1");
    }
    ++size;
  }
  return shape;
}

void check_factors(const at::Tensor &x, const at::Tensor &y) {
  check_input(y, "y");
  TORCH_CHECK(!x.is_complex() && !y.is_complex(), "vsum: ", x.is_complex() ? "x" : "y",
              " is complex, which dot refuses; take the dots of .real and .imag");
  TORCH_CHECK(x.device() == y.device(), "vsum: y is on device ", y.device(), " but x is on ",
              x.device(), "; use y.to(x.device)");
}

// `type` is what the caller asked for, if anything. A complex result's may name its parts.
at::ScalarType result_type(at::ScalarType type, const char *name, bool complex, bool of_doubles,
                           bool of_integers) {
  if (type == at::ScalarType::Undefined) {
    type = of_integers ? at::kLong : of_doubles ? at::kDouble : at::kFloat;
  }
  if (!complex) {
    if (!(of_integers && type == at::kLong)) check_rounded_type(type, name);
    return type;
  }
  type = c10::toRealValueType(type);
  TORCH_CHECK(type == at::kFloat || type == at::kDouble || type == at::kHalf, "vsum: ", name,
              " is ", name_of(type), ", which a complex result cannot have; use complex64 or ",
              "complex128");
  return c10::toComplexType(type);
}

bool holds_doubles(const at::Tensor &input) {
  return c10::toRealValueType(input.scalar_type()) == at::kDouble;
}

bool holds_integers(const at::Tensor &input) {
  return c10::isIntegralType(input.scalar_type(), /*includeBool=*/true);
}

// For complex input.
bool has_complex_result(vsum_term term) {
  switch (term) {
    case VSUM_TERM_VALUE:
      return true;
    case VSUM_TERM_SQUARE:  // those of the two parts add up to the squared modulus
      return false;
    case VSUM_TERM_MAGNITUDE:
    case VSUM_TERM_PRODUCT:
      break;
  }
  TORCH_CHECK(false, "vsum: x is complex, which this function refuses; pass x.abs()");
}

// A complex sum or mean is two real ones. `reduction` lacks only its input, and its `out` is pairs.
void reduce_pairs(const On &on, const at::Tensor &x, vsum_reduction reduction, size_t part_size) {
  const at::Tensor parts = parts_of(x);
  vsum_tensor input = describe(parts);
  reduction.inputs = &input;
  reduction.count = 1;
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
  --input.ndim;
  on->reduce(x.device(), reduction);
  if (x.numel()) input.data = static_cast<const char *>(input.data) + parts.itemsize();
  input.negated = x.is_neg() != x.is_conj();
  reduction.out = static_cast<char *>(reduction.out) + part_size;
  on->reduce(x.device(), reduction);
}

}  // namespace

at::Tensor reduce(const at::Tensor &x, int64_t function_code, int64_t dtype,
                  at::OptionalIntArrayRef dim, bool keepdim, const std::optional<at::Tensor> &y) {
  const auto function = static_cast<vsum_function>(function_code);
  const vsum_term term = vsum_recipe_of(function).term;
  TORCH_CHECK(vsum_traits_of(term).operands == 1 + y.has_value(),
              "vsum: only a dot has y; use vsum.dot");
  check_input(x, "x");
  if (y) check_factors(x, *y);
  const c10::SymDimVector broadcast = y ? broadcast_shape(x, *y) : c10::SymDimVector();
  const c10::SymIntArrayRef sizes = y ? c10::SymIntArrayRef(broadcast) : x.sym_sizes();
  const uint64_t kept = kept_dims(dim, static_cast<int64_t>(sizes.size()));
  c10::SymDimVector shape = shape_of_result(sizes, kept, keepdim);

  const bool pairs = x.is_complex() && has_complex_result(term);
  const bool of_doubles = holds_doubles(x) || (y && holds_doubles(*y));
  at::ScalarType type = at::kLong;
  vsum_dtype out_dtype = 0;
  if (is_total(dtype)) {
    out_dtype = std::max(static_cast<vsum_dtype>(dtype), vsum_total_for(term, of_doubles));
    if (pairs) shape.push_back(2);
    shape.push_back(vsum_words_in(out_dtype));
  } else {
    type = result_type(type_of(dtype), "dtype", pairs, of_doubles,
                       function == VSUM_SUM && holds_integers(x));
    out_dtype = dtype_of(type);
  }
  if (x.is_meta()) return at::empty_symint(shape, x.options().dtype(type));

  const On on(x);
  at::Tensor out = on->empty(C10_AS_INTARRAYREF_SLOW(shape), type);
  if (!out.numel() || function == kOnlyCheck) return out;
  if (is_total(dtype)) out.zero_();
  vsum_reduction reduction = describe(function, {}, out, out_dtype);
  reduction.kept = kept;
  if (pairs) {
    const size_t words = is_total(dtype) ? vsum_words_in(out_dtype) : 0;
    reduce_pairs(on, x, reduction, words ? words * sizeof(int64_t) : out.itemsize() / 2);
    return out;
  }
  const auto operand = [&](const at::Tensor &input) {
    if (input.is_complex()) return parts_of(input);
    return !y || input.sym_sizes() == sizes ? input : input.expand_symint(sizes);
  };
  const at::Tensor first = operand(x), second = y ? operand(*y) : at::Tensor();
  const vsum_tensor inputs[] = {describe(first), y ? describe(second) : vsum_tensor{}};
  reduction.inputs = inputs;
  reduction.count = y ? 2 : 1;
  on->reduce(x.device(), reduction);
  return out;
}

void sum_into(const at::Tensor &data, const at::Tensor &out) {
  check_input(data, "data");
  check_out(out, data);
  const vsum_dtype dtype = dtype_of(result_type(out.scalar_type(), "out's dtype", data.is_complex(),
                                                holds_doubles(data), holds_integers(data)));
  if (data.is_complex()) {  // apart, because two outputs may not lie among the inputs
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
  const at::ScalarType type = result_type(type_of(dtype), "dtype", /*complex=*/false,
                                          total >= VSUM_TOTAL_F64, /*of_integers=*/false);
  const c10::SymIntArrayRef shape = totals.sym_sizes().slice(0, totals.dim() - 1);
  if (totals.is_meta()) return at::empty_symint(shape, totals.options().dtype(type));
  const On on(totals);
  at::Tensor out = on->empty(C10_AS_INTARRAYREF_SLOW(shape), type);
  const int64_t count = out.numel();
  const vsum_tensor input = {totals.const_data_ptr(), total, 0, 1, &count, nullptr};
  vsum_reduction reduction =
      describe(static_cast<vsum_function>(function), input, out, dtype_of(type));
  reduction.kept = count != 1;
  reduction.divisor = divisor.expect_int();
  on->reduce(totals.device(), reduction);
  return out;
}

}  // namespace vsum
