// A grid's terms for an image of few channels, where listing each tap would cost most of the time,
// and more memory than the tensors have.
//
// Each sample is listed once, under its *corner*: the first pixel of the image among its taps. A
// pixel then reads the lists of the corners within *reach*, and works each weight out again. A
// linear sample at (x, y) = (2.25, 7.5) has its corner at (2, 7), and pixel (3, 8) reads the lists
// of (3, 8), (2, 8), (3, 7) and (2, 7). Keys, samples and offsets in one member's grid have 31
// bits.
#pragma once

#include "cuda/kernels/scatter/terms.cuh"

namespace vsum::scatter {

// The same grid, of which the compiler knows whether it is reflected.
template <bool kReflects>
__device__ __forceinline__ vsum_grid grid_of(const vsum_grid_taps &taps) {
  vsum_grid grid = taps.grid;
  grid.outside = kReflects                            ? VSUM_OUTSIDE_REFLECTED
                 : grid.outside == VSUM_OUTSIDE_ZEROS ? VSUM_OUTSIDE_ZEROS
                                                      : VSUM_OUTSIDE_BORDER;
  return grid;
}

// A Reader for the grouping. An entry is a sample's number in its member of the batch.
template <vsum_dtype kDtype, int kAxes, int kMode, bool kReflects>
struct Corners : vsum_grid_taps {
  template <int kAtOnce, class Find>
  __device__ __forceinline__ void read(uint64_t tile, uint64_t (&keys)[kAtOnce],
                                       uint64_t (&entries)[kAtOnce], Find) const {
    constexpr vsum_grid_kind kKind = {kDtype, kAxes, kMode};
    const vsum_grid points = grid_of<kReflects>(*this);
    uint32_t members[kAtOnce];
    WeightOf<kDtype> coordinates[kAtOnce][kAxes];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      members[i] = static_cast<uint32_t>(tile * kAtOnce + i) * kThreads + threadIdx.x;
      entries[i] = vsum_take(&members[i], samples);
#pragma unroll
      for (int a = 0; a < kAxes; ++a)
        coordinates[i][a] = members[i] < points.members
                                ? vsum_coordinate(&points, kKind, members[i], entries[i], a)
                                : 0;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      uint32_t key = members[i];
      bool inside = key < points.members;
#pragma unroll
      for (int a = kAxes - 1; a >= 0; --a) {
        const double place = vsum_spot_of(&points, kKind, a, coordinates[i][a]).place;
        const int32_t first = vsum_tap_index(&points, kKind, a, place, 0),
                      last =
                          vsum_tap_index(&points, kKind, a, place, (1 << vsum_tap_bits(kMode)) - 1);
        inside &= last >= 0 && first < points.sizes[a];
        key = key * points.sizes[a] + max(first, 0);
      }
      keys[i] = inside ? key : kNoKey<uint64_t>;
    }
  }

  __device__ __forceinline__ uint64_t tiles(int at_once) const {
    return (grid.members * grid.samples + at_once * kThreads - 1) / (uint64_t{kThreads} * at_once);
  }
};

// A pixel's places are those of its corners' lists, one list after another, from 0.
template <int kAxes, int kMode>
class Reach {
 public:
  using Number = int32_t;

  __device__ __forceinline__ Reach(const vsum_weighted_gather &own, const Grouping &grouping,
                                   uint64_t key)
      : list_(static_cast<const Number *>(grouping.list().data)),
        member_(static_cast<uint32_t>(key)) {
    constexpr int kBits = vsum_tap_bits(kMode);
    const auto *ends = static_cast<const Number *>(grouping.ends().data);
#pragma unroll
    for (int a = 0; a < kAxes; ++a)
      pixel_[a] = static_cast<int32_t>(vsum_take(&member_, own.taps.sizes[a]));
    Number count = 0;
#pragma unroll
    for (int c = 0; c < kCorners; ++c) {
      auto corner = static_cast<uint32_t>(key);
      bool inside = true;
#pragma unroll
      for (int a = 0, stride = 1; a < kAxes; stride *= own.taps.grid.sizes[a++]) {
        const int back = c >> a * kBits & ((1 << kBits) - 1);
        inside &= back <= pixel_[a];
        corner -= back * stride;
      }
      const Number *before =
          corner % kKeysInTile
              ? ends + corner - 1
              : reinterpret_cast<const Number *>(grouping.tile_starts + corner / kKeysInTile);
      const Number begin = inside ? *before : 0, end = inside ? ends[corner] : 0;
      shifts_[c] = begin - count;
      ends_[c] = count += end - begin;
    }
  }

