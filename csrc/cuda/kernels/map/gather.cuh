// A separable map. A thread, or a team, gathers one pixel of a few planes at a time, with no
// atomics.
//
// It bounds the sum along the last axis for each of the pixel's rows, and adds those bounds with
// the rows' weights, and so on outwards. An output in doubt is redone by its thread.
#pragma once

#include "core/bounds.h"
#include "cuda/kernels/order.cuh"
#include "cuda/kernels/ptx.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/params/map.h"

namespace vsum::map {

template <int kAxisCount, int kPlaneCount, int kTeamSize, bool kHasDivisors, bool kHasChoices,
          bool kHasSigns, bool kHasVectors, int kHeldTaps>
struct Shape {
  static constexpr int kAxes = kAxisCount, kPlanes = kPlaneCount, kTeam = kTeamSize;
  static constexpr bool kDivides = kHasDivisors, kChosen = kHasChoices;
  static constexpr bool kSigned = kHasSigns;      // a weight may be negative
  static constexpr bool kAdjacent = kHasVectors;  // an item's planes lie side by side, aligned
  // So many of an axis's taps stay in registers. Four along every axis would spill.
  static __device__ constexpr int held(int axis) {
    return axis && kHeldTaps > 2 ? 0 : kHeldTaps;
  }
  static constexpr int kMostHeld = kHeldTaps ? kHeldTaps : 1;
  static_assert(kTeam == 1 || !kHeldTaps);
};

// Each step has a form for either kind of bounds.
__device__ __forceinline__ void add(vsum_interval *sum, double weight, double x) {
  vsum_interval_add_product(sum, weight, x);
}

__device__ __forceinline__ void add(vsum_bounds *sum, double weight, double x) {
  vsum_bounds_add_product(sum, weight, x);
}

__device__ __forceinline__ void add(vsum_interval *sum, double weight, bool negative,
                                    vsum_interval x) {
  sum->low = vsum_fma_down(weight, negative ? x.high : x.low, sum->low);
  sum->high = vsum_fma_up(weight, negative ? x.low : x.high, sum->high);
}

__device__ __forceinline__ void add(vsum_bounds *sum, double weight, bool negative, vsum_bounds x) {
  const vsum_bounds negated = {-x.center, -x.high, -x.low};
  vsum_bounds_join(sum, vsum_bounds_multiply(negative ? negated : x, fabs(weight)));
}

__device__ __forceinline__ double from_lane(double x, int gap) {
  return __shfl_xor_sync(kAllLanes, x, gap);
}

__device__ __forceinline__ void join_lane(vsum_interval *sum, int gap) {
  vsum_interval_add(sum, from_lane(sum->low, gap), from_lane(sum->high, gap));
}

__device__ __forceinline__ void join_lane(vsum_bounds *sum, int gap) {
  vsum_bounds_join(
      sum, {from_lane(sum->center, gap), from_lane(sum->low, gap), from_lane(sum->high, gap)});
}

__device__ __forceinline__ bool certify(vsum_interval sum, const vsum_test &test, uint64_t *bits) {
  return vsum_certify_interval_quickly(sum, test, bits);
}

__device__ __forceinline__ bool certify(vsum_bounds sum, const vsum_test &test, uint64_t *bits) {
  return vsum_certify_bounds_quickly(sum, test, bits) || vsum_certify_bounds(sum, test, bits);
}

// A span or a tap, in one load. The kernel before this one wrote it, so the load is a plain one.
template <class Entry>
__device__ __forceinline__ Entry entry_at(const Entry *address) {
  static_assert(sizeof(Entry) == sizeof(uint4));
  const uint4 words = *reinterpret_cast<const uint4 *>(address);
  Entry entry;
  memcpy(&entry, &words, sizeof entry);
  return entry;
}

// Left to itself, the compiler would work the pointer out again for each row.
template <class Element>
__device__ __forceinline__ const Element *kept(const Element *pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
#endif
  return pointer;
}

// Where an item lies. Offsets within a plane have 32 bits, which the planner has checked.
struct Place {
  vsum_pixel pixel = {};
  uint32_t inner, outer;  // the parts of its number before and after the pixel's
  uint32_t slot, member;  // the slot as its first channel

