/* The gradient of a sampling's grid, and that of its image where pairs of bounds prove it. */
#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"
#include "cpu/weighted/weighted.h"

#define ALWAYS static inline __attribute__((always_inline))

enum { CHANNELS = VSUM_PAIRED_CHANNELS, SAMPLES_AT_ONCE = 64 };
static_assert(2 * CHANNELS == VSUM_WIDEST, "a pixel's pairs are a row for add_to_pairs");

/* For at most VSUM_SLOPES_AT_ONCE samples. The last one repeats, to fill the vectors. */
ALWAYS void write_gradients(const vsum_grid_gradient *job, vsum_samples some, vsum_grid_kind kind) {
  const vsum_test test = vsum_test_for((vsum_result){VSUM_ENDING_NONE, kind.dtype, 0}, 1);
  const int size = test.format.size;
  vsum_slopes all;
  const int64_t member = some.member * size;
  all.image = job->channels ? job->image + member * job->image_strides[0] : NULL;
  all.gradient = job->channels ? job->gradient + member * job->gradient_strides[0] : NULL;
  all.channels = job->channels;
  all.image_pitch = job->image_strides[1] * size;
  all.gradient_pitch = job->gradient_strides[1] * size;
  all.kind = kind;
  const int64_t padded = (some.count + VSUM_WIDEST - 1) / VSUM_WIDEST * VSUM_WIDEST;
  for (int a = 0; a < kind.axes; ++a) {
    for (int64_t i = 0; i < padded; ++i) {
      const int64_t sample = some.first + (i < some.count ? i : some.count - 1);
      const vsum_spot spot = vsum_spot_of(
          &job->grid, kind, a, vsum_coordinate(&job->grid, kind, some.member, sample, a));
      all.samples[i] = sample * job->gradient_strides[2] * size;
      all.results[a][i] = spot.slope;
      for (int k = 0; k < 1 << vsum_tap_bits(kind.mode); ++k) {
        vsum_axis_tap *tap = &all.taps[a][k];
        const int32_t index = vsum_tap_index(&job->grid, kind, a, spot.place, k);
        tap->within[i] = -(int64_t)((uint32_t)index < (uint32_t)job->grid.sizes[a]);
        tap->offsets[i] = (index & tap->within[i]) * job->image_strides[2 + a] * size;
        tap->weights[i] = vsum_tap_weight(kind, spot.place, k);
        tap->slopes[i] = vsum_tap_slope(kind, spot.place, k);
      }
    }
  }
  vsum_current_loops()->add_slopes(&all, padded);
  char *out = job->out + (some.member * job->grid.samples + some.first) * kind.axes * size;
  for (int64_t i = 0; i < some.count; ++i) {
    for (int a = 0; a < kind.axes; ++a, out += size) {
      const double sum = all.results[a][i];
      vsum_store_bits(isnan(sum)  ? test.nan
                      : size == 8 ? vsum_bits_of(sum)
                                  : vsum_narrow(sum, test.format),
                      out, size);
    }
  }
}

ALWAYS void visit_as(const vsum_grid_gradient *job, vsum_samples some, vsum_grid_kind kind) {
  const vsum_grid_gradient own = *job;
  const int64_t end = some.first + some.count;
  if (!some.taps) write_gradients(&own, some, kind);
  for (int64_t sample = some.first; sample < end && some.taps; ++sample) {
    vsum_spot spots[VSUM_GRID_AXES] = {{0, 0}};
    vsum_find_spots(&own.grid, kind, some.member, sample, spots);
#pragma GCC unroll 16
    for (int tap = 0; tap < vsum_taps_of(kind); ++tap) {
      *some.taps++ = (vsum_tap){vsum_weight_of_tap(kind, spots, tap),
                                vsum_pixel_of_tap(&own.grid, kind, spots, tap)};
    }
  }
}

static void visit_plainly(const vsum_weighted_job *job, vsum_samples some) {
  const vsum_grid_kind kind = job->kind;
  visit_as(&job->sampling, some, (vsum_grid_kind){kind.dtype, kind.axes == 2 ? 2 : 3, kind.mode});
}

