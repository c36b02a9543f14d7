// The first-pass kernels for every other type and mix of types, and for fp64 results of narrow
// input.
#include "cuda/groups/kernels.cuh"

namespace vsum {

FirstKernel untyped_kernel(bool wrapping, int operands, Mode mode) {
  constexpr Mode kLong = Mode::kScalars, kShort = Mode::kShortScalars;
  if (wrapping) return first_kernel_for<AnyIntegers, 1, WrappingSum, kLong, kShort>(mode);
  return operands == 1 ? first_kernel_for<AnyNumbers, 1, DoublesAdder, kLong, kShort>(mode)
                       : first_kernel_for<AnyNumbers, 2, DoublesAdder, kLong, kShort>(mode);
}

}  // namespace vsum
