// The gradient of sampling narrow images at few points each, as in optical flow's look-ups of
// correlations: one launch, no scratch. A *plane* is one channel of one image.
//
// As in lines.cuh, a block owns the pixels of a few whole planes, or a slice of one plane's, and
// adds their terms to bounds in shared memory. A pixel in doubt reads its plane's samples again.
#pragma once

#include "core/exact_dot.h"
#include "cuda/kernels/scatter/sums.cuh"

namespace vsum::scatter {

// Calls visit(pixel, weight, value) for each tap of a sample. A pixel outside the image is -1.
template <vsum_dtype kDtype, int kAxes, int kMode, class Visit>
__device__ __forceinline__ void each_tap(const vsum_grid_gradient &job, const vsum_images &own,
                                         uint32_t plane, uint32_t sample, Visit visit) {
  constexpr vsum_grid_kind kKind = {kDtype, kAxes, kMode};
  const int64_t channel = vsum_take(&plane, own.channels), *strides = job.gradient_strides;
  const double value = vsum_double_at(
      job.gradient, plane * strides[0] + channel * strides[1] + sample * strides[2], kDtype);
  vsum_spot spots[kAxes];
  vsum_find_spots(&job.grid, kKind, plane, sample, spots);
#pragma unroll 1
  for (int tap = 0; tap < vsum_taps_of(kKind); ++tap)
    visit(vsum_pixel_of_tap(&job.grid, kKind, spots, tap), vsum_weight_of_tap(kKind, spots, tap),
          value);
}

template <vsum_dtype kDtype, int kAxes, int kMode>
__device__ __noinline__ void redo_pixel(const vsum_grid_gradient &job, const vsum_images &own,
                                        int64_t output) {
  const int64_t plane = output / job.grid.pixels, wanted = output - plane * job.grid.pixels;
  vsum_exact_dot sum = {};
#pragma unroll 1
  for (uint32_t sample = 0; sample < own.planes.terms.size; ++sample) {
    each_tap<kDtype, kAxes, kMode>(job, own, static_cast<uint32_t>(plane), sample,
                                   [&](int64_t pixel, double weight, double value) {
                                     if (pixel == wanted) vsum_dot_add(&sum, weight, value);
                                   });
  }
  vsum_round_dot(&sum, {VSUM_ENDING_NONE, kDtype, 0},
                 own.out + output * vsum_format_of(kDtype).size);
}

template <vsum_dtype kDtype, int kAxes, int kMode, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    images_kernel(const __grid_constant__ vsum_grid_gradient job,
                  const __grid_constant__ vsum_images own) {
  using Type = TypeOf<kDtype>;
  using Bounds = AtomicBounds<Type, /*kShared=*/true>;
  constexpr int kPlaces = vsum_places_of_lines(kDtype);
  __shared__ double words[2 * kPlaces];
  const Slice slice(own.planes, static_cast<uint32_t>(job.grid.pixels), blockIdx.x);
  for (unsigned place = threadIdx.x; place < slice.places(); place += kThreads)
    words[place] = words[kPlaces + place] = 0;
  __syncthreads();
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < slice.lines * own.planes.terms.size; i += kThreads) {
    uint32_t plane = i;
    const uint32_t sample = vsum_take(&plane, own.planes.terms);
    each_tap<kDtype, kAxes, kMode>(
        job, own, slice.first_line + plane, sample,
        [&](int64_t pixel, double weight, double value) {
          const unsigned within = static_cast<unsigned>(pixel) - slice.first_target;  // or past it
          if (within < slice.width)
            Bounds{words + plane * slice.width + within, kPlaces}.add(weight * value, 0);
        });
  }
  __syncthreads();
  const int64_t first = slice.first_line * job.grid.pixels + slice.first_target;
  unsigned doubts = 0;
#pragma unroll 4
  for (unsigned place = threadIdx.x; place < slice.places(); place += kThreads) {
    uint64_t bits = 0;
    if (!Bounds{words + place, kPlaces}.joined().certify_quickly(rounding_test<Type>(), &bits))
      doubts |= 1U << place / kThreads;
    reinterpret_cast<typename Type::Element *>(own.out)[first + place] = bits;
  }
#pragma unroll 1
  for (int64_t output = first + threadIdx.x; doubts; doubts >>= 1, output += kThreads) {
    if (doubts & 1) redo_pixel<kDtype, kAxes, kMode>(job, own, output);
  }
}

}  // namespace vsum::scatter
