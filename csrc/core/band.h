/* One axis of a separable map, as a banded matrix, for host and device.
 *
 * Resizing, pooling or padding made each *source* from a few neighbouring *targets*. The gradient
 * goes the other way, so a table lists each target's *taps*: its sources, with their weights.
 * Enlarging 2 places to 4, linearly, gives this one:
 *
 *   target 0   source 0 * 1      source 1 * 0.75   source 2 * 0.25
 *   target 1   source 0 * 0      source 1 * 0.25   source 2 * 0.75   source 3 * 1
 *
 * Both devices fill it in with these functions, so their weights have the same bits. */
#pragma once

#include "core/steps.h"

typedef struct vsum_tap {
  double weight;
  int64_t source;
} vsum_tap;

/* A target's taps, in the order of their sources. Their sum is to be divided. */
typedef struct vsum_span {
  int64_t first;
  int32_t count, divisor;
} vsum_span;

typedef struct vsum_band {
  vsum_map_axis axis;
  int32_t sources, targets;
  int32_t width;        /* the most targets of a source */
  int32_t most_divisor; /* that several counts may need */
  bool in_doubles;      /* the weights' formulas are worked in fp64, not fp32 */
  double scale;         /* targets for each source */
  int64_t source_stride, out_stride;
  vsum_span *spans;
  vsum_tap *taps;
} vsum_band;

/* The targets that made one source. Those beyond an end of the axis stand for that end. */
typedef struct vsum_footprint {
  int64_t first, count;
  double at;       /* where the source lies: from its second target, or if antialiased, from 0 */
  int64_t divisor; /* of a window */
} vsum_footprint;

VSUM_INLINE double vsum_support(const vsum_band *band) {
  const double radius = band->axis.kind == VSUM_MAP_CUBIC_ANTIALIASED ? 2 : 1;
  return band->scale >= 1 ? radius * band->scale : radius;
}

VSUM_INLINE vsum_footprint vsum_window_footprint(const vsum_band *band, int64_t begin,
                                                 int64_t end) {
  const int64_t first = vsum_clamp(begin, 0, band->targets),
                last = vsum_clamp(end, first, band->targets);
  const int64_t padded =
      vsum_clamp(end, begin, (int64_t)band->targets + band->axis.padding) - begin;
  const int counts = band->axis.counts;
  const vsum_footprint window = {first, last - first, 0,
                                 counts == VSUM_COUNT_NOTHING  ? 1
                                 : counts == VSUM_COUNT_INSIDE ? last - first
                                                               : padded};
  return window;
}

/* Both of its ends grow with the source. A reflection has none. */
VSUM_INLINE vsum_footprint vsum_footprint_of(const vsum_band *band, int64_t source) {
  const vsum_map_axis axis = band->axis;
  const int64_t last = band->targets - 1;
  const double place = vsum_step_of(band->in_doubles, (double)source),
               middle = vsum_step_of(band->in_doubles, place + 0.5);
  const double center = vsum_step_of(band->in_doubles, band->scale * middle);
  vsum_footprint one = {source - axis.padding, 1, 0, 1};
  switch (axis.kind) {
    case VSUM_MAP_NEAREST:
    case VSUM_MAP_NEAREST_EXACT:
      one.first = (int64_t)(axis.kind == VSUM_MAP_NEAREST
                                ? vsum_step_of(band->in_doubles, band->scale * place)
                                : center);
      return one;
    case VSUM_MAP_LINEAR:
    case VSUM_MAP_CUBIC: {
      const bool cubic = axis.kind == VSUM_MAP_CUBIC;
      double at =
          vsum_step_of(band->in_doubles, axis.align_corners ? band->scale * place : center - 0.5);
      if (!cubic && at < 0) at = 0;
      const int64_t below = vsum_clamp((int64_t)floor(at), -1, last);
      at = vsum_step_of(band->in_doubles, at - (double)below);
      const vsum_footprint near = {below - cubic, cubic ? 4 : 2, at < 1 ? at : 1, 1};
      return near;
    }
    case VSUM_MAP_LINEAR_ANTIALIASED:
    case VSUM_MAP_CUBIC_ANTIALIASED: {
      const double support = vsum_support(band);
      vsum_footprint wide = vsum_window_footprint(
          band, (int64_t)floor(vsum_step_of(band->in_doubles, center - support) + 0.5),
          (int64_t)floor(vsum_step_of(band->in_doubles, center + support) + 0.5));
      wide.at = center;
      return wide;
    }
    case VSUM_MAP_WINDOWS:
      one.first = source * axis.stride - axis.padding;
      return vsum_window_footprint(band, one.first, one.first + axis.window);
    case VSUM_MAP_ADAPTIVE_WINDOWS:
      return vsum_window_footprint(
          band, source * band->targets / band->sources,
          ((source + 1) * band->targets + band->sources - 1) / band->sources);
    default:
      return one;
  }
}

