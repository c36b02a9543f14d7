// The terms of a weighted scatter sum. A class of Terms serves one key, and offers:
//
//   group()                     its places
//   entry(place)
//   fetch(entry)                starts the loads for a term, and waits for none
//   offset(term)                of its row in the source, in bytes
//   weight(term)                may start more loads
//   each_factor(weight, visit)  calls visit with what the row is multiplied by, usually once
//   check()                     fails if a pick was out of range
#pragma once

#include "cuda/kernels/scatter/grouping.cuh"

namespace vsum::scatter {

// A key's places: in the grouping's list, or between two given offsets.
class Places {
 public:
  __device__ __forceinline__ Places(const vsum_weighted_gather &own, const Grouping &grouping,
                                    uint64_t key)
      : own_(own), grouping_(grouping), key_(key) {}

  __device__ __forceinline__ Range group() const {
    const vsum_weighting &weighting = own_.weighting;
    if (!weighting.offsets.dtype) return grouping_.group(key_);
    const int64_t begin = vsum_offset_of(&weighting, static_cast<int64_t>(key_)),
                  end = vsum_offset_of(&weighting, static_cast<int64_t>(key_) + 1);
    if (vsum_are_in_order(&weighting, begin, end))
      return {static_cast<uint64_t>(begin), static_cast<uint64_t>(end)};
    fail_on_bad_index();
    return {};
  }

 protected:
  const vsum_weighted_gather &own_;
  const Grouping &grouping_;
  const uint64_t key_;
};

// For groups that the grouping has not measured: notes the long ones, and clears their joints.
template <int kBlocksPerSm, class KeysPlaces>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    mark_kernel(const __grid_constant__ vsum_weighted_gather own,
                const __grid_constant__ Grouping grouping) {
  wait_for_last_kernel();
  if (grouping.reach_bits && !grouping.counters->crowded) return;
  for (uint64_t key = thread_in_grid(); key < grouping.keys; key += threads_in_grid()) {
    const Range group = KeysPlaces(own, grouping, key).group();
    if (!grouping.is_long(group)) continue;
    const uint64_t number = grouping.note_long(key, group);
    if (number >= grouping.most_long_groups) continue;  // another thread fails
    uint64_t *joint = grouping.joints + number * grouping.joint_words;
    for (uint64_t i = 0; i < grouping.joint_words; ++i) joint[i] = 0;
  }
}

template <vsum_dtype kDtype>
using WeightOf = Choice<kDtype == VSUM_F64, float, double>;

// For rows of so few elements that a whole vector's sums would be wasted.
template <class InputType, int kElements>
struct Narrow : InputType {
  static constexpr int kPerVector = kElements;
};

// Terms that have one weight each, in an array. params/scatter.h explains the form.
template <class InputType, int kForm>
struct PlainTerms : Places {
  using Places::Places;
  using Type = InputType;
  static constexpr bool kAny = kForm & kAnyTerms;
  using Number = Choice<kAny, int32_t, int64_t>;
  using Unsigned = Choice<kAny, uint32_t, uint64_t>;
  using Weight = WeightOf<Type::kDtype>;

  __device__ __forceinline__ Number entry(Number place) const {
    if (kAny) return own_.weighting.offsets.dtype ? place : grouping_.list()[place];
    return kForm & kListedTerms ? static_cast<const Number *>(grouping_.list().data)[place] : place;
  }

  template <class Term>
  static __device__ __forceinline__ Weight weight(const Term &term) {
    if constexpr (kForm & kHalfWeights) return unpack_one<Type>(__float_as_uint(term.weight));
    return term.weight;
  }

  template <class Visit>
  static __device__ __forceinline__ void each_factor(Weight weight, Visit visit) {
    visit(weight);
  }
};

// Any terms but a grid's.
template <class Type, int kForm, class Plain = PlainTerms<Type, kForm>>
class PickedTerms : public Plain {
  using Plain::kAny, Plain::own_;

 public:
  using Plain::Plain;
  using typename Plain::Number, typename Plain::Unsigned, typename Plain::Weight;
  struct Term {
    Choice<kAny || (kForm & kLongPicks), int32_t, int64_t> slice;
    Weight weight;
  };

  __device__ __forceinline__ Term fetch(Number entry) const {
    const vsum_vector &picks = own_.weighting.picks, &weights = own_.weighting.weights;
    Term term = {entry, 1};
    if (kAny && picks.dtype) term.slice = vsum_index_in(picks, entry);
    if (kForm & (kShortPicks | kLongPicks))
      term.slice = reinterpret_cast<const decltype(term.slice) *>(picks.data)[entry];
    if (kAny && weights.dtype)
      term.weight = vsum_double_at(weights.data, entry * weights.stride, weights.dtype);
    if (kForm & kWeightedTerms) term.weight = reinterpret_cast<const Weight *>(weights.data)[entry];
    if (kForm & kHalfWeights)  // unpacked later, which would wait
      term.weight = __uint_as_float(reinterpret_cast<const uint16_t *>(weights.data)[entry]);
    return term;
  }

