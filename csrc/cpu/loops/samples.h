/* The gradient of a grid, with a sample in each lane. It takes vsum_write_grid_gradient's steps. */
#pragma once

#include "cpu/loops/cells.h"

VECTOR void add_slopes_as(vsum_slopes *job, vsum_grid_kind kind, int64_t first) {
  const vsum_dtype dtype = kind.dtype;
  const int taps = kind.mode == VSUM_SAMPLE_NEAREST ? 0 : vsum_taps_of(kind);
  int64_t offsets[VSUM_MOST_TAPS][WIDTH];
  longs inside[VSUM_MOST_TAPS];
  doubles dots[VSUM_MOST_TAPS];
  for (int t = 0; t < taps; ++t) {
    longs offset = {0}, within = ~(longs){0};
    for (int a = 0; a < kind.axes; ++a) {
      const vsum_axis_tap *tap = &job->taps[a][vsum_tap_along(kind, a, t)];
      offset += (longs)load(tap->offsets + first);
      within &= (longs)load(tap->within + first);
    }
    memcpy(offsets[t], &offset, sizeof offset);
    inside[t] = within;
    dots[t] = all(0);
  }
  for (int64_t c = 0; c < job->channels && taps; ++c) {
    const doubles factor =
        load_apart(job->gradient + c * job->gradient_pitch, job->samples + first, dtype);
    for (int t = 0; t < taps; ++t)
      dots[t] =
          fused(factor, load_apart(job->image + c * job->image_pitch, offsets[t], dtype), dots[t]);
  }
  for (int a = 0; a < kind.axes; ++a) {
    doubles sum = all(0);
    for (int t = 0; t < taps; ++t) {
      doubles slope = load(job->taps[a][vsum_tap_along(kind, a, t)].slopes + first);
      for (int b = 0; b < kind.axes; ++b) {
        if (b != a) slope *= load(job->taps[b][vsum_tap_along(kind, b, t)].weights + first);
      }
      sum = pick(inside[t], fused(dots[t], slope, sum), sum);
    }
    store(job->results[a] + first, sum * load(job->results[a] + first) + 0.0);
  }
}

TARGET static void add_slopes(vsum_slopes *job, int64_t count) {
  const int axes = job->kind.axes, mode = job->kind.mode;
  for (int64_t first = 0; first < count; first += WIDTH) {
    if (job->kind.dtype == VSUM_F32 && axes == 2 && mode == VSUM_SAMPLE_LINEAR) {
      add_slopes_as(job, (vsum_grid_kind){VSUM_F32, 2, VSUM_SAMPLE_LINEAR}, first);
      continue;
    }
    if (job->kind.dtype == VSUM_F64)
      add_slopes_as(job, (vsum_grid_kind){VSUM_F64, axes, mode}, first);
    if (job->kind.dtype == VSUM_F32)
      add_slopes_as(job, (vsum_grid_kind){VSUM_F32, axes, mode}, first);
    if (job->kind.dtype == VSUM_BF16)
      add_slopes_as(job, (vsum_grid_kind){VSUM_BF16, axes, mode}, first);
    if (job->kind.dtype == VSUM_F16)
      add_slopes_as(job, (vsum_grid_kind){VSUM_F16, axes, mode}, first);
  }
}