/* An antialiased target's weight, before the weights are made to add up to 1. */
VSUM_INLINE double vsum_filter(const vsum_band *band, vsum_footprint from, int64_t i) {
  const double shrink = band->scale >= 1 ? vsum_step_of(band->in_doubles, 1 / band->scale) : 1;
  const double away = vsum_step_of(
      band->in_doubles, vsum_step_of(band->in_doubles, (double)(from.first + i)) - from.at);
  const double x =
      fabs(vsum_step_of(band->in_doubles, vsum_step_of(band->in_doubles, away + 0.5) * shrink));
  if (band->axis.kind == VSUM_MAP_LINEAR_ANTIALIASED)
    return x < 1 ? vsum_step_of(band->in_doubles, 1 - x) : 0;
  return x < 2 ? vsum_cubic(band->in_doubles, -0.5, x, x < 1) : 0;
}

/* The weight of a footprint's target i, which is below 8 in magnitude. */
VSUM_INLINE double vsum_weight_of(const vsum_band *band, vsum_footprint from, int64_t i) {
  const double rest = vsum_step_of(band->in_doubles, 1 - from.at);
  switch (band->axis.kind) {
    case VSUM_MAP_LINEAR:
      return i ? from.at : rest;
    case VSUM_MAP_CUBIC: {
      const double x = i < 2 ? from.at : rest;
      const bool is_near = i == 1 || i == 2;
      return vsum_cubic(band->in_doubles, -0.75,
                        is_near ? x : vsum_step_of(band->in_doubles, x + 1), is_near);
    }
    case VSUM_MAP_LINEAR_ANTIALIASED:
    case VSUM_MAP_CUBIC_ANTIALIASED: {
      double total = 0;
      VSUM_ROLLED
      for (int64_t j = 0; j < from.count; ++j)
        total = vsum_step_of(band->in_doubles, total + vsum_filter(band, from, j));
      return total == 0 ? 0 : vsum_step_of(band->in_doubles, vsum_filter(band, from, i) / total);
    }
    default:
      return 1;
  }
}

/* Two weights of one source become one tap, if their sum is a double. */
VSUM_INLINE void vsum_add_tap(const vsum_band *band, vsum_span *span, int64_t source,
                              double weight) {
  vsum_tap *next = band->taps + span->first + span->count;
  if (span->count && next[-1].source == source) {
    const double before = next[-1].weight, sum = before + weight;
    if (sum - before == weight && sum - weight == before) {
      next[-1].weight = sum;
      return;
    }
  }
  next->weight = weight;
  next->source = source;
  ++span->count;
}

enum { VSUM_REFLECTED_TAPS = 3 };

VSUM_INLINE vsum_span vsum_reflected_span(const vsum_band *band, int64_t target) {
  const int64_t last = band->targets - 1;
  const int64_t places[VSUM_REFLECTED_TAPS] = {-target, target, 2 * last - target};
  vsum_span span = {VSUM_REFLECTED_TAPS * target, 0, 1};
  VSUM_UNROLL
  for (int i = 0; i < VSUM_REFLECTED_TAPS; ++i) {
    const int64_t source = places[i] + band->axis.padding;
    if ((i == 1 || places[i] != target) && source >= 0 && source < band->sources)
      vsum_add_tap(band, &span, source, 1);
  }
  return span;
}

