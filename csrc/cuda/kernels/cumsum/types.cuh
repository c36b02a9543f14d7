// What both kernels do with one element, and with one running sum.
//
// A running sum is bounded: in an interval, or for 8-byte types in wider bounds. While those meet,
// they are the exact sum too, and only otherwise are digits kept beside them.
#pragma once

#include "core/digits.h"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/params/cumsum.h"

namespace vsum::cumsum {

template <int kBytes>
using Bits = Choice<(kBytes > 1) + (kBytes > 2) + (kBytes > 4) + (kBytes > 8), uint8_t, uint16_t,
                    uint32_t, unsigned long long, uint4>;

using Wrapping = uint64_t;

// Each step has a form for every kind of sum.
__device__ __forceinline__ void add(vsum_interval *sum, double x) {
  vsum_interval_add(sum, x, x);
}

__device__ __forceinline__ void add(vsum_bounds *sum, double x) {
  vsum_bounds_add(sum, x);
}

__device__ __forceinline__ void add(Wrapping *sum, Wrapping x) {
  *sum += x;
}

__device__ __forceinline__ void add(vsum_interval *sum, vsum_interval other) {
  vsum_interval_add(sum, other.low, other.high);
}

__device__ __forceinline__ void add(vsum_bounds *sum, vsum_bounds other) {
  vsum_bounds_join(sum, other);
}

// An interval is not finite only if an element was not, but bounds may have overflowed.
__device__ __forceinline__ bool is_exact(vsum_interval sum) {
  return !(sum.low < sum.high);
}

__device__ __forceinline__ bool is_exact(vsum_bounds sum) {
  return sum.high - sum.low == 0;
}

__device__ __forceinline__ bool is_exact(Wrapping) {
  return true;
}

template <class Sum>
__device__ __forceinline__ bool is_finite(Sum sum) {
  if constexpr (std::is_same_v<Sum, Wrapping>) {
    return true;
  } else {
    return vsum_is_finite_double(sum.high);
  }
}

// The next two are for sums that are exact.
__device__ __forceinline__ void add(vsum_digits *digits, vsum_interval sum) {
  vsum_digits_add_double(digits, sum.high);
}

__device__ __forceinline__ void add(vsum_digits *digits, vsum_bounds sum) {
  vsum_digits_add_double(digits, sum.center);
  vsum_digits_add_double(digits, sum.high);
}

template <int kInType, int kOutType>
struct Types {
  static constexpr vsum_dtype kTotal = vsum_total_of(kInType);
  static constexpr int kWords = vsum_cumsum_words(kInType, kOutType);
  static constexpr bool kWraps = kOutType == VSUM_I64;
  static constexpr int kLimbs = kWraps ? kWords : kWords - VSUM_FLAGS;

  using In = Bits<vsum_format_of(kInType).size>;
  using Out = Bits<vsum_format_of(kOutType).size>;
  using Word = Bits<vsum_cumsum_word_size(kInType, kOutType)>;  // holds either, extended with zeros
  static constexpr bool kIsNarrow = sizeof(Word) == 4;
  using Sum = Choice<kWraps ? 2 : !kIsNarrow, vsum_interval, vsum_bounds, Wrapping>;

  static __device__ __forceinline__ vsum_value value(Word word) {
    return vsum_decode(static_cast<In>(word), vsum_format_of(kInType));
  }

  template <bool kIsFinite = false>
  static __device__ __forceinline__ void add_exactly(vsum_digits *digits, Word word) {
    if constexpr (kInType <= VSUM_F16 && kInType != VSUM_F64) {
      const float x = unpack_one<TypeOf<kInType>>(static_cast<uint32_t>(word));
      if (kIsFinite || fabsf(x) < INFINITY) return vsum_digits_add_float(digits, x);
      vsum_digits_mark(digits, kLimbs + vsum_joint_flag(isnan(x), x > 0, x < 0), true);
    } else {
      vsum_digits_add(digits, value(word));
    }
  }

  // An integer that a double might round becomes NaN, which leaves bounds in doubt.
  static __device__ __forceinline__ auto term(Word word) {
    if constexpr (kWraps) {
      return vsum_integer_of(word, vsum_format_of(kInType));
    } else if constexpr (kInType <= VSUM_F16) {
      using Type = TypeOf<kInType>;
      return static_cast<double>(unpack_one<Type>(static_cast<typename Type::Word>(word)));
    } else if constexpr (kInType >= VSUM_BOOL) {
      return vsum_widen_integer(word, vsum_format_of(kInType));
    } else {
      return vsum_widen(value(word));
    }
  }

