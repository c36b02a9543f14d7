// The input types besides F32 that have kernels of their own.
#pragma once

#include <cuda_fp16.h>

#include "core/formats.h"
#include "cuda/sources/batch.cuh"

namespace vsum {

static_assert(F32::kDtype == VSUM_F32);

struct BF16 : F32 {
  using Element = uint16_t;
  static constexpr vsum_dtype kDtype = VSUM_BF16;
  static constexpr int kPrecision = 8;
  static constexpr int kPerVector = 8;
  static __device__ __forceinline__ uint32_t greater(uint32_t a, uint32_t b) {
    return greater_halves(a, b);
  }
  static __device__ __forceinline__ uint32_t key(uint4 vector, int i) {
    const uint32_t word = word_of(vector, i / 2);
    return i % 2 ? word & 0xffff0000 : word << 16;
  }
  static __device__ __forceinline__ float unpack(uint4 vector, int i) {
    return __uint_as_float(key(vector, i));
  }
};

// Converting every value to find the range would keep them all in registers, so only its ends are.
struct F16 : BF16 {
  static constexpr vsum_dtype kDtype = VSUM_F16;
  static constexpr int kPrecision = 11;
  static __device__ __forceinline__ float unpack(uint4 vector, int i) {
    return to_float(word_of(vector, i / 2) >> 16 * (i % 2));
  }
  static __device__ __forceinline__ vsum_range range_of_keys(vsum_range range) {
    return {(__float_as_uint(to_float((range.least + 1) >> 17)) << 1) - 1,
            __float_as_uint(to_float(range.most >> 17)) << 1};
  }

 private:
  static __device__ __forceinline__ float to_float(uint32_t bits) {
    return __half2float(__ushort_as_half(static_cast<uint16_t>(bits)));
  }
};

struct F64 {
  using Element = unsigned long long;
  using Word = Element;
  static constexpr vsum_dtype kDtype = VSUM_F64;
  static constexpr int kPrecision = 53;
  static constexpr int kPerVector = 2;
  static __device__ __forceinline__ double unpack(uint4 vector, int i) {
    return __hiloint2double(static_cast<int>(word_of(vector, 2 * i + 1)),
                            static_cast<int>(word_of(vector, 2 * i)));
  }
};

// For elements whose format is known only at run time.
struct AnyFormat {
  static constexpr int kPrecision = 64;
};

// Calls visit(Type{}) for F32, BF16 or F16. Returns false for any other dtype.
template <class Visit>
bool with_narrow_type(vsum_dtype dtype, Visit visit) {
  if (dtype == VSUM_F32) visit(F32{});
  if (dtype == VSUM_BF16) visit(BF16{});
  if (dtype == VSUM_F16) visit(F16{});
  return vsum_is_f32_or_half(dtype);
}

// The same, with F64 too.
template <class Visit>
bool with_type(vsum_dtype dtype, Visit visit) {
  if (dtype == VSUM_F64) visit(F64{});
  return dtype == VSUM_F64 || with_narrow_type(dtype, visit);
}

inline bool has_own_kernels(vsum_dtype dtype) {
  return with_type(dtype, [](auto) {});
}

}  // namespace vsum
