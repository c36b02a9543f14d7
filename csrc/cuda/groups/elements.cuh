// The kinds of element that the first pass reads. An element becomes a number in three steps: it is
// loaded, then converted if its format is only known at run time, and then unpacked. Each kind has:
//
//   Word                             a register that holds one element
//   kPerVector                       the elements in 16 bytes, or 1 if it is read one by one
//   size(format)                     an element's bytes
//   with_element(format, visit)      calls visit with an unsigned integer of that size, to load as
//   with_conversion(format, visit)   calls visit with a function to apply to each load, if it needs
//   one value(converted, i)              unpacks element i of a converted load
//
// The visitors let a run-time format cost one branch for a batch of loads, not one for each
// element.
#pragma once

#include "core/values.h"
#include "cuda/sources/types.cuh"

namespace vsum {

template <class Type>
struct Typed {
  using Word = typename Type::Word;
  using Element = typename Type::Element;
  static constexpr int kPerVector = Type::kPerVector;

  static __device__ __forceinline__ int size(const vsum_format &) {
    return sizeof(Element);
  }
  template <class Visit>
  static __device__ __forceinline__ void with_element(const vsum_format &, Visit visit) {
    visit(Element{});
  }
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(const vsum_format &, Visit) {}

  static __device__ __forceinline__ double value(Word word, int) {
    return unpack_one<Type>(word);
  }
  static __device__ __forceinline__ double value(uint2 half, int i) {
    return Type::unpack(make_uint4(half.x, half.y, 0, 0), i);
  }
  static __device__ __forceinline__ double value(uint4 vector, int i) {
    return Type::unpack(vector, i);
  }
};

// Elements whose format is a parameter.
struct Untyped {
  using Word = uint64_t;
  static constexpr int kPerVector = 1;

  static __device__ __forceinline__ int size(const vsum_format &format) {
    return format.size;
  }
  template <class Visit>
  static __device__ __forceinline__ void with_element(const vsum_format &format, Visit visit) {
    if (format.size == 4) return visit(uint32_t{});
    if (format.size == 8) return visit(F64::Element{});
    format.size == 2 ? visit(uint16_t{}) : visit(uint8_t{});
  }
};

// Any numbers, as doubles.
struct AnyNumbers : Untyped {
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(const vsum_format &format, Visit visit) {
    const auto visit_as = [&](auto type) {
      visit([](Word word) {
        return vsum_bits_of(unpack_one<decltype(type)>(static_cast<uint32_t>(word)));
      });
    };
    if (is(format, VSUM_F64)) return;
    if (is(format, VSUM_F32)) return visit_as(F32{});
    if (is(format, VSUM_BF16)) return visit_as(BF16{});
    if (is(format, VSUM_F16)) return visit_as(F16{});
    if (format.kind == VSUM_KIND_BOOL)
      return visit([](Word word) { return vsum_bits_of(word ? 1 : 0); });
    visit([&](Word word) { return widen(word, format); });
  }

  static __device__ __forceinline__ double value(Word word, int) {
    return vsum_double_of(word);
  }

 private:
  static __device__ __forceinline__ bool is(const vsum_format &format, vsum_dtype ieee) {
    return format.kind == VSUM_KIND_IEEE &&
           format.fraction_bits == vsum_format_of(ieee).fraction_bits;
  }

  static __device__ __noinline__ Word widen(Word word, vsum_format format) {
    return vsum_bits_of(vsum_widen(vsum_decode(word, format)));
  }
};

// Integers and bool, for an int64 result.
struct AnyIntegers : Untyped {
  template <class Visit>
  static __device__ __forceinline__ void with_conversion(const vsum_format &format, Visit visit) {
    if (format.size < 8) visit([&](Word word) { return vsum_integer_of(word, format); });
  }

  static __device__ __forceinline__ uint64_t value(Word word, int) {
    return word;
  }
};

}  // namespace vsum
