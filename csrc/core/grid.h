/* The pixels that a point of a grid samples, with their weights, for host and device.
 *
 * A sample's *taps* are numbered along the last axis first. A linear sample of two axes at
 * (x, y) = (2.25, 7.5) has four:
 *
 *   tap 0: row 7, column 2, weight 0.75 * 0.5      tap 1: row 7, column 3, weight 0.25 * 0.5
 *   tap 2: row 8, column 2, weight 0.75 * 0.5      tap 3: row 8, column 3, weight 0.25 * 0.5 */
#pragma once

#include "core/bounds.h"
#include "core/load.h"
#include "core/steps.h"

enum { VSUM_GRID_AXES = 3, VSUM_MOST_TAPS = 16 };

typedef struct vsum_grid {
  const char *data;
  int64_t members, samples, pixels; /* the last two are of each member of the batch */
  int64_t member_stride, sample_stride, axis_stride;
  int32_t sizes[VSUM_GRID_AXES]; /* the image's, the last axis first */
  int outside;
  bool align_corners;
} vsum_grid;

/* The engines make these constants. */
typedef struct vsum_grid_kind {
  vsum_dtype dtype;
  int axes, mode;
} vsum_grid_kind;

/* An axis has 2^this taps. */
VSUM_CONSTEXPR int vsum_tap_bits(int mode) {
  return mode == VSUM_SAMPLE_NEAREST ? 0 : mode == VSUM_SAMPLE_LINEAR ? 1 : 2;
}

VSUM_INLINE int vsum_taps_of(vsum_grid_kind kind) {
  const int along = 1 << vsum_tap_bits(kind.mode);
  return along * along * (kind.axes == 3 ? along : 1);
}

/* A place along an axis, in pixels, and its derivative by the grid's coordinate. */
typedef struct vsum_spot {
  double place, slope;
} vsum_spot;

/* The number in the grid's arithmetic, which may round it. */
VSUM_INLINE double vsum_grid_number(bool in_doubles, int32_t n) {
  return in_doubles ? (double)n : (double)(float)n;
}

/* Steps on numbers of that arithmetic. They are written in fp32, since a GPU's conversions are slow
 * and its compiler would keep most of those in vsum_step_of. */
VSUM_INLINE double vsum_grid_add(bool in_doubles, double x, double y) {
  return in_doubles ? x + y : (double)((float)x + (float)y);
}

VSUM_INLINE double vsum_grid_subtract(bool in_doubles, double x, double y) {
  return in_doubles ? x - y : (double)((float)x - (float)y);
}

VSUM_INLINE double vsum_grid_multiply(bool in_doubles, double x, double y) {
  return in_doubles ? x * y : (double)((float)x * (float)y);
}

VSUM_INLINE double vsum_grid_floor(bool in_doubles, double x) {
  return in_doubles ? floor(x) : (double)floorf((float)x);
}

VSUM_INLINE double vsum_grid_choose(bool in_doubles, bool first, double x, double y) {
  return in_doubles ? (first ? x : y) : (double)(first ? (float)x : (float)y);
}

VSUM_INLINE int32_t vsum_grid_whole(bool in_doubles, double x) {
  return in_doubles ? (int32_t)x : (int32_t)(float)x;
}

VSUM_INLINE vsum_spot vsum_reflected(const vsum_grid *grid, bool in_doubles, int axis,
                                     vsum_spot spot) {
  const double start = grid->align_corners ? 0 : -0.5;
  const double span = vsum_grid_number(in_doubles, grid->sizes[axis] - grid->align_corners);
  const double from_start = vsum_grid_subtract(in_doubles, spot.place, start),
               far = fabs(from_start);
  const double rest = in_doubles ? fmod(far, span) : (double)fmodf((float)far, (float)span);
  const double half_turns = floor(in_doubles ? far / span : (double)((float)far / (float)span)) / 2;
  const bool flips = half_turns != floor(half_turns);
  const double within = flips ? vsum_grid_subtract(in_doubles, span, rest) : rest;
  const vsum_spot reflected = {
      vsum_grid_choose(in_doubles, span == 0, 0, vsum_grid_add(in_doubles, within, start)),
      flips != (from_start < 0) ? -spot.slope : spot.slope};
  return reflected;
}

