/* The loops for x86-64 with AVX2, F16C and FMA. */
#include "cpu/loops/loops.h"

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,f16c,fma")))
#define WIDTH 4
#define PANEL_COLUMNS 4
#define X86(name) _mm256_##name
#include "cpu/isa/x86.h"
#include "cpu/loops/multiply.h"
#include "cpu/loops/table.h"

VECTOR doubles load_narrow(const char *at, vsum_dtype dtype) {
  if (dtype == VSUM_F32) return _mm256_cvtps_pd(_mm_loadu_ps((const float *)at));
  const __m128i bits = _mm_loadl_epi64((const __m128i *)at);
  return _mm256_cvtps_pd(dtype == VSUM_BF16 ? (__m128)_mm_unpacklo_epi16(_mm_setzero_si128(), bits)
                                            : _mm_cvtph_ps(bits));
}

VECTOR doubles alternate(doubles a, doubles b, int odd) {
  return _mm256_permute4x64_pd(odd ? _mm256_unpackhi_pd(a, b) : _mm256_unpacklo_pd(a, b),
                               _MM_SHUFFLE(3, 1, 2, 0));
}

VECTOR doubles permuted(doubles a, longs picks) {
  const longs halves_of_picks = 2 * picks | (2 * picks + 1) << 32;
  return (doubles)_mm256_permutevar8x32_ps((__m256)a, (__m256i)halves_of_picks);
}

VECTOR bool store_changes(char *at, const char *elements, int size) {
  if (size == 2) return false;
  const words values = (words)load(elements);
  _mm256_maskstore_epi32((int *)at, (__m256i)(values != (words)load(at)), (__m256i)values);
  return true;
}

VECTOR bool any(longs mask) {
  return _mm256_movemask_pd((doubles)mask);
}

const vsum_loops vsum_avx2_loops = {"avx2", has_avx2, LOOPS};
const vsum_product_loops vsum_avx2_products = {PRODUCT_LOOPS};
#endif