  template <int kAxes>
  static __device__ __forceinline__ Place of(const vsum_map_job &job, const vsum_map_items &items,
                                             uint32_t number) {
    Place place;
    place.inner = vsum_take(&number, items.inner_slots);
#pragma unroll
    for (int a = 0; a < kAxes; ++a)
      place.pixel.targets[a] =
          job.first.targets[a] + static_cast<int32_t>(vsum_take(&number, items.targets[a]));
    place.move_to(items, number);
    return place;
  }

  __device__ __forceinline__ void move_to(const vsum_map_items &items, uint32_t next) {
    outer = member = next;
    slot = (inner + vsum_take(&member, items.outer_slots)) * items.slot_step;
  }

  // Of the first plane, by the strides of a channel and of the batch.
  __device__ __forceinline__ int64_t offset(const int64_t strides[2]) const {
    return slot * strides[0] + member * strides[1];
  }

  __device__ __forceinline__ int64_t out_offset(const vsum_map_job &job, int axes) const {
    int32_t within = 0;
    for (int a = 0; a < axes; ++a)
      within += pixel.targets[a] * static_cast<int32_t>(job.bands[a].out_stride);
    return offset(job.out_strides) + within;
  }
};

// `doubts` has a bit for each plane of each of a thread's items, from this one on.
__device__ __noinline__ inline void redo(const vsum_map_job &job, const vsum_map_items &items,
                                         uint32_t number, unsigned doubts) {
#pragma unroll 1
  for (; doubts; doubts &= doubts - 1) {
    const int bit = __ffs(static_cast<int>(doubts)) - 1;
    Place place =
        Place::of<VSUM_MAP_AXES>(job, items, number + bit / kMostPlanesInItem * items.in_round);
    place.slot += bit % kMostPlanesInItem * items.plane_step;
    char *out = job.out + place.out_offset(job, VSUM_MAP_AXES) * vsum_format_of(job.out_dtype).size;
    vsum_map_exactly(&job, place.offset(job.source_strides), place.pixel, out);
  }
}

template <class Type, class Shape>
class Item {
 public:
  using Sum = Choice<Type::kDtype == VSUM_F64, vsum_interval, vsum_bounds>;
  using Sums = Sum[Shape::kPlanes];

  __device__ __forceinline__ Item(const vsum_map_job &job, const vsum_map_items &items,
                                  uint32_t number)
      : job_(job), items_(items), place_(Place::of<Shape::kAxes>(job, items, number)) {
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a)
      spans_[a] = entry_at(job.bands[a].spans + (place_.pixel.targets[a] - job.first.targets[a]));
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a) {
#pragma unroll
      for (int i = 0; i < Shape::kMostHeld; ++i) {
        held_[a][i] = {};
        if (i < Shape::held(a) && i < spans_[a].count) held_[a][i] = tap_of(a, i);
      }
    }
  }

  __device__ __forceinline__ void next_round() {
    place_.move_to(items_, place_.outer + items_.outers_in_round);
  }

  __device__ __forceinline__ void find_planes() {
    const int64_t first = place_.offset(job_.source_strides);
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p) {  // a plane past the last reads the first again
      const int64_t offset = first + (has_plane(place_, p) ? p * items_.source_step : 0);
      planes_[p] = kept(reinterpret_cast<const Element *>(job_.source) + offset);
      if (Shape::kChosen) choices_[p] = kept(job_.chosen + offset);
    }
  }

  // Adds the terms along this axis and those within it, from `offset` in each plane.
  template <int kAxis>
  __device__ __forceinline__ void gather(Sums &sums, int32_t offset) const {
    constexpr int kHeld = Shape::held(kAxis);
    const int count = spans_[kAxis].count;
    if constexpr (kAxis == 0 && kHeld) {
      Planes<Element> words[kHeld];
#pragma unroll
      for (int i = 0; i < kHeld; ++i)
        words[i] = i < count ? words_at(offset + held_[0][i].offset) : Planes<Element>{};
#pragma unroll
      for (int i = 0; i < kHeld; ++i) add_words(sums, held_[0][i].weight, words[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (i < count) add_tap<kAxis>(sums, offset, held_[kAxis][i]);
      }
    }
    const int lane = static_cast<int>(threadIdx.x % Shape::kTeam), bits = items_.row_lane_bits;
    const bool shared = Shape::kTeam > 1 && kAxis < 2;
    const int first = !shared ? kHeld : kAxis ? lane >> bits : lane & ((1 << bits) - 1);
    const int step = !shared ? 1 : kAxis ? Shape::kTeam >> bits : 1 << bits;
    constexpr int kAtOnce = kAxis || kHeld || Shape::kChosen          ? 1
                            : Shape::kPlanes > 1 && !Shape::kAdjacent ? 2
                                                                      : 4;
#pragma unroll kAtOnce
    for (int i = first; i < count; i += step) add_tap<kAxis>(sums, offset, tap_of(kAxis, i));
  }

  // As in pooling whose windows lie apart.
  __device__ __forceinline__ bool has_one_source() const {
    bool has = true;
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a) has &= spans_[a].count == 1;
    return has;
  }

  // Each output is then its one term or zero. That is so little work that a round would mostly wait
  // for its loads, so two rounds load together.
  __device__ __forceinline__ void copy_chosen(uint32_t number) {
    constexpr int kAtOnce = 2;  // four would spill
    int32_t offset = 0;
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a)
      offset += Shape::held(a) ? held_[a][0].offset : tap_of(a, 0).offset;
    const auto has_round = [&](int r) {
      return r * uint64_t{items_.in_round} + number < items_.count;
    };
