// How the first pass reads elements. One becomes a number in three steps: it is loaded, converted,
// and then unpacked. A load of any size lies in the low words of a uint4. Each vsum_reading has:
//
//   kPerVector                               the elements in its longest load
//   kDoubles                                 whether a converted element takes two registers
//   with_conversion(Type{}, format, visit)   calls visit with a function for a load, if it needs
//   one value(converted, i)                      unpacks element i
//
// `format` is read only if the Type is AnyFormat. The visitors let that cost one branch for a slot,
// and not one for each element.
#pragma once

#include "core/values.h"
#include "cuda/kernels/order.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/params/groups.h"

namespace vsum {

// Calls visit with an unsigned integer of an element's size.
template <class Type, class Visit>
__device__ __forceinline__ void with_element(Type, const vsum_format &format, Visit visit) {
  if constexpr (std::is_same_v<Type, AnyFormat>) {
    if (format.size == 8) return visit(F64::Element{});
    format.size == 4 ? visit(uint32_t{}) : format.size == 2 ? visit(uint16_t{}) : visit(uint8_t{});
  } else {
    visit(typename Type::Element{});
  }
}

template <class Type>
struct AsTheyAre : Type {
  static constexpr bool kDoubles = std::is_same_v<Type, F64>;

  template <class Visit>
  static __device__ __forceinline__ void with_conversion(Type, const vsum_format &, Visit) {}

  static __device__ __forceinline__ auto value(uint4 load, int i) {
    return Type::unpack(load, i);
  }
};

// Any mix of fp32, bf16, fp16 and bool, four at a time: a loss and its mask, say.
struct AsFloats : AsTheyAre<F32> {
  template <class Type, class Visit>
  static __device__ __forceinline__ void with_conversion(Type, const vsum_format &, Visit visit) {
    visit([](uint4 load) {
      const auto bits = [&](int i) {
        const uint32_t word = __float_as_uint(Type::unpack(load, i));
        // If fp16 is converted only where it is used, the kernel spills and is a tenth slower.
        return std::is_same_v<Type, F16> ? pinned(word) : word;
      };
      return make_uint4(bits(0), bits(1), bits(2), bits(3));
    });
  }
};

// Elements of any format, one at a time, in 64 bits.
struct OneByOne {
  static constexpr int kPerVector = 1;
  static constexpr bool kDoubles = true;

 protected:
  static __device__ __forceinline__ uint64_t bits_in(uint4 load) {
    return uint64_t{load.y} << 32 | load.x;
  }
  static __device__ __forceinline__ uint4 load_of(uint64_t bits) {
    return make_uint4(static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32), 0, 0);
  }
};

// An integer that a double might round becomes NaN.
struct AsDoubles : OneByOne {
  template <class Type, class Visit>
  static __device__ __forceinline__ void with_conversion(Type, const vsum_format &, Visit visit) {
    if constexpr (!std::is_same_v<Type, F64>)
      visit([](uint4 load) { return load_of(vsum_bits_of(Type::unpack(load, 0))); });
  }

  template <class Visit>
  static __device__ __forceinline__ void with_conversion(AnyFormat, const vsum_format &format,
                                                         Visit visit) {
    const auto is = [&](vsum_dtype ieee) {
      return format.kind == VSUM_KIND_IEEE &&
             format.fraction_bits == vsum_format_of(ieee).fraction_bits;
    };
    if (is(VSUM_F64)) return;
    if (is(VSUM_F32)) return with_conversion(F32{}, format, visit);
    if (is(VSUM_BF16)) return with_conversion(BF16{}, format, visit);
    if (is(VSUM_F16)) return with_conversion(F16{}, format, visit);
    if (format.exponent_bits)
      return visit([&](uint4 load) { return load_of(vsum_bits_of(widen_fp8(load.x, format))); });
    visit([&](uint4 load) {
      return load_of(vsum_bits_of(vsum_widen_integer(bits_in(load), format)));
    });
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
struct AsIntegers : OneByOne {
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(AnyFormat, const vsum_format &format,
                                                         Visit visit) {
    if (format.size < 8)
      visit([&](uint4 load) { return load_of(vsum_integer_of(load.x, format)); });
  }

  static __device__ __forceinline__ uint64_t value(uint4 load, int) {
    return bits_in(load);
  }
};

// By its vsum_reading.
template <int kReading, class Type>
using ReadingOf = Choice<kReading, AsTheyAre<Type>, AsFloats, AsDoubles, AsIntegers>;

}  // namespace vsum
