/* Scales gradients on the CPU. They go in turn, as two of them may share memory. */
#include "core/clip.h"

#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"

typedef struct work {
  const vsum_clip *clip;
  const vsum_threads *threads;
  vsum_gradient gradient;
  double factor;
} work;

#ifdef __x86_64__
#include <immintrin.h>

/* vsum_apply_factor, compiled for AVX2. No compiler finds the conversions of fp16 by itself. */
__attribute__((target("avx2,f16c,fma"), flatten)) static void scale_avx2(char *data, int64_t count,
                                                                         vsum_dtype dtype,
                                                                         double factor) {
  for (; dtype == VSUM_F16 && count >= 8; data += sizeof(__m128i), count -= 8) {
    float values[8];
    _mm256_storeu_ps(values, _mm256_cvtph_ps(_mm_loadu_si128((__m128i *)data)));
    for (int i = 0; i < 8; ++i) values[i] = vsum_multiply_to_odd(values[i], (float)factor);
    _mm_storeu_si128((__m128i *)data,
                     _mm256_cvtps_ph(_mm256_loadu_ps(values), _MM_FROUND_TO_NEAREST_INT));
  }
  vsum_apply_factor(data, count, dtype, factor);
}
#endif

static void scale_share(vsum_parts *parts, int32_t part) {
  const work *w = parts->work;
  const vsum_dtype dtype = w->clip->dtype;
  const int64_t begin = vsum_share(w->gradient.count, 64, part, parts->count);
  const int64_t count = vsum_share(w->gradient.count, 64, part + 1, parts->count) - begin;
  char *data = (char *)w->gradient.data + begin * vsum_format_of(dtype).size;
#ifdef __x86_64__
  if (vsum_current_loops() != &vsum_portable_loops) {
    scale_avx2(data, count, dtype, w->factor);
    return;
  }
#endif
  vsum_apply_factor(data, count, dtype, w->factor);
}

static void scale_all(vsum_parts *alone, int32_t unused) {
  (void)unused;
  work *w = alone->work;
  w->factor = vsum_factor_for(w->clip->factor, w->clip->dtype);
  for (int64_t i = 0; i < w->clip->count && w->factor != 1; ++i) {
    w->gradient = w->clip->gradients[i];
    vsum_run_parts(w->threads, vsum_parts_for(w->threads, w->gradient.count), scale_share, w);
  }
}

void vsum_private_cpu_clip(const vsum_clip *clip, const vsum_threads *threads) {
  vsum_run_parts(NULL, 1, scale_all, &(work){.clip = clip, .threads = threads});
}
