// The input types besides F32.
#pragma once

#include <type_traits>

#include "core/formats.h"
#include "cuda/kernels/choice.cuh"
#include "cuda/kernels/sources/batch.cuh"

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
    return float_of_fp16(static_cast<uint16_t>(bits));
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

struct Bool {
  using Element = uint8_t;
  static constexpr vsum_dtype kDtype = VSUM_BOOL;
  static __device__ __forceinline__ float unpack(uint4 vector, int i) {
    return vector.x & 0xffU << 8 * i ? 1.0F : 0.0F;
  }
};

// The rare types, and mixes of types, share kernels that read their format at run time.
struct AnyFormat {
  static constexpr vsum_dtype kDtype = 0;
  static constexpr int kPrecision = 64;
};

// By its kDtype.
template <int kDtype>
using TypeOf = Choice<kDtype == VSUM_BOOL ? 5 : kDtype, AnyFormat, F32, F64, BF16, F16, Bool>;
static_assert(TypeOf<VSUM_F64>::kDtype == VSUM_F64 && TypeOf<VSUM_BF16>::kDtype == VSUM_BF16 &&
              TypeOf<VSUM_F16>::kDtype == VSUM_F16);

// A constant, unless the Type is AnyFormat.
template <class Type>
__device__ __forceinline__ vsum_format format_of(const vsum_format &at_run_time) {
  if constexpr (Type::kDtype != 0) {
    return vsum_format_of(Type::kDtype);
  } else {
    return at_run_time;
  }
}

}  // namespace vsum
