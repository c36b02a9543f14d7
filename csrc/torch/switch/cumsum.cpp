// aten's running sums. As for its sums, a plain call goes straight to vsum, and any other runs
// torch's kernel first, for its errors, warnings and the result's form.
#include "../cumsum.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/cumsum_ops.h>

#include "../checks.h"
#include "row.h"

namespace vsum::aten {
namespace {

// torch converts the input to the result's type, which is skipped where no value would change.
at::Tensor terms_for(const at::Tensor &x, at::ScalarType type) {
  const at::ScalarType from = x.scalar_type();
  const bool is_kept = is_rounded(type) && (is_rounded(from) || from == at::kBool) &&
                       c10::elementSize(from) < c10::elementSize(type);
  return from == type || is_kept ? x : x.to(type);
}

bool is_plain_cumsum(const at::Tensor &x, int64_t dim, at::ScalarType type) {
  const at::ScalarType from = x.scalar_type();
  const bool is_typed = x.is_complex()
                            ? type == from && is_usual(type)
                            : is_rounded(type) && (is_rounded(from) || is_exact_already(from));
  return is_typed && !has_names(x, 0) && passes([&] {
           check_count(x, "input");
           kept_dims(at::IntArrayRef(dim), x.dim());
         });
}

// Whether `out` could take the result as it stands, once it has x's sizes.
bool is_plain_out(const at::Tensor &out, const at::Tensor &x, at::ScalarType type) {
  return out.scalar_type() == type && out.device() == x.device() && !has_names(out, 0) &&
         is_aligned(out) && (!out.is_alias_of(x) || out.is_set_to(x));
}

// Returns false, with nothing written, for an `out` that overlaps itself.
bool try_cumsum(const at::Tensor &terms, int64_t dim, const at::Tensor &out) {
  check_storage(terms, "input");
  check_storage(out, "out");
  const vsum_status status = write_cumsum(terms, dim, out);
  if (status != VSUM_ERROR_SHAPE) check(status);
  return status == VSUM_OK;
}

at::Tensor overwrite_cumsum(const TensorCall &call, const at::Tensor &x, int64_t dim) {
  const at::Tensor input = call.out && call.out->is_alias_of(x) ? x.clone() : x;
  at::Tensor result = call.torchs();
  const at::ScalarType type = result.scalar_type();
  if (is_exact_already(type) || !result.numel()) return result;
  if ((is_usual(type) || type == at::kComplexHalf) && result.sizes() == input.sizes() &&
      at::has_internal_overlap(result) != at::MemOverlap::Yes) {
    const at::Tensor exact = On(x)->empty(input.sizes(), type);
    try_cumsum(terms_for(input, type), dim, exact);
    result.copy_(exact);
  } else {
    warn_once(call.op, Refusal::kArguments);
  }
  return result;
}

at::Tensor running_sum(const TensorCall &call, const at::Tensor &x, int64_t dim,
                       std::optional<at::ScalarType> dtype) {
  const at::ScalarType type = dtype.value_or((call.out ? *call.out : x).scalar_type());
  if (is_exact_already(type)) return call.torchs();
  if (is_plain_cumsum(x, dim, type) && (!call.out || is_plain_out(*call.out, x, type))) {
    if (call.out) at::native::resize_output(*call.out, x.sizes());
    const at::ScalarType rounds_to = x.is_complex() ? type : call.rounds_to.value_or(type);
    at::Tensor out = call.out ? *call.out : On(x)->empty(x.sizes(), rounds_to);
    if (try_cumsum(terms_for(x, type), dim, out)) return out;
  }
  return overwrite_cumsum(call, x, dim);
}

}  // namespace

std::vector<Row> cumsum_rows() {
  return {replace<at::_ops::cumsum, running_sum>(), replace<at::_ops::cumsum_, running_sum>(),
          replace<at::_ops::cumsum_out, running_sum>()};
}

}  // namespace vsum::aten
