// The kernels for small tasks.
#include "cuda/groups/small.cuh"

#include "cuda/groups/kernels.cuh"

namespace vsum {

FirstKernel small_kernel_for(int operands) {
  return {operands == 1 ? small_kernel<1> : small_kernel<2>,
          BoundsSum::kName,
          1,
          kExactSteps,
          sizeof(BoundsSum),
          kSmallBlocksPerSm};
}

}  // namespace vsum
