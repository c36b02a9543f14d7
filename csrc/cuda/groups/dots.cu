// The first-pass kernels for two operands of one common type.
#include "cuda/groups/kernels.cuh"

namespace vsum {

FirstKernel typed_dot_kernel(vsum_dtype dtype, Mode mode) {
  FirstKernel kernel = {};
  with_type(dtype, [&](auto type) {
    using Type = decltype(type);
    kernel = first_kernel_for<Typed<Type>, 2, SumFor<Type>, Mode::kRows, Mode::kColumns,
                              Mode::kScalars, Mode::kShortScalars>(mode);
  });
  return kernel;
}

}  // namespace vsum
