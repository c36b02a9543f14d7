#include "core/map.h"

#include <fenv.h>

enum { MOST_PLACES = (1 << 30) - 1 };

static bool resizes(vsum_map_kind kind) {
  return kind >= VSUM_MAP_NEAREST && kind <= VSUM_MAP_CUBIC_ANTIALIASED;
}

static bool has_windows(vsum_map_kind kind) {
  return kind == VSUM_MAP_WINDOWS || kind == VSUM_MAP_ADAPTIVE_WINDOWS;
}

static bool is_valid(const vsum_band *band) {
  const vsum_map_axis axis = band->axis;
  const int64_t after = (int64_t)band->sources - band->targets - axis.padding;
  if (axis.counts < 0 || axis.counts > (has_windows(axis.kind) ? VSUM_COUNT_PADDING_TOO : 0))
    return false;
  if (resizes(axis.kind))
    return axis.factor == 0 || (axis.factor >= 0x1p-30 && axis.factor <= 0x1p30);
  switch (axis.kind) {
    case VSUM_MAP_WINDOWS:
      return axis.window > 0 && axis.stride > 0 && axis.padding >= 0;
    case VSUM_MAP_REFLECTED:
      return axis.padding < band->targets && after < band->targets;
    case VSUM_MAP_ADAPTIVE_WINDOWS:
      return !axis.padding;
    default:
      return axis.kind == VSUM_MAP_REPLICATED;
  }
}

static double scale_of(const vsum_band *band) {
  const bool aligned = band->axis.align_corners && band->axis.kind >= VSUM_MAP_LINEAR;
  if (!aligned && band->axis.factor != 0)
    return vsum_step_of(band->in_doubles, 1 / band->axis.factor);
  if (band->sources <= aligned) return 0;
  return vsum_step_of(band->in_doubles,
                      vsum_step_of(band->in_doubles, band->targets - aligned) /
                          vsum_step_of(band->in_doubles, band->sources - aligned));
}

static int64_t width_of(const vsum_band *band) {
  switch (band->axis.kind) {
    case VSUM_MAP_LINEAR:
      return 2;
    case VSUM_MAP_CUBIC:
      return 4;
    case VSUM_MAP_LINEAR_ANTIALIASED:
    case VSUM_MAP_CUBIC_ANTIALIASED: /* each end is off by a part in 2^24 of its place at most */
      return vsum_clamp((int64_t)(2 * vsum_support(band) + band->targets * 0x1p-21) + 2, 1,
                        band->targets);
    case VSUM_MAP_WINDOWS:
      return vsum_clamp(band->axis.window, 1, band->targets);
    case VSUM_MAP_ADAPTIVE_WINDOWS:
      return band->sources ? band->targets / band->sources + 2 : 1;
    default:
      return 1;
  }
}

static double greatest_divisor(const vsum_band *band) {
  const int64_t count = band->axis.kind == VSUM_MAP_WINDOWS ? band->axis.window : band->width;
  return band->axis.counts ? fmax((double)count, band->most_divisor) : 1;
}

static int64_t stride_of(const int64_t *sizes, const int64_t *strides, int64_t ndim, int64_t d) {
  if (sizes[d] == 1) return 0;
  if (strides) return strides[d];
  int64_t stride = 1;
  while (++d < ndim) stride *= sizes[d];
  return stride;
}

static bool continues(const int64_t strides[2], int64_t channels) {
  return channels == 1 || strides[1] == strides[0] * channels;
}

/* The batch joins the channels if it carries on from them. */
static void set_planes(const vsum_map *map, bool has_terms, vsum_map_job *job) {
  const vsum_tensor *source = &map->source;
  for (int i = 0; i < 2; ++i) {
    job->planes[i] = source->sizes[1 - i];
    job->source_strides[i] =
        has_terms ? stride_of(source->sizes, source->strides, source->ndim, 1 - i) : 0;
    job->out_strides[i] = stride_of(map->out_sizes, map->out_strides, source->ndim, 1 - i);
  }
  if (!continues(job->source_strides, job->planes[0]) ||
      !continues(job->out_strides, job->planes[0]))
    return;
  if (job->planes[0] == 1) {
    job->source_strides[0] = job->source_strides[1];
    job->out_strides[0] = job->out_strides[1];
  }
  job->planes[0] *= job->planes[1];
  job->planes[1] = 1;
}

