// How the first pass leaves elements out of a slot: they become zeros, and the others are counted.
#pragma once

#include "cuda/kernels/groups/groups.cuh"
#include "cuda/kernels/groups/slot.cuh"

namespace vsum {

// The mask of a slot that has kSteps loads of kWidth elements, from each of kStarts places.
template <int kSteps, int kStarts, int kWidth>
class Selection {
 public:
  // Starts to load the mask for the first `steps` loads. They are `step` apart.
  __device__ __forceinline__ Selection(const Groups &groups, const char *const (&from)[kStarts][2],
                                       int64_t step, int steps)
      : groups_(groups), steps_(steps) {
    const auto load_all = [&](auto load) {
#pragma unroll
      for (int s = 0; s < kStarts; ++s) {
        const char *mask = from[s][VSUM_MASK];
#pragma unroll
        for (int i = 0; i < kSteps; ++i, mask += step)
          bytes_[i * kStarts + s] = i < steps ? load(mask) : 0;
      }
    };
    if (!groups.masked) {
      load_all([](const char *) { return 1U; });
    } else if (kWidth > 1 && groups.mask_stride) {
      load_all([](const char *mask) { return load_bytes<kWidth, false>(mask).x; });
    } else {
      load_all([](const char *mask) { return load_bytes<1, false>(mask).x; });
    }
  }

  // For a slot whose elements have been converted.
  template <class Elements, int kOutputs, class Adder>
  __device__ __forceinline__ void apply(Slot<Elements, 1, kSteps, kStarts, kWidth, kOutputs> &slot,
                                        Adder (&adders)[kOutputs]) const {
    if (!groups_.masked && !groups_.skips_nan) {
#pragma unroll
      for (Adder &adder : adders)
        adder.count += min(steps_, kSteps) * (kStarts * kWidth / kOutputs);
      return;
    }
    const uint32_t spread = groups_.mask_stride ? 1 : 0x01010101;  // one byte for all of a load
#pragma unroll
    for (int i = 0; i < kSteps * kStarts; ++i) {
      uint4 &load = slot.loads[i / kStarts][i % kStarts][0];
      uint32_t words[] = {load.x, load.y, load.z, load.w};
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        bool stays = bytes_[i] * spread & 0xffU << 8 * e;
        if constexpr (!std::is_same_v<Elements, AsIntegers>)
          stays &= !(groups_.skips_nan & isnan(Elements::value(load, e)));
        adders[(e + i % kStarts) % kOutputs].count += stays;
        constexpr int kWords = Elements::kDoubles ? 2 : 1;
#pragma unroll
        for (int w = kWords * e; w < kWords * (e + 1); ++w) words[w] = stays ? words[w] : 0;
      }
      load = make_uint4(words[0], words[1], words[2], words[3]);
    }
  }

 private:
  const Groups &groups_;
  const int steps_;
  uint32_t bytes_[kSteps * kStarts];  // one for each element of a load, or one for them all
};

}  // namespace vsum
