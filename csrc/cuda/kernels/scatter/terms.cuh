// The terms of a weighted scatter sum. A class of Terms serves one key, and offers:
//
//   fetch(entry)    starts the loads for an entry of the key's group, and waits for none
//   offset(term)    of its row in the source
//   weight(term)
//   check()         fails if a pick was out of range
#pragma once

#include "cuda/kernels/scatter/grouping.cuh"

namespace vsum::scatter {

// Each key's entries: those of the grouping's list, or the numbers between two given offsets.
struct Entries {
  const Grouping &grouping;
  const vsum_weighting &weighting;

  __device__ __forceinline__ Range group(uint64_t key) const {
    if (!weighting.offsets.dtype) return grouping.group(key);
    const int64_t begin = vsum_offset_of(&weighting, static_cast<int64_t>(key)),
                  end = vsum_offset_of(&weighting, static_cast<int64_t>(key) + 1);
    if (vsum_are_in_order(&weighting, begin, end))
      return {static_cast<uint64_t>(begin), static_cast<uint64_t>(end)};
    fail_on_bad_index();
    return {};
  }

  __device__ __forceinline__ int64_t operator[](uint64_t place) const {
    return static_cast<int64_t>(weighting.offsets.dtype ? place : grouping.list()[place]);
  }
};

// For given offsets: notes the long groups, and clears their joints.
template <int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    mark_kernel(const __grid_constant__ Grouping grouping,
                const __grid_constant__ vsum_weighting weighting) {
  const Entries entries = {grouping, weighting};
  for (uint64_t key = thread_in_grid(); key < grouping.keys; key += threads_in_grid()) {
    const Range group = entries.group(key);
    if (!grouping.is_long(group)) continue;
    // Offsets that fall could make more long groups than there is room for. Another thread fails.
    if (atomicAdd(&grouping.counters->claimed, vsum_count{group.end - group.begin}) +
            (group.end - group.begin) >
        static_cast<uint64_t>(weighting.terms))
      continue;
    uint64_t *joint = grouping.joints + grouping.note_long(key, group) * grouping.joint_words;
    for (uint64_t i = 0; i < grouping.joint_words; ++i) joint[i] = 0;
  }
}

template <class InputType>
class PickedTerms {
 public:
  using Type = InputType;
  using Weight = Choice<Type::kDtype == VSUM_F64, float, double>;
  struct Term {
    int64_t slice;
    Weight weight;
  };
  static constexpr int kAtOnce = 4;

  __device__ __forceinline__ PickedTerms(const vsum_weighted_gather &own, uint64_t) : own_(own) {}

  __device__ __forceinline__ Term fetch(int64_t entry) const {
    const vsum_vector &picks = own_.weighting.picks, &weights = own_.weighting.weights;
    return {picks.dtype ? vsum_index_in(picks, entry) : entry,
            weights.dtype
                ? __ldg(reinterpret_cast<const Weight *>(weights.data) + entry * weights.stride)
                : 1};
  }

  __device__ __forceinline__ int64_t offset(const Term &term) {
    const bool in_range =
        static_cast<uint64_t>(term.slice) < static_cast<uint64_t>(own_.weighting.slices);
    strayed_ |= !in_range;
    return (in_range ? term.slice : 0) * own_.slice_step;
  }

  __device__ __forceinline__ double weight(const Term &term) const {
    return term.weight;
  }

  // Afterwards, so that no call comes between the loads.
  __device__ __forceinline__ void check() const {
    if (strayed_) fail_on_bad_index();
  }

 private:
  const vsum_weighted_gather &own_;
  bool strayed_ = false;
};

// A Reader of a grid's taps, for the grouping. An entry is a tap's number within its member.
template <vsum_dtype kDtype, int kAxes, int kMode>
struct Taps : vsum_grid {
  static constexpr int kBits = kAxes * vsum_tap_bits(kMode);

  // A thread takes neighbouring taps, which mostly share a sample.
  template <int kAtOnce, class Find>
  __device__ __forceinline__ void read(uint64_t tile, uint64_t (&keys)[kAtOnce],
                                       uint64_t (&entries)[kAtOnce], Find) const {
    constexpr vsum_grid_kind kKind = {kDtype, kAxes, kMode};
    const uint64_t first = (tile * kThreads + threadIdx.x) * kAtOnce;
    int64_t member = 0, sample = 0;
    vsum_spot spots[kAxes] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i % (1 << kBits) == 0) {
        const auto point = static_cast<int64_t>((first + i) >> kBits);
        member = point / samples;
        sample = point - member * samples;
        if (member < members) vsum_find_spots(this, kKind, member, sample, spots);
      }
      const int tap = static_cast<int>((first + i) % (1 << kBits));
      const int64_t pixel = vsum_pixel_of_tap(this, kKind, spots, tap);
      keys[i] = member < members && pixel >= 0 ? member * pixels + pixel : kNoKey<uint64_t>;
      entries[i] = sample << kBits | tap;
    }
  }

  __device__ __forceinline__ uint64_t tiles(int at_once) const {
    return ((members * samples << kBits) + at_once * kThreads - 1) / (uint64_t{kThreads} * at_once);
  }
};

// A weight is worked out again for each column, since storing it would double the list.
template <class InputType, int kAxes, int kMode>
class SampledTerms {
 public:
  using Type = InputType;
  struct Term {
    int64_t entry;
    Choice<Type::kDtype == VSUM_F64, float, double> coordinates[kAxes];
  };
  static constexpr int kAtOnce = 2, kBits = Taps<Type::kDtype, kAxes, kMode>::kBits;

  __device__ __forceinline__ SampledTerms(const vsum_weighted_gather &own, uint64_t key)
      : own_(own), member_(static_cast<int64_t>(key / static_cast<uint64_t>(own.grid.pixels))) {}

  __device__ __forceinline__ Term fetch(int64_t entry) const {
    Term term = {entry, {}};
#pragma unroll
    for (int a = 0; a < kAxes; ++a)
      term.coordinates[a] = vsum_coordinate(&own_.grid, kind(), member_, entry >> kBits, a);
    return term;
  }

  __device__ __forceinline__ int64_t offset(const Term &term) const {
    return member_ * own_.member_step + (term.entry >> kBits) * own_.slice_step;
  }

  __device__ __forceinline__ double weight(const Term &term) const {
    vsum_spot spots[kAxes];
#pragma unroll
    for (int a = 0; a < kAxes; ++a)
      spots[a] = vsum_spot_of(&own_.grid, kind(), a, term.coordinates[a]);
    return vsum_weight_of_tap(kind(), spots, static_cast<int>(term.entry % (1 << kBits)));
  }

  __device__ __forceinline__ void check() const {}

 private:
  static __device__ __forceinline__ vsum_grid_kind kind() {
    return {Type::kDtype, kAxes, kMode};
  }

  const vsum_weighted_gather &own_;
  const int64_t member_;
};

template <class Type, int kAxes, int kMode>
using TermsOf = Choice<kAxes != 0, PickedTerms<Type>, SampledTerms<Type, kAxes, kMode>>;

}  // namespace vsum::scatter
