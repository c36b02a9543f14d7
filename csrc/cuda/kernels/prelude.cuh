// NVRTC has no standard headers. It is given empty ones, and this file comes first in their place.
#pragma once

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

// GCC has these two, which mean nothing in a kernel.
#define __extension__  // NOLINT(bugprone-reserved-identifier)
#define visibility(how)

#define INT64_C(n) n##L
#define UINT32_C(n) n##U
#define UINT64_C(n) n##UL
#define UINT32_MAX 0xffffffffU
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

namespace std {

template <class A, class B>
constexpr bool is_same_v = false;
template <class A>
constexpr bool is_same_v<A, A> = true;

template <class Base, class Derived>
constexpr bool is_base_of_v = __is_base_of(Base, Derived);

template <bool kFirst, class First, class Second>
struct conditional {
  using type = First;
};
template <class First, class Second>
struct conditional<false, First, Second> {
  using type = Second;
};
template <bool kFirst, class First, class Second>
using conditional_t = typename conditional<kFirst, First, Second>::type;

}  // namespace std
#endif
