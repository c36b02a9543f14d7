// The first-pass kernels that the library holds.
#pragma once

#include "cuda/groups/first_pass.cuh"
#include "cuda/sources/dense.cuh"

namespace vsum {

// A kernel, and what planning needs to know of it. Null where there is none for a mode.
struct FirstKernel {
  void (*function)(Groups, Certify);
  const char *adds_in;
  int outputs, steps, sum_size, blocks_per_sm;
  bool can_redo = false;  // its own outputs, if the plan has no splits
};

// An interval is too coarse for fp64.
template <class Type>
using AdderFor = std::conditional_t<std::is_same_v<Type, F64>, DoublesAdder, IntervalSum>;

// The kernel for `mode`, if that is one of those listed.
template <class Elements, int kOperands, class Adder, Mode... kModes>
FirstKernel first_kernel_for(Mode mode) {
  const auto describe = [](auto reader) -> FirstKernel {
    using Read = decltype(reader);
    return {first_kernel<Read, Adder>,
            Adder::kName,
            Read::kOutputs,
            Read::kSteps,
            sizeof(typename Adder::Sum),
            kFirstBlocksPerSm<Read>,
            kCanRedo<Read, Adder>};
  };
  // Adding in fp32, and counting, have more to do for each slot, so their slots are longer.
  constexpr bool kLong = kAddsInFp32<Adder> || kCounts<Adder>;
  FirstKernel kernel = {};
  ((kernel = mode == kModes ? describe(Reader<Elements, kOperands, kModes, kLong, kCounts<Adder>>{})
                            : kernel),
   ...);
  return kernel;
}

// How a kernel that counts its terms takes its elements. One serves all the narrow floats.
enum class Numbers { kFloats, kDoubles, kAny, kIntegers };

template <template <class> class Counting>
FirstKernel counted_kernel_for(Numbers numbers, Mode mode) {
  constexpr Mode kRows = Mode::kRows, kColumns = Mode::kColumns, kScalars = Mode::kScalars,
                 kShort = Mode::kShortScalars;
  if (numbers == Numbers::kFloats)
    return first_kernel_for<AnyFloats, 1, Counting<IntervalSum>, kRows, kColumns, kScalars, kShort>(
        mode);
  if (mode == kScalars || mode == kShort)
    return first_kernel_for<AnyNumbers, 1, Counting<DoublesAdder>, kScalars, kShort>(mode);
  return first_kernel_for<Typed<F64>, 1, Counting<DoublesAdder>, kRows, kColumns>(mode);
}

// These are compiled apart, to share the time. The typed ones are for fp64, fp32 and the 16-bit
// types. Those for dots and fp32 take a dtype of 0 for AnyFloats.
FirstKernel untyped_kernel(bool wrapping, int operands, Mode mode);
FirstKernel small_kernel_for(int operands);
FirstKernel typed_kernel(vsum_dtype dtype, Mode mode);
FirstKernel typed_dot_kernel(vsum_dtype dtype, Mode mode);
FirstKernel fp32_kernel(vsum_dtype dtype, int operands, Mode mode);
FirstKernel selected_kernel(Numbers numbers, Mode mode);
FirstKernel moments_kernel(Numbers numbers, Mode mode);

// For one variance of dense fp32.
using VarianceTiles = Dense<F32, kBoundedLoads>;
FirstKernel tiled_moments_kernel();

}  // namespace vsum
