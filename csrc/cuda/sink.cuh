// Where a total goes: rounded into `out`, or merged into a state.
#pragma once

#include "core/state.h"

namespace vsum {

// The device cannot return a status, so a state out of range reads as NaN.
__device__ __forceinline__ void read_state(const vsum_state *state, int64_t *total) {
#pragma unroll
  for (int i = 0; i < VSUM_WORDS; ++i) total[i] = state->words[i];
  if (!vsum_is_readable(total)) vsum_set_special(total, VSUM_NAN);
}

struct Sink {
  static constexpr vsum_dtype kState = 0;

  void *out;
  vsum_dtype dtype;  // of the result, or kState
  bool negated;

  __device__ __forceinline__ void operator()(const int64_t *words) const {
    int64_t total[VSUM_WORDS];
#pragma unroll
    for (int i = 0; i < VSUM_WORDS; ++i) total[i] = words[i];
    if (__builtin_expect(negated, 0)) vsum_negate(total);
    if (dtype != kState) return vsum_store_rounded(total, out, dtype);
    auto *state = static_cast<vsum_state *>(out);
    int64_t before[VSUM_WORDS];
    read_state(state, before);
    vsum_merge(total, before);
#pragma unroll
    for (int i = 0; i < VSUM_WORDS; ++i) state->words[i] = total[i];
  }
};

// One thread hands a state to a sink, to merge or to round it.
static __global__ void state_kernel(const vsum_state *state, Sink sink) {
  int64_t total[VSUM_WORDS];
  read_state(state, total);
  sink(total);
}

}  // namespace vsum