VSUM_INLINE int64_t vsum_common_factor(int64_t a, int64_t b) {
  while (b) {
    const int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/* Each tap holds its window's count. They become whole weights over one divisor, if that is small.
 */
VSUM_INLINE void vsum_share_a_divisor(const vsum_band *band, vsum_span *span) {
  vsum_tap *taps = band->taps + span->first;
  int64_t common = span->count ? (int64_t)taps->weight : 1;
  VSUM_ROLLED
  for (int i = 1; i < span->count && common; ++i) {
    if (taps[i].weight == taps[i - 1].weight) continue;
    const int64_t count = (int64_t)taps[i].weight;
    common *= count / vsum_common_factor(common, count);
    if (common > band->most_divisor) common = 0;
  }
  span->divisor = common ? (int32_t)common : 1;
  VSUM_ROLLED
  for (int i = 0; i < span->count; ++i)
    taps[i].weight = common ? (double)common / taps[i].weight
                            : vsum_step_of(band->in_doubles, 1 / taps[i].weight);
}

/* How many of a footprint's targets lie before this one, which may be the end of the axis. */
VSUM_INLINE int64_t vsum_count_before(const vsum_band *band, vsum_footprint from, int64_t target) {
  return !target                   ? 0
         : target == band->targets ? from.count
                                   : vsum_clamp(target - from.first, 0, from.count);
}

/* Where a target's sources would start if they were spread evenly. */
VSUM_INLINE int64_t vsum_even_guess(const vsum_band *band, int64_t target) {
  return target * band->sources / band->targets;
}

/* The first source that does not lie wholly before this target. The search starts at any guess, and
 * its steps double until it has passed that source. */
VSUM_INLINE int64_t vsum_first_source_of(const vsum_band *band, int64_t target, int64_t guess) {
  int64_t begin = 0, end = target ? band->sources : 0;
  VSUM_ROLLED
  for (int64_t step = 1; begin < end; step += step <= end ? step : 0) {
    if (guess < begin || guess >= end) guess = (begin + end) / 2;
    const vsum_footprint from = vsum_footprint_of(band, guess);
    if (from.first + from.count <= target) {
      begin = guess + 1;
      guess += step;
    } else {
      end = guess;
      guess -= step;
    }
  }
  return begin;
}

/* Targets need no turns. A target's taps start after room for those of all the targets before it:
 * `width` for each source that lies wholly among them, and the true number for the other sources.
 */
VSUM_INLINE vsum_span vsum_banded_span(const vsum_band *band, int64_t target, int64_t begin) {
  vsum_span span = {begin * band->width, 0, 1};
  int64_t end = begin;
  VSUM_ROLLED
  for (; end < band->sources; ++end) {
    const vsum_footprint from = vsum_footprint_of(band, end);
    if (from.first > target && target + 1 < band->targets) break;
    span.first += vsum_count_before(band, from, target);
  }
  VSUM_ROLLED
  for (int64_t source = begin; source < end; ++source) {
    const vsum_footprint from = vsum_footprint_of(band, source);
    const int64_t after = vsum_count_before(band, from, target + 1);
    VSUM_ROLLED
    for (int64_t i = vsum_count_before(band, from, target); i < after; ++i)
      vsum_add_tap(band, &span, source,
                   band->axis.counts ? (double)from.divisor : vsum_weight_of(band, from, i));
  }
  if (band->axis.counts) vsum_share_a_divisor(band, &span);
  return span;
}

/* Returns a good guess for the next target. */
VSUM_INLINE int64_t vsum_fill_in(const vsum_band *band, int64_t target, int64_t guess) {
  const bool reflects = band->axis.kind == VSUM_MAP_REFLECTED;
  const int64_t begin = reflects ? 0 : vsum_first_source_of(band, target, guess);
  const vsum_span span =
      reflects ? vsum_reflected_span(band, target) : vsum_banded_span(band, target, begin);
  band->spans[target] = span; /* NOLINT(clang-analyzer-security.ArrayBound): it loses the size */
  return begin + (band->width == 1 ? span.count : 0);
}

VSUM_INLINE int64_t vsum_most_taps(const vsum_band *band) {
  return band->axis.kind == VSUM_MAP_REFLECTED ? (int64_t)VSUM_REFLECTED_TAPS * band->targets
                                               : (int64_t)band->width * band->sources;
}
