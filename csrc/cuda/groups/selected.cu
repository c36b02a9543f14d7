// The first-pass kernels for sums, means and norms from which elements are left out.
#include "cuda/groups/kernels.cuh"

namespace vsum {

FirstKernel selected_kernel(Numbers numbers, Mode mode) {
  if (numbers == Numbers::kIntegers)
    return first_kernel_for<AnyIntegers, 1, CountingAdder<WrappingSum>, Mode::kScalars>(mode);
  return counted_kernel_for<CountingAdder>(numbers, mode);
}

}  // namespace vsum
