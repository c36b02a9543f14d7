// Single instructions that order the work of threads, blocks and kernels, one wrapper each.
#pragma once

namespace vsum {

// atomicInc, after all that this thread has written or seen written, and before all that it reads.
__device__ __forceinline__ unsigned count_in_order(unsigned *count, unsigned last) {
#ifdef __CUDA_ARCH__
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %0;"
               : "+r"(last)
               : "l"(count)
               : "memory");
  return last;
#else
  return atomicInc(count, last);
#endif
}

// The same bits, which the compiler must have worked out by this point.
__device__ __forceinline__ uint32_t pinned(uint32_t bits) {
  asm volatile("" : "+r"(bits));
  return bits;
}

// From sm_90 on, a kernel may start while the one before it ends, which hides part of its launch.
// This returns once that one has ended, and all that it wrote can be seen.
__device__ __forceinline__ void wait_for_last_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace vsum
