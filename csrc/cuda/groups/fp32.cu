// The first-pass kernels for cards whose fp64 is slow. Outputs of a few terms have none: rounding
// them takes as much fp64 as adding them does.
#include "cuda/groups/kernels.cuh"

namespace vsum {

FirstKernel fp32_kernel(vsum_dtype dtype, int operands, Mode mode) {
  constexpr Mode kRows = Mode::kRows, kColumns = Mode::kColumns, kScalars = Mode::kScalars;
  if (!dtype) return first_kernel_for<AnyFloats, 2, Fp32SumFor<F32, 2>, kRows, kColumns>(mode);
  FirstKernel kernel = {};
  with_narrow_type(dtype, [&](auto type) {
    using Type = decltype(type);
    kernel =
        operands == 1
            ? first_kernel_for<Typed<Type>, 1, Fp32SumFor<Type, 1>, kRows, kColumns, kScalars>(mode)
            : first_kernel_for<Typed<Type>, 2, Fp32SumFor<Type, 2>, kRows, kColumns>(mode);
  });
  return kernel;
}

}  // namespace vsum
