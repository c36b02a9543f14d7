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
    return static_cast<int>(first + thread % kWarp / 4 * kRows) + r;
  }

  static __device__ __forceinline__ int column(int c, unsigned thread = threadIdx.x) {
    return first_column() + static_cast<int>(thread % 4 * kColumns) + c % 2 * 4 + c / 2;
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

  __device__ __forceinline__ void add_step(Step<Shape> &step) {
#if __CUDA_ARCH__ >= 800
    const unsigned lane = threadIdx.x % kWarp;
    float rows[kQuad][kQuad], columns[kQuad][kQuad];  // a square of each, by line and then by term
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const Quad of_columns = step.at(i, first_column() + lane / 4 * kQuad, lane % 4 * kQuad);
      const Quad of_rows = step.at(i, row(0), lane % 4 * kQuad);
#pragma unroll
      for (int j = 0; j < kQuad; ++j) {
        (is_across(0) ? rows[j][i] : rows[i][j]) = of_rows.of[j];
        (is_across(1) ? columns[j][i] : columns[i][j]) = of_columns.of[j];
      }
    }
#pragma unroll
    for (int k = 0; k < kQuad; k += 2) {
#pragma unroll
      for (int r = 0; r < kRows; r += 2) {
#pragma unroll
        for (int c = 0; c < kColumns; c += 2) {
          multiply_add(&sums[r][c], &sums[r + 1][c], rows[r] + k, rows[r + 1] + k,
                       columns[c / 2] + k);
        }
      }
    }
#else
#pragma unroll 1
    for (int k = 0; k < kStepTerms; ++k) {
      const auto element = [&](int side, int line) -> Sum {
        const int i = is_across(side) ? k : line, j = is_across(side) ? line : k;
        return step.at(i % kQuad, line, k).of[j % kQuad];
      };
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int r = i / kColumns, c = i % kColumns;
        sums[r][c] = fma(element(0, row(r)), element(1, column(c)), sums[r][c]);
      }
    }
#endif
  }

 private:
  static __device__ constexpr bool is_across(int side) {
    return Shape::reads(side) == kVectorsOfLines;
  }

  static __device__ __forceinline__ int first_column() {
    return Shape::kRows + static_cast<int>(threadIdx.x / kWarp / Shape::kWarpsDown * kWarpLines);
  }
};

}  // namespace vsum::product
