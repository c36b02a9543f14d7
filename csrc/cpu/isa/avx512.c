/* The loops for x86-64 with AVX-512, since many cores on fast memory outrun AVX2's. */
#include "cpu/loops/loops.h"

#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,f16c,fma")))
#define WIDTH 8
#define PANEL_COLUMNS 8
#define X86(name) _mm512_##name
#include "cpu/isa/x86.h"
#include "cpu/loops/multiply.h"
#include "cpu/loops/table.h"

VECTOR doubles load_narrow(const char *at, vsum_dtype dtype) {
  if (dtype == VSUM_F32) return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)at));
  const __m128i bits = _mm_loadu_si128((const __m128i *)at);
  if (dtype == VSUM_F16) return _mm512_cvtps_pd(_mm256_cvtph_ps(bits));
  /* One shuffle moves bytes 2 i and 2 i + 1 to the top of float i, and clears the rest. */
  const VECTOR_OF(int32_t) floats = {0, 1, 2, 3, 4, 5, 6, 7};
  const __m256i picks = (__m256i)(floats * 0x02020000 + 0x0100ffff);
  return _mm512_cvtps_pd((__m256)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bits), picks));
}

VECTOR doubles alternate(doubles a, doubles b, int odd) {
  return _mm512_permutex2var_pd(a, (__m512i)(2 * lane_numbers() + odd), b);
}

VECTOR doubles permuted(doubles a, longs picks) {
  return _mm512_permutexvar_pd((__m512i)picks, a);
}

VECTOR bool store_changes(char *at, const char *elements, int size) {
  const __m512i values = (__m512i)load(elements), old = (__m512i)load(at);
  if (size == 2) _mm512_mask_storeu_epi16(at, _mm512_cmpneq_epi16_mask(values, old), values);
  if (size == 4) _mm512_mask_storeu_epi32(at, _mm512_cmpneq_epi32_mask(values, old), values);
  return true;
}

VECTOR bool any(longs mask) {
  return _mm512_movepi64_mask((__m512i)mask);
}

static bool has_avx512(void) {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") && has_avx2();
}

const vsum_loops vsum_avx512_loops = {"avx512", has_avx512, LOOPS};
const vsum_product_loops vsum_avx512_products = {PRODUCT_LOOPS};
#endif