#pragma unroll 1
    for (int first = 0; has_round(first); first += kAtOnce) {
      Planes<Element> words[kAtOnce];
      Place places[kAtOnce];
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {  // a round past the last loads the last again
        places[r] = place_;
        find_planes();
        words[r] = words_at(offset);
        place_.move_to(items_,
                       place_.outer + (has_round(first + r + 1) ? items_.outers_in_round : 0));
      }
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        if (has_round(first + r)) store_terms(places[r], words[r]);
      }
    }
  }

  // Writes the outputs, and returns a bit for each that is in doubt.
  template <class OutType>
  __device__ __forceinline__ unsigned finish(const Sums &sums) const {
    int64_t divisor = Shape::kDivides ? job_.divisor : 0;
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a) divisor *= spans_[a].divisor;
    const vsum_test test = vsum_test_for(
        {Shape::kDivides ? VSUM_ENDING_DIVIDE : VSUM_ENDING_NONE, OutType::kDtype, divisor}, 1);
    auto *out = reinterpret_cast<typename OutType::Element *>(job_.out) +
                place_.out_offset(job_, Shape::kAxes);
    unsigned doubts = 0;
    Planes<typename OutType::Element> results;
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p) {
      uint64_t bits = 0;
      doubts |= unsigned{!certify(sums[p], test, &bits) && has_plane(place_, p)} << p;
      results.of[p] = static_cast<typename OutType::Element>(bits);
      if (!Shape::kAdjacent && has_plane(place_, p)) out[p * items_.out_step] = results.of[p];
    }
    if (Shape::kAdjacent) *reinterpret_cast<decltype(results) *>(out) = results;
    return doubts;
  }

 private:
  using Element = typename Type::Element;
  template <class Word>
  struct alignas(Shape::kPlanes * sizeof(Word)) Planes {
    Word of[Shape::kPlanes];
  };

  struct Tap {
    double weight;
    int32_t offset;
  };

  __device__ __forceinline__ Tap tap_of(int axis, int i) const {
    const vsum_band &band = job_.bands[axis];
    const bool is_layered = !axis && spans_[0].count <= items_.layers;
    const vsum_tap *first =
        is_layered ? items_.layered + place_.pixel.targets[0] : band.taps + spans_[axis].first;
    const vsum_tap tap = entry_at(first + int64_t{i} * (is_layered ? band.targets : 1));
    return {tap.weight,
            static_cast<int32_t>(tap.source) * static_cast<int32_t>(band.source_stride)};
  }

  template <int kAxis>
  __device__ __forceinline__ void add_tap(Sums &sums, int32_t offset, Tap tap) const {
    if constexpr (kAxis == 0) {
      add_words(sums, tap.weight, words_at(offset + tap.offset));
    } else if constexpr (Shape::kChosen) {
      gather<kAxis - 1>(sums, offset + tap.offset);
    } else {
      Sums within = {};
      gather<kAxis - 1>(within, offset + tap.offset);
#pragma unroll
      for (int p = 0; p < Shape::kPlanes; ++p)
        add(&sums[p], tap.weight, Shape::kSigned && tap.weight < 0, within[p]);
    }
  }

  // A sum's zero has no sign, and its NaN no payload.
  __device__ __forceinline__ void store_terms(const Place &place,
                                              const Planes<Element> &words) const {
    const vsum_test test = vsum_test_for({VSUM_ENDING_NONE, Type::kDtype, 0}, 1);
    auto *out = reinterpret_cast<Element *>(job_.out) + place.out_offset(job_, Shape::kAxes);
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p) {
      const Element magnitude = words.of[p] & static_cast<Element>(~Element{0}) >> 1;
      if (has_plane(place, p))
        out[p * items_.out_step] = magnitude > static_cast<Element>(test.infinity)
                                       ? static_cast<Element>(test.nan)
                                   : magnitude ? words.of[p]
                                               : 0;
    }
  }

  // The weights of choices are all 1.
  static __device__ __forceinline__ void add_words(Sums &sums, double weight,
                                                   const Planes<Element> &words) {
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p)
      add(&sums[p], Shape::kChosen ? 1 : weight, unpack_one<Type>(words.of[p]));
  }

  __device__ __forceinline__ bool has_plane(const Place &place, int p) const {
    return !p || Shape::kAdjacent || place.slot < items_.slots_with[p];
  }

  __device__ __forceinline__ Planes<Element> words_at(int32_t offset) const {
    if (Shape::kAdjacent) return *reinterpret_cast<const Planes<Element> *>(planes_[0] + offset);
    Planes<Element> words;
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p) {
      const Element word = __ldg(planes_[p] + offset);
      const bool counts =
          !Shape::kChosen || __ldg(choices_[p] + offset) == vsum_number_of(&job_, place_.pixel);
      words.of[p] = counts ? word : 0;
    }
    return words;
  }

  const vsum_map_job &job_;
  const vsum_map_items &items_;
  Place place_;
  vsum_span spans_[Shape::kAxes];
  Tap held_[Shape::kAxes][Shape::kMostHeld];
  const Element *planes_[Shape::kPlanes];
  const int64_t *choices_[Shape::kPlanes] = {};
};