  // Sets the output, and returns bits that are not all zero if it is in doubt.
  template <bool kIsFinite>
  static __device__ __forceinline__ unsigned write(Sum sum, Word *out) {
    const vsum_test test = vsum_test_for({VSUM_ENDING_NONE, kOutType, 0}, 1);
    if constexpr (kWraps) {
      *out = sum;
      return 0;
    } else if constexpr (kIsNarrow) {
      // As vsum_certify_interval_quickly, which tests each output for what a run can have just
      // once.
      const uint32_t low = vsum_narrow(sum.low + 0.0, test.format),
                     high = vsum_narrow(sum.high, test.format);
      const bool nan = !kIsFinite && isnan(sum.high);
      *out = nan ? static_cast<Word>(test.nan) : high;
      return nan ? 0 : low ^ high;
    } else {
      uint64_t bits = 0;
      const bool certain =
          vsum_certify_bounds_quickly(sum, test, &bits) || vsum_certify_bounds(sum, test, &bits);
      *out = bits;
      return !certain;
    }
  }

  // Only narrow types may be known to be finite.
  template <bool kIsFinite = false>
  static __device__ __forceinline__ Word round(const vsum_digits &digits) {
    if (kIsFinite) return vsum_narrow(vsum_digits_to_odd(&digits), vsum_format_of(kOutType));
    return static_cast<Word>(vsum_digits_round(&digits, kOutType));
  }

  // The calling thread's digits. Shared memory has no room for those of fp64.
  template <int kBlock>
  class Digits {
   public:
    __device__ __forceinline__ vsum_digits mine() {
      if constexpr (kIsShared) {
        __shared__ int32_t words[kLimbs][kBlock];
        return vsum_digits_at(&words[0][0] + threadIdx.x, kBlock, kTotal);
      } else {
        return vsum_digits_at(own_, 1, kTotal);
      }
    }

   private:
    static constexpr bool kIsShared = kInType != VSUM_F64;
    int32_t own_[kIsShared ? 1 : kLimbs];
  };

  // Word i of a total that equals an exact sum. It is below 2^33 in magnitude.
  static __device__ __forceinline__ int64_t word_of(Sum sum, int i) {
    if constexpr (kWraps) {
      return static_cast<uint32_t>(sum >> VSUM_LIMB_BITS * i);
    } else if constexpr (kIsNarrow) {
      return word_of_double(sum.high, i);
    } else {
      return word_of_double(sum.center, i) + word_of_double(sum.high, i);
    }
  }

  // Adds word i of a readable total, and the carry from the word below it. All of a total's words,
  // in any order, give tight bounds. The top limb is too small to carry.
  static __device__ __forceinline__ void add_word(Sum *sum, int i, int64_t word, int64_t below) {
    if constexpr (kWraps) {
      *sum += static_cast<Sum>(word) << VSUM_LIMB_BITS * i;
    } else if (i >= kLimbs) {
      if (word) add(sum, vsum_worth_of_flag(i - kLimbs));
    } else if (const int64_t digit = vsum_digit(word, below)) {
      add(sum, vsum_worth_of_digit(digit, vsum_format_of(kTotal).first + i));
    }
  }

  // Of the readable total whose word i is word(i).
  template <class Words>
  static __device__ __forceinline__ Sum sum_of(Words word) {
    Sum sum = {};
    int64_t below = 0;
#pragma unroll(kWords < kWarp ? kWords : 1)
    for (int i = 0; i < kWords; ++i) {
      const int64_t each = word(i);
      add_word(&sum, i, each, below);
      below = each;
    }
    return sum;
  }

 private:
  static __device__ __forceinline__ int64_t word_of_double(double x, int i) {
    const vsum_value value = vsum_decode(vsum_bits_of(x), vsum_format_of(VSUM_F64));
    const int flag = vsum_value_flag(value);
    if (flag != VSUM_NO_FLAG || i >= kLimbs) return i >= kLimbs && i == kLimbs + flag;
    const int shift = value.exponent - vsum_limb_exponent(vsum_format_of(kTotal).first + i);
    if (shift <= -64 || shift >= VSUM_LIMB_BITS) return 0;
    const int64_t part = vsum_limb_part(static_cast<int64_t>(value.magnitude), shift);
    return value.negative ? -part : part;
  }
};

}  // namespace vsum::cumsum
