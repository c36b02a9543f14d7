// The first-pass kernels that the library holds.
#pragma once

#include "cuda/groups/first_pass.cuh"

namespace vsum {

// A kernel, and what planning needs to know of it.
struct FirstKernel {
  void (*function)(Groups, Certify);
  const char *adds_in;
  int outputs, steps, sum_size, blocks_per_sm;
};

// An interval is too coarse for fp64.
template <class Type>
using SumFor = std::conditional_t<std::is_same_v<Type, F64>, BoundsSum, IntervalSum>;

// The kernel for `mode`, which is one of those listed.
template <class Elements, int kOperands, class Sum, Mode kMode, Mode... kOthers>
FirstKernel first_kernel_for(Mode mode) {
  if constexpr (sizeof...(kOthers) > 0) {
    if (mode != kMode) return first_kernel_for<Elements, kOperands, Sum, kOthers...>(mode);
  }
  using Read = Reader<Elements, kOperands, kMode>;
  return {first_kernel<Read, Sum>, Sum::kName, Read::kOutputs, Read::kSteps, sizeof(Sum),
          Read::kBlocksPerSm};
}

// These are compiled apart, to share the time. The typed ones are for fp64, fp32 and the 16-bit
// types.
FirstKernel typed_kernel(vsum_dtype dtype, Mode mode);
FirstKernel typed_dot_kernel(vsum_dtype dtype, Mode mode);
FirstKernel untyped_kernel(bool wrapping, int operands, Mode mode);

}  // namespace vsum
