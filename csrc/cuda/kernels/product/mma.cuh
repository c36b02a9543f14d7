// The tensor cores. PTX gives each of their fp64 steps the precision of an fp64 fma.
#pragma once

namespace vsum::product {

#if __CUDA_ARCH__ >= 800
// A warp adds 8 terms to 16 rows by 8 columns. Lane 4 g + t brings two terms of rows g and g + 8,
// and the same two of column g. It holds those rows' sums for columns 2 t and 2 t + 1.
//
// The instruction for 16 terms needs so many registers that it was 15% slower.
__device__ __forceinline__ void multiply_add(double *upper_sums, double *lower_sums,
                                             const float *upper, const float *lower,
                                             const float *column) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+d"(upper_sums[0]), "+d"(upper_sums[1]), "+d"(lower_sums[0]), "+d"(lower_sums[1])
      : "d"(double{upper[0]}), "d"(double{lower[0]}), "d"(double{upper[1]}), "d"(double{lower[1]}),
        "d"(double{column[0]}), "d"(double{column[1]}));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    double *sums = i % 2 ? lower_sums : upper_sums;
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[0]), "+d"(sums[1])
        : "d"(double{i % 2 ? lower[i / 2] : upper[i / 2]}), "d"(double{column[i / 2]}));
  }
#endif
}

// The same in TF32, which is exact for zeros and ones.
__device__ __forceinline__ void multiply_add(float *upper_sums, float *lower_sums,
                                             const float *upper, const float *lower,
                                             const float *column) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(upper_sums[0]), "+f"(upper_sums[1]), "+f"(lower_sums[0]), "+f"(lower_sums[1])
      : "r"(__float_as_uint(upper[0])), "r"(__float_as_uint(lower[0])),
        "r"(__float_as_uint(upper[1])), "r"(__float_as_uint(lower[1])),
        "r"(__float_as_uint(column[0])), "r"(__float_as_uint(column[1])));
}
#endif

}  // namespace vsum::product