  __device__ __forceinline__ int64_t offset(const Term &term) {
    const auto slice = static_cast<uint64_t>(term.slice);
    const Unsigned within =
        min(static_cast<Unsigned>(slice), static_cast<Unsigned>(own_.weighting.slices - 1));
    const uint64_t excess = slice ^ within;
    strayed_ |= static_cast<uint32_t>(excess) | static_cast<uint32_t>(excess >> 32);
    return static_cast<int64_t>(uint64_t{within} * static_cast<Unsigned>(own_.slice_bytes));
  }

  // Afterwards, so that no call comes between the loads.
  __device__ __forceinline__ void check() const {
    if (strayed_) fail_on_bad_index();
  }

 private:
  uint32_t strayed_ = 0;
};

// A Reader of a grid's taps, for the grouping. An entry is a tap's number.
template <vsum_dtype kDtype, int kAxes, int kMode, bool kWeighs>
struct Taps : vsum_grid_taps {
  static constexpr int kBits = kAxes * vsum_tap_bits(kMode);

  // A thread takes neighbouring taps, which mostly share a sample.
  template <int kAtOnce, class Find>
  __device__ __forceinline__ void read(uint64_t tile, uint64_t (&keys)[kAtOnce],
                                       uint64_t (&entries)[kAtOnce], Find) const {
    constexpr vsum_grid_kind kKind = {kDtype, kAxes, kMode};
    const uint64_t first = (tile * kThreads + threadIdx.x) * kAtOnce;
    struct alignas(kVectorBytes) {
      WeightOf<kDtype> of[kAtOnce];
    } own_weights;
    int64_t member = 0;
    vsum_spot spots[kAxes] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i % (1 << kBits) == 0) {
        const uint64_t point = (first + i) >> kBits;
        member = static_cast<int64_t>(point / static_cast<uint64_t>(grid.samples));
        if (member < grid.members)
          vsum_find_spots(&grid, kKind, member, point - member * grid.samples, spots);
      }
      const int tap = static_cast<int>((first + i) % (1 << kBits));
      const int64_t pixel = vsum_pixel_of_tap(&grid, kKind, spots, tap);
      keys[i] =
          member < grid.members && pixel >= 0 ? member * grid.pixels + pixel : kNoKey<uint64_t>;
      entries[i] = first + i;
      own_weights.of[i] = vsum_weight_of_tap(kKind, spots, tap);
    }
    if (kWeighs && first < count())
      static_cast<decltype(own_weights) *>(weights)[first / kAtOnce] = own_weights;
  }

  __device__ __forceinline__ uint64_t count() const {
    return grid.members * grid.samples << kBits;
  }

  __device__ __forceinline__ uint64_t tiles(int at_once) const {
    return (count() + at_once * kThreads - 1) / (uint64_t{kThreads} * at_once);
  }
};

// The taps that a Taps has listed and weighed.
template <class Type, int kForm, class Plain = PlainTerms<Type, kForm>>
class SampledTerms : public Plain {
  using Plain::own_;

 public:
  using typename Plain::Number, typename Plain::Unsigned, typename Plain::Weight;
  struct Term {
    Unsigned slice;
    Weight weight;
  };

  __device__ __forceinline__ SampledTerms(const vsum_weighted_gather &own, const Grouping &grouping,
                                          uint64_t key)
      : Plain(own, grouping, key),
        first_(static_cast<int64_t>(key / static_cast<uint64_t>(own.taps.grid.pixels)) *
               own.member_bytes) {}

  __device__ __forceinline__ Term fetch(Number entry) const {
    return {static_cast<Unsigned>(entry) >> own_.tap_bits,
            static_cast<const Weight *>(own_.taps.weights)[entry]};
  }

  __device__ __forceinline__ int64_t offset(const Term &term) const {
    return first_ +
           static_cast<int64_t>(uint64_t{term.slice} * static_cast<Unsigned>(own_.slice_bytes));
  }

  __device__ __forceinline__ void check() const {}

 private:
  const int64_t first_;
};

template <int kDtype, int kElements, int kForm, class Type = Narrow<TypeOf<kDtype>, kElements>>
using TermsOf =
    Choice<(kForm & kSampledTerms) != 0, PickedTerms<Type, kForm>, SampledTerms<Type, kForm>>;

}  // namespace vsum::scatter
