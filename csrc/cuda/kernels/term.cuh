// A term is a functor: term(sum, x, y) adds the term of x, or of x and y, to any accumulator that
// offers add(x) for a value and add(x, y) for a product.
#pragma once

#include <math.h>

#include "core/functions.h"
#include "core/values.h"

namespace vsum {

template <class Float>
__device__ __forceinline__ Float magnitude(Float x) {
  return fabs(x);
}

__device__ __forceinline__ vsum_value magnitude(vsum_value x) {
  x.negative = false;
  return x;
}

// An accumulator that has a shorter way overloads this.
template <class Sum, class Number>
__device__ __forceinline__ void add_square(Sum &sum, Number x) {
  sum.add(x, x);
}

template <vsum_term kTerm>
struct TermTraits {
  static constexpr vsum_term kId = kTerm;
  static constexpr int kOperands = vsum_traits_of(kTerm).operands;
  static constexpr int kFactors = vsum_traits_of(kTerm).factors;
};

// By its vsum_term.
template <int kTerm>
struct TermOf;

template <>
struct TermOf<VSUM_TERM_VALUE> : TermTraits<VSUM_TERM_VALUE> {
  template <class Sum, class Number>
  __device__ __forceinline__ void operator()(Sum &sum, Number x, Number) const {
    sum.add(x);
  }
};

template <>
struct TermOf<VSUM_TERM_MAGNITUDE> : TermTraits<VSUM_TERM_MAGNITUDE> {
  template <class Sum, class Number>
  __device__ __forceinline__ void operator()(Sum &sum, Number x, Number) const {
    sum.add(magnitude(x));
  }
};

template <>
struct TermOf<VSUM_TERM_SQUARE> : TermTraits<VSUM_TERM_SQUARE> {
  template <class Sum, class Number>
  __device__ __forceinline__ void operator()(Sum &sum, Number x, Number) const {
    add_square(sum, x);
  }
};

template <>
struct TermOf<VSUM_TERM_PRODUCT> : TermTraits<VSUM_TERM_PRODUCT> {
  template <class Sum, class Number>
  __device__ __forceinline__ void operator()(Sum &sum, Number x, Number y) const {
    sum.add(x, y);
  }
};

// Moments are two sums, which have accumulators of their own.
template <>
struct TermOf<VSUM_TERM_MOMENTS> : TermTraits<VSUM_TERM_MOMENTS> {};

}  // namespace vsum