  __device__ __forceinline__ Range group() const {
    return {0, static_cast<uint32_t>(ends_[kCorners - 1])};
  }

  __device__ __forceinline__ Number entry(Number place) const {
    Number shift = shifts_[0];
#pragma unroll
    for (int c = 1; c < kCorners; ++c) shift = place >= ends_[c - 1] ? shifts_[c] : shift;
    return list_[place + shift];
  }

 private:
  static constexpr int kCorners = 1 << kAxes * vsum_tap_bits(kMode);
  const Number *const list_;
  Number ends_[kCorners], shifts_[kCorners];

 protected:
  uint32_t member_;
  int32_t pixel_[kAxes];
};

template <vsum_dtype kDtype, int kElements, int kAxes, int kMode, bool kReflects>
class ReachedTerms : public Reach<kAxes, kMode> {
 public:
  using Type = Narrow<TypeOf<kDtype>, kElements>;
  using Term = int32_t;
  struct Weight {
    WeightOf<kDtype> coordinates[kAxes];
  };

  __device__ __forceinline__ ReachedTerms(const vsum_weighted_gather &own, const Grouping &grouping,
                                          uint64_t key)
      : Reach<kAxes, kMode>(own, grouping, key),
        own_(own),
        first_(this->member_ * own.member_bytes),
        points_(own.taps.grid.data +
                this->member_ * own.taps.grid.member_stride * Outputs<Type>::kSize) {}

  static __device__ __forceinline__ Term fetch(int32_t entry) {
    return entry;
  }

  __device__ __forceinline__ int64_t offset(Term sample) const {
    return first_ + int64_t{sample} * static_cast<int32_t>(own_.slice_bytes);
  }

  __device__ __forceinline__ Weight weight(Term sample) const {
    const vsum_grid &grid = own_.taps.grid;
    Weight point;
#pragma unroll
    for (int a = 0; a < kAxes; ++a)
      point.coordinates[a] = vsum_double_at(points_,
                                            sample * static_cast<int32_t>(grid.sample_stride) +
                                                a * static_cast<int32_t>(grid.axis_stride),
                                            kDtype);
    return point;
  }

  // A sample whose first taps lie outside may miss the pixel. Several cubic taps may hit it.
  template <class Visit>
  __device__ __forceinline__ void each_factor(Weight point, Visit visit) const {
    const vsum_grid grid = grid_of<kReflects>(own_.taps);
    vsum_spot spots[kAxes];
#pragma unroll
    for (int a = 0; a < kAxes; ++a) spots[a] = vsum_spot_of(&grid, kind(), a, point.coordinates[a]);
    const auto away = [&](int a, int k) {
      return this->pixel_[a] - vsum_tap_index(&grid, kind(), a, spots[a].place, k);
    };
    if constexpr (kMode == VSUM_SAMPLE_CUBIC) {
      unsigned columns = 0, rows = 0;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        columns |= unsigned{!away(0, k)} << k;
        rows |= unsigned{!away(1, k)} << 4 * k;
      }
#pragma unroll 1
      for (unsigned taps = columns * rows; taps; taps &= taps - 1)
        visit(vsum_weight_of_tap(kind(), spots, __ffs(static_cast<int>(taps)) - 1));
    } else {
      int tap = 0;
      bool hits = true;
#pragma unroll
      for (int a = 0; a < kAxes; ++a) {
        hits &= away(a, 0) <= 1;
        tap |= away(a, 0) << a;
      }
      if (hits) visit(vsum_weight_of_tap(kind(), spots, tap));
    }
  }

  __device__ __forceinline__ void check() const {}

 private:
  static __device__ __forceinline__ vsum_grid_kind kind() {
    return {kDtype, kAxes, kMode};
  }

  const vsum_weighted_gather &own_;
  const int64_t first_;
  const char *const points_;
};

}  // namespace vsum::scatter
