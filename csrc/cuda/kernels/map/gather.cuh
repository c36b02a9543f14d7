// A separable map. A thread, or a warp, gathers one pixel of a few planes, with no atomics.
//
// It bounds the sum along the last axis for each of the pixel's rows, and adds those bounds with
// the rows' weights, and so on outwards. An output in doubt is redone at once, by one thread.
#pragma once

#include "core/bounds.h"
#include "cuda/kernels/order.cuh"
#include "cuda/kernels/ptx.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/params/map.h"

namespace vsum::map {

template <int kAxisCount, int kPlaneCount, int kTeamSize, bool kHasDivisors, bool kHasChoices,
          bool kHasSigns, bool kHasVectors>
struct Shape {
  static constexpr int kAxes = kAxisCount, kPlanes = kPlaneCount, kTeam = kTeamSize;
  static constexpr bool kDivides = kHasDivisors, kChosen = kHasChoices;
  static constexpr bool kSigned = kHasSigns;      // a weight may be negative
  static constexpr bool kAdjacent = kHasVectors;  // an item's planes lie side by side, aligned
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

// Returns n % size, and leaves n / size.
__device__ __forceinline__ uint32_t take(uint32_t &n, const vsum_divider &by) {
  const uint32_t quotient = (__umulhi(n, by.magic) + n) >> by.shift, rest = n - quotient * by.size;
  n = quotient;
  return rest;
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
  uint32_t slot, member;  // the slot as its first channel

  template <int kAxes>
  static __device__ __forceinline__ Place of(const vsum_map_items &items, uint32_t number) {
    Place place;
    place.slot = take(number, items.inner_slots);
#pragma unroll
    for (int a = 0; a < kAxes; ++a)
      place.pixel.targets[a] = static_cast<int32_t>(take(number, items.targets[a]));
    place.slot += take(number, items.outer_slots);
    place.slot *= items.slot_step;
    place.member = number;
    return place;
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

// `doubts` has a bit for each of the item's planes.
__device__ __noinline__ inline void redo(const vsum_map_job &job, const vsum_map_items &items,
                                         uint32_t number, unsigned doubts) {
#pragma unroll 1
  for (Place place = Place::of<VSUM_MAP_AXES>(items, number); doubts;
       doubts >>= 1, place.slot += items.plane_step) {
    char *out = job.out + place.out_offset(job, VSUM_MAP_AXES) * vsum_format_of(job.out_dtype).size;
    if (doubts & 1) vsum_map_exactly(&job, place.offset(job.source_strides), place.pixel, out);
  }
}

template <class Type, class Shape>
class Item {
 public:
  using Sum = Choice<Type::kDtype == VSUM_F64, vsum_interval, vsum_bounds>;
  using Sums = Sum[Shape::kPlanes];

  __device__ __forceinline__ Item(const vsum_map_job &job, const vsum_map_items &items,
                                  uint32_t number)
      : job_(job), items_(items), place_(Place::of<Shape::kAxes>(items, number)) {
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a)
      spans_[a] = entry_at(job.bands[a].spans + place_.pixel.targets[a]);
    const int64_t first = place_.offset(job.source_strides);
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p) {  // a plane past the last reads the first again
      const int64_t offset = first + (has_plane(p) ? p * items.source_step : 0);
      planes_[p] = kept(reinterpret_cast<const Element *>(job.source) + offset);
      if (Shape::kChosen) choices_[p] = kept(job.chosen + offset);
    }
  }

  // Adds the terms along this axis and those within it, from `offset` in each plane.
  template <int kAxis>
  __device__ __forceinline__ void gather(Sums &sums, int32_t offset) const {
    const vsum_band &band = job_.bands[kAxis];
    const vsum_tap *taps = band.taps + spans_[kAxis].first;
    const int lane = static_cast<int>(threadIdx.x % Shape::kTeam), bits = items_.row_lane_bits;
    const bool shared = Shape::kTeam > 1 && kAxis < 2;
    const int first = !shared ? 0 : kAxis ? lane >> bits : lane & ((1 << bits) - 1);
    const int step = !shared ? 1 : kAxis ? Shape::kTeam >> bits : 1 << bits;
    const bool is_layered = kAxis == 0 && spans_[0].count <= items_.layers;
    if (is_layered) taps = items_.layered + place_.pixel.targets[0];
    const int pitch = is_layered ? band.targets : 1;
    constexpr int kAtOnce = kAxis || Shape::kChosen ? 1 : Shape::kPlanes > 1 ? 2 : 4;
#pragma unroll kAtOnce
    for (int i = first; i < spans_[kAxis].count; i += step) {
      const vsum_tap tap = entry_at(taps + int64_t{i} * pitch);
      const int32_t at =
          offset + static_cast<int32_t>(tap.source) * static_cast<int32_t>(band.source_stride);
      if constexpr (kAxis == 0 && Shape::kAdjacent) {
        const auto words = *reinterpret_cast<const Planes<Element> *>(planes_[0] + at);
#pragma unroll
        for (int p = 0; p < Shape::kPlanes; ++p)
          add(&sums[p], tap.weight, unpack_one<Type>(words.of[p]));
      } else if constexpr (kAxis == 0) {
#pragma unroll
        for (int p = 0; p < Shape::kPlanes; ++p)
          add(&sums[p], tap.weight, unpack_one<Type>(word_at(p, at)));
      } else if constexpr (Shape::kChosen) {  // whose weights are all 1
        gather<kAxis - 1>(sums, at);
      } else {
        Sums within = {};
        gather<kAxis - 1>(within, at);
#pragma unroll
        for (int p = 0; p < Shape::kPlanes; ++p)
          add(&sums[p], tap.weight, Shape::kSigned && tap.weight < 0, within[p]);
      }
    }
  }

  // In pooling whose windows lie apart, an output is its one term or zero. Returns false otherwise.
  __device__ __forceinline__ bool copy_chosen() const {
    int32_t offset = 0;
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a) {
      if (spans_[a].count != 1) return false;
    }
#pragma unroll
    for (int a = 0; a < Shape::kAxes; ++a)
      offset += static_cast<int32_t>(job_.bands[a].taps[spans_[a].first].source) *
                static_cast<int32_t>(job_.bands[a].source_stride);
    const vsum_test test = vsum_test_for({VSUM_ENDING_NONE, Type::kDtype, 0}, 1);
    auto *out = reinterpret_cast<Element *>(job_.out) + place_.out_offset(job_, Shape::kAxes);
    Element words[Shape::kPlanes];
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p) words[p] = word_at(p, offset);
#pragma unroll
    for (int p = 0; p < Shape::kPlanes; ++p) {
      const Element magnitude = words[p] & static_cast<Element>(~Element{0}) >> 1;
      if (has_plane(p))
        out[p * items_.out_step] = magnitude > static_cast<Element>(test.infinity)
                                       ? static_cast<Element>(test.nan)
                                   : magnitude ? words[p]
                                               : 0;
    }
    return true;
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
      doubts |= unsigned{!certify(sums[p], test, &bits) && has_plane(p)} << p;
      results.of[p] = static_cast<typename OutType::Element>(bits);
      if (!Shape::kAdjacent && has_plane(p)) out[p * items_.out_step] = results.of[p];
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

