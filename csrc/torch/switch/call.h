// One call of an aten operator while the switch is on, and the way back to torch's own kernel.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <optional>
#include <type_traits>

#include "../dtypes.h"

namespace vsum::aten {

// Why a call that rounds goes to torch. Each is warned of once; warnings.cpp has the words.
enum class Refusal {
  kOrder,
  kComplexMagnitudes,
  kComplexDot,
  kCorrection,
  kAlpha,
  kProduct,
  kSparseLayout,
  kArguments,  // any other reason
};

void warn_once(const char *op, Refusal refusal);

inline bool is_exact_already(at::ScalarType type) {
  return c10::isIntegralType(type, /*includeBool=*/true);
}

// The four real types that vsum rounds to.
inline bool is_rounded(at::ScalarType type) {
  return type == at::kFloat || type == at::kBFloat16 || type == at::kHalf || type == at::kDouble;
}

// Those four and two complex types. torch's support for the rest varies by operator and device.
inline bool is_usual(at::ScalarType type) {
  return is_rounded(type) || type == at::kComplexFloat || type == at::kComplexDouble;
}

// Later versions of torch have no named tensors.
template <class Tensor>
auto has_names(const Tensor &tensor, int) -> decltype(tensor.has_names()) {
  return tensor.has_names();
}

template <class Tensor>
bool has_names(const Tensor &, ...) {
  return false;
}

// Whether vsum's checks pass. If not, torch's kernel is to raise torch's error for the fault.
template <class Checks>
bool passes(Checks checks) {
  try {
    checks();
    return true;
  } catch (const c10::Error &) {
    return false;
  }
}

// Set by a twin, for the next of the switch's kernels on this thread: its Call::rounds_to.
inline thread_local std::optional<at::ScalarType> twins_type;

// An operator's functional, out= and in-place forms share one kernel, which gets this first.
template <class Result>
struct Call {
  const char *op;
  const at::Tensor *out;                    // out=, or self if in place, or else null
  c10::function_ref<Result()> torchs;       // makes the call with torch's own kernel
  std::optional<at::ScalarType> rounds_to;  // a real type that replaces the real result's own

  // torch's kernel comes first, so a call that torch rejects gets torch's error and no warning.
  Result refuse(Refusal refusal) const {
    Result result = torchs();
    warn_once(op, refusal);
    return result;
  }
};

using TensorCall = Call<at::Tensor>;

}  // namespace vsum::aten