/* The usual samplings get loops of their own. On x86-64, floor and fma would otherwise be calls. */
#ifdef __x86_64__
__attribute__((target("avx2,fma")))
#endif
static
    __attribute__((flatten)) void visit_quickly(const vsum_weighted_job *job, vsum_samples some) {
  const vsum_grid_kind kind = job->kind;
  if (kind.dtype != VSUM_F32 || kind.mode == VSUM_SAMPLE_NEAREST) {
    visit_plainly(job, some);
  } else if (kind.mode == VSUM_SAMPLE_CUBIC) {
    visit_as(&job->sampling, some, (vsum_grid_kind){VSUM_F32, 2, VSUM_SAMPLE_CUBIC});
  } else if (kind.axes == 2 && job->sampling.grid.outside != VSUM_OUTSIDE_REFLECTED) {
    vsum_grid_gradient flow = job->sampling;
    flow.grid.outside = flow.grid.outside ? VSUM_OUTSIDE_BORDER : VSUM_OUTSIDE_ZEROS;
    visit_as(&flow, some, (vsum_grid_kind){VSUM_F32, 2, VSUM_SAMPLE_LINEAR});
  } else if (kind.axes == 2) {
    visit_as(&job->sampling, some, (vsum_grid_kind){VSUM_F32, 2, VSUM_SAMPLE_LINEAR});
  } else {
    visit_as(&job->sampling, some, (vsum_grid_kind){VSUM_F32, 3, VSUM_SAMPLE_LINEAR});
  }
}

void vsum_visit_samples(const vsum_weighted_job *job, vsum_samples some) {
#ifdef __x86_64__
  if (vsum_current_loops() == &vsum_portable_loops) {
    visit_plainly(job, some);
    return;
  }
#endif
  visit_quickly(job, some);
}

/* The pixels have a row before them, for the taps outside, and one after, to fill a vector. */
size_t vsum_paired_size(const vsum_weighted_job *job) {
  return (size_t)(job->scatter.targets + 2) * CHANNELS * sizeof(vsum_pair);
}

bool vsum_add_samples_in_pairs(const vsum_weighted_job *job, int64_t member, int64_t first_channel,
                               char *memory) {
  const vsum_loops *loops = vsum_current_loops();
  const vsum_grid_gradient *own = &job->sampling;
  const vsum_dtype dtype = job->kind.dtype;
  const int64_t *strides = own->gradient_strides, pixels = own->grid.pixels;
  const int64_t channels = vsum_clamp(own->channels - first_channel, 1, CHANNELS);
  vsum_pair *pairs = (vsum_pair *)memory + CHANNELS;
  memset(memory, 0, vsum_paired_size(job));
  _Alignas(64) vsum_pair rows[SAMPLES_AT_ONCE][CHANNELS] = {{{0}}};
  vsum_tap taps[SAMPLES_AT_ONCE * VSUM_MOST_TAPS];
  for (int64_t first = 0; first < own->grid.samples; first += SAMPLES_AT_ONCE) {
    const int64_t count = vsum_clamp(own->grid.samples - first, 0, SAMPLES_AT_ONCE);
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t at =
          member * strides[0] + (first_channel + c) * strides[1] + first * strides[2];
      for (int64_t i = 0; i < count; ++i)
        rows[i][c] = vsum_pair_of(vsum_double_at(own->gradient, at + i * strides[2], dtype));
    }
    vsum_visit_samples(job, (vsum_samples){member, first, count, taps});
    vsum_round_up(true);
    loops->add_to_pairs((const double *)rows, count, taps, vsum_taps_of(job->kind),
                        (double *)pairs);
    vsum_round_up(false);
  }
  if (!loops->round_pairs(pairs, pixels * CHANNELS, dtype)) return false;
  const int64_t size = vsum_format_of(dtype).size;
  for (int64_t c = 0; c < channels; ++c) {
    char *out = job->scatter.out + (member * own->channels + first_channel + c) * pixels * size;
    const char *results = (const char *)pairs + c * size;
    for (int64_t i = 0; i < pixels && size == 2; ++i)
      memcpy(out + i * 2, results + i * CHANNELS * 2, 2);
    for (int64_t i = 0; i < pixels && size == 4; ++i)
      memcpy(out + i * 4, results + i * CHANNELS * 4, 4);
  }
  return true;
}

static void write_share(vsum_parts *parts, int32_t part) {
  const vsum_weighted_job *job = parts->work;
  const int64_t each = job->sampling.grid.samples, count = job->sampling.grid.members * each;
  const int64_t end = vsum_share(count, 1, part + 1, parts->count);
  for (int64_t i = vsum_share(count, 1, part, parts->count); i < end;) {
    const int64_t left = vsum_clamp(end - i, 1, each - i % each);
    const vsum_samples some = {i / each, i % each, vsum_clamp(left, 1, VSUM_SLOPES_AT_ONCE), NULL};
    vsum_visit_samples(job, some);
    i += some.count;
  }
}

void vsum_grid_gradient_on_cpu(const vsum_weighted_job *job, const vsum_threads *threads) {
  enum { TERMS_PER_SAMPLE = 16 }; /* in the time that each takes, besides its channels */
  const vsum_grid_gradient *own = &job->sampling;
  const int64_t terms = own->grid.members * own->grid.samples * (own->channels + TERMS_PER_SAMPLE);
  vsum_run_parts(threads, vsum_parts_for(threads, terms), write_share, (void *)job);
}
