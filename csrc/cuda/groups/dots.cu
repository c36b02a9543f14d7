// The first-pass kernels for two operands of the common types.
#include "cuda/groups/kernels.cuh"

namespace vsum {

FirstKernel typed_dot_kernel(vsum_dtype dtype, Mode mode) {
  if (!dtype) return first_kernel_for<AnyFloats, 2, IntervalSum, Mode::kRows, Mode::kColumns>(mode);
  FirstKernel kernel = {};
  with_type(dtype, [&](auto type) {
    using Type = decltype(type);
    kernel = first_kernel_for<Typed<Type>, 2, AdderFor<Type>, Mode::kRows, Mode::kColumns,
                              Mode::kScalars, Mode::kShortScalars>(mode);
  });
  return kernel;
}

}  // namespace vsum
