/* What vector.h asks for that x86-64 spells alike at each width. X86(name) is the intrinsic. */
#pragma once

#include <cpuid.h>
#include <immintrin.h>

#include "cpu/loops/vector.h"

VECTOR doubles lesser(doubles a, doubles b) {
  return X86(min_pd)(a, b);
}

VECTOR doubles greater(doubles a, doubles b) {
  return X86(max_pd)(a, b);
}

VECTOR halves extreme_halves(halves a, halves b, bool greatest) {
  const VECTOR_OF(long long) x = (VECTOR_OF(long long))a, y = (VECTOR_OF(long long))b;
  return (halves)(greatest ? X86(max_epu16)(x, y) : X86(min_epu16)(x, y));
}

VECTOR doubles fused(doubles a, doubles b, doubles c) {
  return X86(fmadd_pd)(a, b, c);
}

VECTOR doubles root(doubles a) {
  return X86(sqrt_pd)(a);
}

static bool has_avx2(void) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
}
