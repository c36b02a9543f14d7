// The first-pass kernels for one operand of a common type.
#include "cuda/groups/kernels.cuh"
#include "cuda/groups/packed.cuh"

namespace vsum {

FirstKernel typed_kernel(vsum_dtype dtype, Mode mode) {
  FirstKernel kernel = {};
  with_type(dtype, [&](auto type) {
    using Type = decltype(type);
    using Adder = AdderFor<Type>;
    kernel = mode == Mode::kPackedRows
                 ? FirstKernel{packed_kernel<Type, Adder>, Adder::kName, 1, 0, 0, kMostBlocksPerSm}
                 : first_kernel_for<Typed<Type>, 1, Adder, Mode::kRows, Mode::kColumns,
                                    Mode::kScalars, Mode::kShortColumns, Mode::kShortScalars>(mode);
  });
  return kernel;
}

}  // namespace vsum