  __device__ __forceinline__ bool has_plane(int p) const {
    return !p || Shape::kAdjacent || place_.slot < items_.slots_with[p];
  }

  __device__ __forceinline__ Element word_at(int p, int32_t offset) const {
    const Element word = __ldg(planes_[p] + offset);
    const bool counts =
        !Shape::kChosen || __ldg(choices_[p] + offset) == vsum_number_of(&job_, place_.pixel);
    return counts ? word : 0;
  }

  const vsum_map_job &job_;
  const vsum_map_items &items_;
  const Place place_;
  vsum_span spans_[Shape::kAxes];
  const Element *planes_[Shape::kPlanes];
  const int64_t *choices_[Shape::kPlanes] = {};
};

template <class Type, class OutType, class Shape>
__global__ void __launch_bounds__(kThreads, 3)
    gather_kernel(const __grid_constant__ vsum_map_job job,
                  const __grid_constant__ vsum_map_items items) {
  const unsigned number = blockIdx.x * (kThreads / Shape::kTeam) + threadIdx.x / Shape::kTeam;
  wait_for_last_kernel();
  if (number >= items.count) return;
  const Item<Type, Shape> item(job, items, number);
  if constexpr (Shape::kChosen && !Shape::kDivides && Shape::kTeam == 1 &&
                std::is_same_v<Type, OutType>) {
    if (item.copy_chosen()) return;
  }
  typename Item<Type, Shape>::Sums sums = {};
  item.template gather<Shape::kAxes - 1>(sums, 0);
#pragma unroll
  for (int gap = 1; gap < Shape::kTeam; gap *= 2) {
#pragma unroll
    for (auto &sum : sums) join_lane(&sum, gap);
  }
  if (threadIdx.x % Shape::kTeam) return;
  if (const unsigned doubts = item.template finish<OutType>(sums)) redo(job, items, number, doubts);
}

}  // namespace vsum::map
