// The first-pass kernels for variances, and the exact pass for all that counts its terms.
#include "cuda/groups/kernels.cuh"

namespace vsum {

FirstKernel moments_kernel(Numbers numbers, Mode mode) {
  return counted_kernel_for<MomentsAdder>(numbers, mode);
}

ExactKernel counted_exact_kernel() {
  return exact_kernel<1, false, true>;
}

}  // namespace vsum