/* Applies the rule for places outside the image. NaNs and huge places end well outside. */
VSUM_INLINE vsum_spot vsum_confined(const vsum_grid *grid, bool in_doubles, int axis,
                                    vsum_spot spot) {
  const bool reflects = grid->outside == VSUM_OUTSIDE_REFLECTED,
             clamps = grid->outside != VSUM_OUTSIDE_ZEROS;
  vsum_spot reflected = {0, spot.slope};
  if (reflects) reflected = vsum_reflected(grid, in_doubles, axis, spot);
  double place = vsum_grid_choose(in_doubles, reflects, reflected.place, spot.place);
  const double last = vsum_grid_number(in_doubles, grid->sizes[axis] - 1);
  const bool is_before = clamps && place <= 0,
             is_after = clamps && (in_doubles ? place >= last : (float)place >= (float)last);
  place = vsum_grid_choose(in_doubles, is_before, 0,
                           vsum_grid_choose(in_doubles, is_after, last, place));
  const bool is_near = in_doubles ? fabs(place) < 0x3p29 : fabsf((float)place) < 0x3p29F;
  const vsum_spot confined = {vsum_grid_choose(in_doubles, is_near, place, -100),
                              is_before || is_after ? 0 : reflected.slope};
  return confined;
}

VSUM_INLINE double vsum_coordinate(const vsum_grid *grid, vsum_grid_kind kind, int64_t member,
                                   int64_t sample, int axis) {
  return vsum_double_at(
      grid->data,
      member * grid->member_stride + sample * grid->sample_stride + axis * grid->axis_stride,
      kind.dtype);
}

/* A cubic sample is not confined, as each of its taps is. */
VSUM_INLINE vsum_spot vsum_spot_of(const vsum_grid *grid, vsum_grid_kind kind, int axis,
                                   double coordinate) {
  const bool in_doubles = kind.dtype == VSUM_F64;
  const double span = vsum_grid_number(in_doubles, grid->sizes[axis] - grid->align_corners);
  const double from_edge = vsum_grid_add(in_doubles, coordinate, 1);
  const double twice = vsum_grid_add(in_doubles, vsum_grid_multiply(in_doubles, from_edge, span),
                                     vsum_grid_number(in_doubles, grid->align_corners - 1));
  const vsum_spot spot = {vsum_grid_multiply(in_doubles, twice, 0.5), span * 0.5};
  return kind.mode == VSUM_SAMPLE_CUBIC ? spot : vsum_confined(grid, in_doubles, axis, spot);
}

/* Which of its axis's taps a sample's tap is. */
VSUM_INLINE int vsum_tap_along(vsum_grid_kind kind, int axis, int tap) {
  return tap >> axis * vsum_tap_bits(kind.mode) & ((1 << vsum_tap_bits(kind.mode)) - 1);
}

/* The index along an axis of its tap k, which may lie outside the image. */
VSUM_INLINE int32_t vsum_tap_index(const vsum_grid *grid, vsum_grid_kind kind, int axis,
                                   double place, int k) {
  const bool in_doubles = kind.dtype == VSUM_F64;
  if (kind.mode == VSUM_SAMPLE_NEAREST) return (int32_t)rint(place);
  const double below = vsum_grid_floor(in_doubles, place);
  if (kind.mode == VSUM_SAMPLE_LINEAR) return vsum_grid_whole(in_doubles, below) + k;
  const vsum_spot tap = {vsum_grid_add(in_doubles, below, vsum_grid_number(in_doubles, k - 1)), 0};
  return vsum_grid_whole(in_doubles, vsum_confined(grid, in_doubles, axis, tap).place);
}

VSUM_INLINE double vsum_tap_weight(vsum_grid_kind kind, double place, int k) {
  const bool in_doubles = kind.dtype == VSUM_F64;
  if (kind.mode == VSUM_SAMPLE_NEAREST) return 1;
  const double below = vsum_grid_floor(in_doubles, place),
               past = vsum_grid_subtract(in_doubles, place, below);
  if (kind.mode == VSUM_SAMPLE_LINEAR)
    return vsum_grid_choose(
        in_doubles, k, past,
        vsum_grid_subtract(in_doubles, vsum_grid_add(in_doubles, below, 1), place));
  const double near =
      vsum_grid_choose(in_doubles, k < 2, past, vsum_grid_subtract(in_doubles, 1, past));
  const bool is_near = k == 1 || k == 2;
  return vsum_cubic(in_doubles, -0.75,
                    vsum_grid_choose(in_doubles, is_near, near, vsum_grid_add(in_doubles, near, 1)),
                    is_near);
}

/* The derivative of that weight by the place. */
VSUM_INLINE double vsum_tap_slope(vsum_grid_kind kind, double place, int k) {
  if (kind.mode != VSUM_SAMPLE_CUBIC) return k ? 1 : -1;
  const double past = place - floor(place), x = k < 2 ? past + (1 - k) : (k - 1) - past;
  const double slope = k == 1 || k == 2 ? (3.75 * x - 4.5) * x : (7.5 - 2.25 * x) * x - 6;
  return k < 2 ? slope : -slope;
}

/* A tap's pixel, by these strides of the axes; false if it lies outside the image. */
VSUM_INLINE bool vsum_find_tap(const vsum_grid *grid, vsum_grid_kind kind, const vsum_spot *spots,
                               int tap, const int64_t *strides, int64_t *offset) {
  bool inside = true;
  *offset = 0;
  VSUM_UNROLL
  for (int a = 0; a < kind.axes; ++a) {
    const int32_t index =
        vsum_tap_index(grid, kind, a, spots[a].place, vsum_tap_along(kind, a, tap));
    const bool within = (uint32_t)index < (uint32_t)grid->sizes[a];
    inside &= within;
    *offset += (within ? index : 0) * strides[a];
  }
  return inside;
}

