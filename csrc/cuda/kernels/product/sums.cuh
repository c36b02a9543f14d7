// A thread's outputs of a tile, which lie as the tensor cores have them.
#pragma once

#include "cuda/kernels/product/loader.cuh"
#include "cuda/kernels/product/mma.cuh"

namespace vsum::product {

template <class Shape, class Sum = double>
struct Sums {
  static constexpr int kRows = kWarpLines / 8, kColumns = kWarpLines / 4;
  static constexpr int kCount = kRows * kColumns;
  static_assert(kCount == 32, "a word has a bit for each");

  Sum sums[kRows][kColumns] = {};
  float peaks[kColumns] = {};  // each column's greatest running sums, added up

  // These two give lines of the tile.
  static __device__ __forceinline__ int row(int r, unsigned thread = threadIdx.x) {
    const unsigned first = thread / kWarp % Shape::kWarpsDown * kWarpLines;
    return static_cast<int>(first + thread % kWarp / 4) + 8 * r;
  }

  static __device__ __forceinline__ int column(int c, unsigned thread = threadIdx.x) {
    return first_column() + static_cast<int>(thread % 4 * 2) + c / 2 * 8 + c % 2;
  }

  // The high words of doubles compare as floats do. Those that are NaN as floats, and so are passed
  // over, belong to sums that are not finite.
  __device__ __forceinline__ void note_peaks() {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      float peak = 0;
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const auto high = static_cast<uint32_t>(vsum_bits_of(sums[r][c]) >> 32);
        peak = fmaxf(peak, fabsf(__uint_as_float(high)));
      }
      const double high_part = __hiloint2double(static_cast<int>(__float_as_uint(peak)), 0);
      peaks[c] = vsum_addf_up(peaks[c], __double2float_ru(high_part));
    }
  }

  __device__ __forceinline__ void add_step(const Quad (&quads)[Shape::kLines][kQuadsInStep]) {
#if __CUDA_ARCH__ >= 800
    const unsigned lane = threadIdx.x % kWarp;
    Quad columns[kColumns / 2], rows[kRows];
#pragma unroll
    for (int c = 0; c < kColumns / 2; ++c)
      columns[c] = quads[first_column() + 8 * c + lane / 4][lane % 4];
#pragma unroll
    for (int r = 0; r < kRows; ++r) rows[r] = quads[row(r)][lane % 4];
#pragma unroll
    for (int k = 0; k < kQuad; k += 2) {
#pragma unroll
      for (int r = 0; r < kRows; r += 2) {
#pragma unroll
        for (int c = 0; c < kColumns; c += 2) {
          multiply_add(&sums[r][c], &sums[r + 1][c], rows[r].terms + k, rows[r + 1].terms + k,
                       columns[c / 2].terms + k);
        }
      }
    }
#else
#pragma unroll 1
    for (int k = 0; k < kStepTerms; ++k) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int r = i / kColumns, c = i % kColumns;
        const Sum x = quads[row(r)][k / kQuad].terms[k % kQuad];
        sums[r][c] = fma(x, Sum{quads[column(c)][k / kQuad].terms[k % kQuad]}, sums[r][c]);
      }
    }
#endif
  }

 private:
  static __device__ __forceinline__ int first_column() {
    return Shape::kRows + static_cast<int>(threadIdx.x / kWarp / Shape::kWarpsDown * kWarpLines);
  }
};

}  // namespace vsum::product
