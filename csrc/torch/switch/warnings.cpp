// The warnings for calls that the switch leaves to torch.
#include <atomic>

#include "call.h"
#include "refusals.h"

namespace vsum::aten {
namespace {

const char *words_for(Refusal refusal) {
  switch (refusal) {
    case Refusal::kOrder:
      return "only norms of order 1 and 2 are exact; for an exact sum of the rounded powers, use "
             "x.abs().pow(ord).sum()";
    case Refusal::kComplexMagnitudes:
      return "a complex norm of order 1 adds square roots; for an exact sum of the rounded "
             "magnitudes, use x.abs().sum()";
    case Refusal::kComplexDot:
      return "only real dots are exact; take the dots of .real and .imag";
    case Refusal::kCorrection:
      return "correction is not a whole number within 2^53; use correction=0 and scale the result";
    case Refusal::kAlpha:
      return "alpha is complex; pass alpha * source instead";
    case Refusal::kProduct:
      return "reduce is a product, and only sums and means are exact; sum logarithms instead";
    case Refusal::kSparseLayout:
      return "only a matrix of two sparse dimensions, in COO, CSR or CSC, times a dense one is "
             "exact; use to_dense() on the other operands";
    case Refusal::kArguments:
      break;
  }
  return "vsum does not take these arguments; use float64, float32, bfloat16, float16, complex64 "
         "or complex128, on one device, with indices in range and a result that is not expanded";
}

}  // namespace

void warn_once(const char *op, Refusal refusal) {
  note_refusal(words_for(refusal));
  static std::atomic<unsigned> warned = 0;
  const unsigned bit = 1U << static_cast<int>(refusal);
  if (warned.fetch_or(bit) & bit && !c10::WarningUtils::get_warnAlways()) return;
  TORCH_WARN("vsum: this ", op, " has torch's rounding, because ", words_for(refusal));
}

}  // namespace vsum::aten
