// The tensor cores. PTX gives each of their fp64 steps the precision of an fp64 fma.
#pragma once

namespace vsum::product {

#if __CUDA_ARCH__ >= 800
// A warp adds 16 terms to 16 rows by 8 columns. Lane 4 g + t brings four terms of rows g and g + 8,
// and the same four of column g. It holds those rows' sums for columns 2 t and 2 t + 1.
__device__ __forceinline__ void multiply_add(double *upper_sums, double *lower_sums,
                                             const double (&upper)[4], const double (&lower)[4],
                                             const double (&column)[4]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, "
      "{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
      : "+d"(upper_sums[0]), "+d"(upper_sums[1]), "+d"(lower_sums[0]), "+d"(lower_sums[1])
      : "d"(upper[0]), "d"(lower[0]), "d"(upper[1]), "d"(lower[1]), "d"(upper[2]), "d"(lower[2]),
        "d"(upper[3]), "d"(lower[3]), "d"(column[0]), "d"(column[1]), "d"(column[2]),
        "d"(column[3]));
#else
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    double *sums = i % 2 ? lower_sums : upper_sums;
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[0]), "+d"(sums[1])
        : "d"(i % 2 ? lower[i / 2] : upper[i / 2]), "d"(column[i / 2]));
  }
#endif
}

// The same in TF32, which is exact for zeros and ones.
__device__ __forceinline__ void multiply_add(float *upper_sums, float *lower_sums,
                                             const float (&upper)[4], const float (&lower)[4],
                                             const float (&column)[4]) {
#pragma unroll
  for (int k = 0; k < 4; k += 2) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(upper_sums[0]), "+f"(upper_sums[1]), "+f"(lower_sums[0]), "+f"(lower_sums[1])
        : "r"(__float_as_uint(upper[k])), "r"(__float_as_uint(lower[k])),
          "r"(__float_as_uint(upper[k + 1])), "r"(__float_as_uint(lower[k + 1])),
          "r"(__float_as_uint(column[k])), "r"(__float_as_uint(column[k + 1])));
  }
}

__device__ __forceinline__ void multiply_add8(double *upper_sums, double *lower_sums, const double *upper, const double *lower, const double *column) {
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+d"(upper_sums[0]), "+d"(upper_sums[1]), "+d"(lower_sums[0]), "+d"(lower_sums[1])
      : "d"(upper[0]), "d"(lower[0]), "d"(upper[1]), "d"(lower[1]), "d"(column[0]), "d"(column[1]));
}
#endif

}  // namespace vsum::product