static __attribute__((noinline)) vsum_status make_job(const vsum_map *map, vsum_map_job *job) {
  static const int32_t most_divisors[] = {INT32_MAX, 1 << 26, 1 << 17};
  const vsum_tensor *source = &map->source;
  *job = (vsum_map_job){.dtype = source->dtype,
                        .out_dtype = map->out_dtype,
                        .axes = (int)source->ndim - 2,
                        .divisor = map->divisor,
                        .source = source->data,
                        .chosen = map->chosen,
                        .out = map->out};
  bool has_terms = true;
  for (int64_t d = 0; d < source->ndim; ++d) {
    if (!map->out_sizes[d]) return VSUM_OK;
    has_terms &= source->sizes[d] > 0;
  }
  double divisor = (double)map->divisor;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    vsum_band *band = &job->bands[a];
    *band =
        (vsum_band){.axis = {.kind = VSUM_MAP_REPLICATED}, .sources = 1, .targets = 1, .width = 1};
    if (a >= job->axes) continue;
    const int64_t d = source->ndim - 1 - a;
    if (source->sizes[d] > MOST_PLACES || map->out_sizes[d] > MOST_PLACES)
      return VSUM_ERROR_TOO_LARGE;
    band->axis = map->axes[d - 2]; /* NOLINT(clang-analyzer-security.ArrayBound): ndim is checked */
    band->sources = (int32_t)source->sizes[d];
    band->targets = (int32_t)map->out_sizes[d];
    if (!is_valid(band) || (map->chosen && (!has_windows(band->axis.kind) || band->axis.counts)))
      return VSUM_ERROR_MAP;
    band->most_divisor = most_divisors[job->axes - 1];
    band->in_doubles = job->dtype == VSUM_F64 && band->axis.kind > VSUM_MAP_NEAREST_EXACT;
    band->scale = resizes(band->axis.kind) ? scale_of(band) : 0;
    band->width = (int32_t)width_of(band);
    band->source_stride =
        has_terms ? stride_of(source->sizes, source->strides, source->ndim, d) : 0;
    band->out_stride = stride_of(map->out_sizes, map->out_strides, source->ndim, d);
    divisor *= greatest_divisor(band);
  }
  if (divisor >= 0x1p53) return VSUM_ERROR_TOO_LARGE; /* an engine divides by it as a double */
  set_planes(map, has_terms, job);
  return VSUM_OK;
}

/* Weights must not depend on the caller's floating-point mode, nor raise its flags. Returns that
 * mode, which the caller restores after a call that is not inlined. */
static fenv_t enter_default_mode(void) {
  fenv_t mode;
  fegetenv(&mode);
  fesetenv(FE_DFL_ENV);
  return mode;
}

vsum_status vsum_make_map_job(const vsum_map *map, vsum_map_job *job) {
  const fenv_t mode = enter_default_mode();
  const vsum_status status = make_job(map, job);
  fesetenv(&mode);
  return status;
}

static __attribute__((noinline)) int64_t count_taps_before(const vsum_band *band, int64_t target) {
  int64_t source = vsum_first_source_of(band, target, vsum_even_guess(band, target)),
          taps = source * band->width;
  for (; source < band->sources; ++source) {
    const int64_t before = vsum_count_before(band, vsum_footprint_of(band, source), target);
    if (!before) break;
    taps += before;
  }
  return taps;
}

int64_t vsum_taps_before(const vsum_band *band, int64_t target) {
  if (target == band->targets) return vsum_most_taps(band);
  if (!target || band->axis.kind == VSUM_MAP_REFLECTED) return VSUM_REFLECTED_TAPS * target;
  const fenv_t mode = enter_default_mode();
  const int64_t taps = count_taps_before(band, target);
  fesetenv(&mode);
  return taps;
}
