// Adds a block's moments to those that the caller keeps.
//
// Those are 38 or 209 words for each output, and one thread would wait for each in turn. So the
// whole block loads and stores them, and one thread for each output only carries, in shared memory.
#pragma once

#include "cuda/kernels/groups/groups.cuh"

namespace vsum {

// Four neighbouring threads take neighbouring words, which fill a sector. With 16 places, thread 70
// has words 6, 22, 38 ... of place 1. A counted team has at least four members.
class KeptMoments {
 public:
  __device__ __forceinline__ KeptMoments(const Groups &groups, uint64_t group, vsum_dtype dtype)
      : dtype_(dtype),
        words_(vsum_words_in(dtype)),
        step_(groups.teams().size()),
        place_(static_cast<int>(threadIdx.x >> 2) & (groups.teams().places() - 1)),
        first_(static_cast<int>(threadIdx.x % 4 +
                                (threadIdx.x >> (2 + kThreadBits - groups.teams().bits)) * 4)) {
    const uint64_t output = group * groups.teams().places() + place_;
    if (output < groups.outputs()) kept_ = reinterpret_cast<int64_t *>(groups.out_at(output));
  }

  __device__ __forceinline__ void start_loading() const {
#pragma unroll 1
    for (int w = first_; kept_ && w < words_; w += step_) prefetch(kept_ + w);
  }

  // The whole block calls this, once `all` is ready. Word w of place p is at all[p * gap + w *
  // stride]. `own` is the place that the calling thread carries, or -1.
  __device__ __forceinline__ void add(int64_t *all, int gap, int stride, int own) const {
    __shared__ unsigned unreadable[kThreads / 4];
    if (threadIdx.x < kThreads / 4) unreadable[threadIdx.x] = 0;
    __syncthreads();
    int64_t *const words = all + place_ * gap;
    const vsum_moments like = vsum_moments_at(words, stride, dtype_);
#pragma unroll 1
    for (int first = first_; kept_ && first < words_; first += kAtOnce * step_) {
      int64_t loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        loaded[i] = first + i * step_ < words_ ? kept_[first + i * step_] : 0;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int w = first + i * step_;
        if (!loaded[i]) continue;
        if (vsum_is_readable_moment(loaded[i], w, like)) {
          words[w * stride] += loaded[i];
        } else {
          atomicOr(&unreadable[place_], 1U);
        }
      }
    }
    __syncthreads();
    if (own >= 0) {
      const vsum_moments moments = vsum_moments_at(all + own * gap, stride, dtype_);
      unreadable[own] ? vsum_spoil_moments(moments) : vsum_carry_moments(moments);
    }
    __syncthreads();
#pragma unroll 1
    for (int w = first_; kept_ && w < words_; w += step_) kept_[w] = words[w * stride];
  }

 private:
  static constexpr int kAtOnce = 5;
  const vsum_dtype dtype_;
  const int words_, step_, place_, first_;
  int64_t *kept_ = nullptr;
};

}  // namespace vsum