/* The number of a tap's pixel in its image, or -1. */
VSUM_INLINE int64_t vsum_pixel_of_tap(const vsum_grid *grid, vsum_grid_kind kind,
                                      const vsum_spot *spots, int tap) {
  const int64_t strides[] = {1, grid->sizes[0], (int64_t)grid->sizes[0] * grid->sizes[1]};
  int64_t pixel = 0;
  return vsum_find_tap(grid, kind, spots, tap, strides, &pixel) ? pixel : -1;
}

VSUM_INLINE double vsum_weight_of_tap(vsum_grid_kind kind, const vsum_spot *spots, int tap) {
  double weight = vsum_tap_weight(kind, spots[0].place, vsum_tap_along(kind, 0, tap));
  VSUM_UNROLL
  for (int a = 1; a < kind.axes; ++a)
    weight =
        vsum_grid_multiply(kind.dtype == VSUM_F64, weight,
                           vsum_tap_weight(kind, spots[a].place, vsum_tap_along(kind, a, tap)));
  return weight;
}

VSUM_INLINE void vsum_find_spots(const vsum_grid *grid, vsum_grid_kind kind, int64_t member,
                                 int64_t sample, vsum_spot *spots) {
  VSUM_UNROLL
  for (int a = 0; a < kind.axes; ++a)
    spots[a] = vsum_spot_of(grid, kind, a, vsum_coordinate(grid, kind, member, sample, a));
}

/* What a grid's own gradient needs. Strides are those of a member and a channel, and then of the
 * axes or of a sample. */
typedef struct vsum_grid_gradient {
  vsum_grid grid;
  const char *image, *gradient;
  int64_t channels, image_strides[2 + VSUM_GRID_AXES], gradient_strides[3];
  char *out;
} vsum_grid_gradient;

/* Writes the gradient of one point: each tap's dot of the image and the sample's gradient, times
 * the derivatives of its weight. */
VSUM_INLINE void vsum_write_grid_gradient(const vsum_grid_gradient *job, vsum_grid_kind kind,
                                          int64_t member, int64_t sample) {
  const int taps = kind.mode == VSUM_SAMPLE_NEAREST ? 0 : vsum_taps_of(kind);
  const vsum_result rounding = {VSUM_ENDING_NONE, kind.dtype, 0};
  const vsum_test test = vsum_test_for(rounding, 1);
  const int size = test.format.size;
  vsum_spot spots[VSUM_GRID_AXES] = {{0, 0}};
  vsum_find_spots(&job->grid, kind, member, sample, spots);
  int64_t offsets[VSUM_MOST_TAPS];
  double dots[VSUM_MOST_TAPS];
  unsigned inside = 0;
  VSUM_UNROLL
  for (int t = 0; t < taps; ++t) {
    inside |=
        (unsigned)vsum_find_tap(&job->grid, kind, spots, t, job->image_strides + 2, &offsets[t])
        << t;
    dots[t] = 0;
  }
  const int64_t image = member * job->image_strides[0];
  const int64_t gradient = member * job->gradient_strides[0] + sample * job->gradient_strides[2];
  for (int64_t c = 0; c < (inside ? job->channels : 0); ++c) {
    const double factor =
        vsum_double_at(job->gradient, gradient + c * job->gradient_strides[1], kind.dtype);
    const char *channel = job->image + (image + c * job->image_strides[1]) * size;
    VSUM_UNROLL
    for (int t = 0; t < taps; ++t)
      dots[t] = fma(factor, vsum_double_at(channel, offsets[t], kind.dtype), dots[t]);
  }
  VSUM_UNROLL
  for (int a = 0; a < kind.axes; ++a) {
    double sum = 0;
    VSUM_UNROLL
    for (int t = 0; t < taps; ++t) {
      double slope = vsum_tap_slope(kind, spots[a].place, vsum_tap_along(kind, a, t));
      VSUM_UNROLL
      for (int b = 0; b < kind.axes; ++b) {
        if (b != a) slope *= vsum_tap_weight(kind, spots[b].place, vsum_tap_along(kind, b, t));
      }
      if (inside >> t & 1) sum = fma(dots[t], slope, sum);
    }
    sum = sum * spots[a].slope + 0.0;
    const uint64_t bits = isnan(sum)  ? test.nan
                          : size == 8 ? vsum_bits_of(sum)
                                      : vsum_narrow(sum, test.format);
    vsum_store_bits(bits, job->out + ((member * job->grid.samples + sample) * kind.axes + a) * size,
                    size);
  }
}
