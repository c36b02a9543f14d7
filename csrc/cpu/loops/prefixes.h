/* The loops of running sums. */
#pragma once

#include "cpu/loops/certify.h"

/* Each lane adds those 1, 2 and 4 before it, and then the sum before its vector, as far as those
 * are of its own line. */
VECTOR vsum_extent add_prefixes_of(vsum_prefixes job, vsum_dtype dtype, bool is_one_line) {
  const int64_t size = vsum_format_of(dtype).size;
  const longs lanes = lane_numbers(), last = (longs){0} + (WIDTH - 1);
  longs places = lanes; /* in their lines */
  for (int i = (int)job.length; i < WIDTH && !is_one_line; ++i) places[i] = places[i - job.length];
  const int64_t step = is_one_line ? 0 : WIDTH % (int)job.length;
  char rest[sizeof(doubles)] = {0};
  if (job.count % WIDTH)
    memcpy(rest, job.x + job.count / WIDTH * WIDTH * size, (size_t)(job.count % WIDTH * size));
  doubles before = all(job.start), sizes = all(0), grains = all(INFINITY);
  for (int64_t i = 0; i < job.count; i += WIDTH) {
    prefetch(job.x + i * size, VSUM_PREFETCH_BYTES / 4);
    doubles sum = load_floats(i + WIDTH <= job.count ? job.x + i * size : rest, dtype);
    sizes += magnitude(sum);
    grains = lesser(grain_of(magnitude(sum)), grains);
#pragma GCC unroll 3
    for (int back = 1; back < WIDTH; back *= 2)
      sum += where((places | (lanes < back)) >= back, permuted(sum, (lanes - back) & last));
    const doubles after = sum + (is_one_line ? before : where(places > lanes, before));
    store(job.sums + i, after);
    before = is_one_line ? before + permuted(sum, last) : permuted(after, last);
    places += step;
    if (!is_one_line) places -= (places >= job.length) & job.length;
  }
  for (int left = WIDTH; left > 1; left /= 2) {
    sizes = alternate(sizes, sizes, 0) + alternate(sizes, sizes, 1);
    grains = lesser(alternate(grains, grains, 0), alternate(grains, grains, 1));
  }
  return (vsum_extent){sizes[0], grains[0]};
}

VECTOR vsum_extent add_prefixes_as(vsum_prefixes job, vsum_dtype dtype) {
  return job.length == job.count ? add_prefixes_of(job, dtype, true)
                                 : add_prefixes_of(job, dtype, false);
}

TARGET static vsum_extent add_prefixes(const vsum_prefixes *job) {
  if (job->dtype == VSUM_F32) return add_prefixes_as(*job, VSUM_F32);
  if (job->dtype == VSUM_BF16) return add_prefixes_as(*job, VSUM_BF16);
  if (job->dtype == VSUM_F16) return add_prefixes_as(*job, VSUM_F16);
  return add_prefixes_as(*job, VSUM_F64);
}

VECTOR bool round_prefixes_as(const double *sums, int64_t count, double error, vsum_dtype dtype,
                              char *out) {
  const vsum_format format = vsum_format_of(dtype);
  longs sure = ~(longs){0};
  int64_t i = 0;
  for (; i + WIDTH <= count; i += WIDTH) {
    prefetch(out + i * format.size, VSUM_PREFETCH_BYTES / 4);
    sure &=
        round_narrow((interval){load(sums + i), all(0), all(error)}, format, out + i * format.size);
  }
  if (i < count) {
    char last[sizeof(doubles)];
    sure &= round_narrow((interval){load(sums + i), all(0), all(error)}, format, last) |
            (lane_numbers() >= count - i);
    memcpy(out + i * format.size, last, (size_t)((count - i) * format.size));
  }
  return !any(~sure);
}

TARGET static bool round_prefixes(const double *sums, int64_t count, double error, vsum_dtype dtype,
                                  char *out) {
  if (dtype == VSUM_F32 && error == 0) return round_prefixes_as(sums, count, 0, VSUM_F32, out);
  if (dtype == VSUM_BF16 && error == 0) return round_prefixes_as(sums, count, 0, VSUM_BF16, out);
  if (dtype == VSUM_F32) return round_prefixes_as(sums, count, error, VSUM_F32, out);
  if (dtype == VSUM_BF16) return round_prefixes_as(sums, count, error, VSUM_BF16, out);
  return round_prefixes_as(sums, count, error, VSUM_F16, out);
}