template <class Type, class OutType, class Shape>
__global__ void __launch_bounds__(kThreads, 3)
    gather_kernel(const __grid_constant__ vsum_map_job job,
                  const __grid_constant__ vsum_map_items items) {
  const unsigned number = blockIdx.x * (kThreads / Shape::kTeam) + threadIdx.x / Shape::kTeam;
  wait_for_last_kernel();
  if (number >= items.in_round) return;
  Item<Type, Shape> item(job, items, number);
  if constexpr (Shape::kChosen && !Shape::kDivides && Shape::kTeam == 1 &&
                std::is_same_v<Type, OutType>) {
    if (item.has_one_source()) return item.copy_chosen(number);
  }
  unsigned doubts = 0;  // a call within the loop would spill the item
#pragma unroll 1
  for (unsigned round = 0; number + round * items.in_round < items.count;
       ++round, item.next_round()) {
    item.find_planes();
    typename Item<Type, Shape>::Sums sums = {};
    item.template gather<Shape::kAxes - 1>(sums, 0);
#pragma unroll
    for (int gap = 1; gap < Shape::kTeam; gap *= 2) {
#pragma unroll
      for (auto &sum : sums) join_lane(&sum, gap);
    }
    if (threadIdx.x % Shape::kTeam == 0)
      doubts |= item.template finish<OutType>(sums) << round * kMostPlanesInItem;
  }
  if (doubts) redo(job, items, number, doubts);
}

}  // namespace vsum::map
