// The kinds of element that the first pass reads. An element becomes a number in three steps: it is
// loaded, then converted if its format is only known at run time, and then unpacked. A load of any
// size lies in the low words of a uint4. Each kind has:
//
//   kPerVector                       the elements in its longest load
//   kDoubles                         whether a converted element takes two registers
//   size(format)                     an element's bytes
//   with_element(format, visit)      calls visit with an unsigned integer of that size
//   with_conversion(format, visit)   calls visit with a function for each load, if it needs one
//   value(converted, i)              unpacks element i
//
// The visitors let a run-time format cost one branch for a slot, and not one for each element.
#pragma once

#include "core/values.h"
#include "cuda/sources/types.cuh"

namespace vsum {

// One of the types that have kernels of their own.
template <class Type>
struct Typed : Type {
  using Element = typename Type::Element;
  using Known = Type;  // for the exact pass
  static constexpr bool kDoubles = sizeof(Element) == sizeof(double);

  static __device__ __forceinline__ int size(const vsum_format &) {
    return sizeof(Element);
  }
  template <class Visit>
  static __device__ __forceinline__ void with_element(const vsum_format &, Visit visit) {
    visit(Element{});
  }
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(const vsum_format &, Visit) {}

  static __device__ __forceinline__ auto value(uint4 load, int i) {
    return Type::unpack(load, i);
  }
};

// Whether a format is this IEEE one.
__device__ __forceinline__ bool is(const vsum_format &format, vsum_dtype ieee) {
  return format.kind == VSUM_KIND_IEEE &&
         format.fraction_bits == vsum_format_of(ieee).fraction_bits;
}

// Any mix of fp32, bf16, fp16 and bool, four at a time, as floats: a loss and its mask, say.
struct AnyFloats : Typed<F32> {
  using Known = AnyFormat;

  static bool takes(vsum_dtype dtype) {
    return vsum_is_f32_or_half(dtype) || dtype == VSUM_BOOL;
  }
  static __device__ __forceinline__ int size(const vsum_format &format) {
    return format.size;
  }
  template <class Visit>
  static __device__ __forceinline__ void with_element(const vsum_format &format, Visit visit) {
    format.size == 4 ? visit(uint32_t{}) : format.size == 2 ? visit(uint16_t{}) : visit(uint8_t{});
  }
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(const vsum_format &format, Visit visit) {
    const auto visit_each = [&](auto unpack) {
      visit([&](uint4 load) {
        const auto bits = [&](int i) { return __float_as_uint(unpack(load, i)); };
        return make_uint4(bits(0), bits(1), bits(2), bits(3));
      });
    };
    if (format.size == 4) return;
    if (is(format, VSUM_BF16))
      return visit_each([](uint4 load, int i) { return BF16::unpack(load, i); });
    if (is(format, VSUM_F16))
      return visit_each([](uint4 load, int i) { return F16::unpack(load, i); });
    visit_each([](uint4 load, int i) { return load.x & 0xffU << 8 * i ? 1.0F : 0.0F; });
  }
};

// Elements of any format, one at a time, in 64 bits.
struct Untyped {
  static constexpr int kPerVector = 1;
  static constexpr bool kDoubles = true;

  static __device__ __forceinline__ int size(const vsum_format &format) {
    return format.size;
  }
  template <class Visit>
  static __device__ __forceinline__ void with_element(const vsum_format &format, Visit visit) {
    format.size == 8 ? visit(F64::Element{}) : AnyFloats::with_element(format, visit);
  }

 protected:
  static __device__ __forceinline__ uint64_t bits_in(uint4 load) {
    return uint64_t{load.y} << 32 | load.x;
  }
  static __device__ __forceinline__ uint4 load_of(uint64_t bits) {
    return make_uint4(static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32), 0, 0);
  }
};

// Any numbers, as doubles. An integer that a double might round becomes NaN.
struct AnyNumbers : Untyped {
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(const vsum_format &format, Visit visit) {
    const auto visit_each = [&](auto widen) {
      visit([&](uint4 load) { return load_of(vsum_bits_of(widen(load))); });
    };
    if (is(format, VSUM_F64)) return;
    if (is(format, VSUM_F32)) return visit_each([](uint4 load) { return F32::unpack(load, 0); });
    if (is(format, VSUM_BF16)) return visit_each([](uint4 load) { return BF16::unpack(load, 0); });
    if (is(format, VSUM_F16)) return visit_each([](uint4 load) { return F16::unpack(load, 0); });
    if (!format.exponent_bits)
      return visit_each([&](uint4 load) { return vsum_widen_integer(bits_in(load), format); });
    visit_each([&](uint4 load) { return widen_fp8(load.x, format); });
  }

  static __device__ __forceinline__ double value(uint4 load, int) {
    return F64::unpack(load, 0);
  }

 private:
  static __device__ __noinline__ double widen_fp8(uint32_t bits, vsum_format format) {
    return vsum_widen(vsum_decode(bits, format));
  }
};

// Integers and bool, for an int64 result.
struct AnyIntegers : Untyped {
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(const vsum_format &format, Visit visit) {
    if (format.size < 8)
      visit([&](uint4 load) { return load_of(vsum_integer_of(load.x, format)); });
  }

  static __device__ __forceinline__ uint64_t value(uint4 load, int) {
    return bits_in(load);
  }
};

}  // namespace vsum
