/* The gradient of averaging long windows is the same all along each, except at its last place,
 * which the next window may share. So a row of 2 m outputs stands for that of m windows:
 *
 *   10 places, 3 windows    a a a b c c d e e f    is made as    a b c d e f */
#include "cpu/map.h"

enum { LEAST_RUN = 16, LEAST_ROW = 1024 /* a shorter one has a small table, and is copied */ };

bool vsum_has_runs(const vsum_map_job *job) {
  const vsum_band *band = job->bands;
  return band->axis.kind == VSUM_MAP_ADAPTIVE_WINDOWS && band->axis.counts && band->sources &&
         band->out_stride == 1 && band->targets >= LEAST_ROW &&
         band->targets / band->sources >= LEAST_RUN;
}

void vsum_fill_in_runs(const vsum_band *whole, const vsum_band *runs, int64_t begin, int64_t end) {
  for (int64_t target = begin; target < end; ++target) {
    const int64_t source = target / 2;
    const vsum_footprint own = vsum_footprint_of(whole, source),
                         next = vsum_footprint_of(whole, source + 1);
    vsum_span span = {2 * target, 0, 1};
    vsum_add_tap(runs, &span, source, (double)own.divisor);
    if (target % 2 && next.count && next.first < own.first + own.count)
      vsum_add_tap(runs, &span, source + 1, (double)next.divisor);
    vsum_share_a_divisor(runs, &span);
    runs->spans[target] = span;
  }
}

/* From the end, so that no short row's element is overwritten before it is read. */
static void spread_row(const vsum_band *band, char *row, int size) {
  for (int64_t source = band->sources, end = band->targets; source--;) {
    const uint64_t inner = vsum_load_bits(row + 2 * source * size, size),
                   last = vsum_load_bits(row + (2 * source + 1) * size, size);
    const int64_t begin = (source * band->targets + band->sources - 1) / band->sources,
                  bytes = (end - 1 - begin) * size;
    char *run = row + begin * size;
    vsum_store_bits(inner, run, size);
    for (int64_t done = size; done < bytes; done *= 2)
      memcpy(run + done, run, (size_t)vsum_clamp(bytes - done, 0, done));
    vsum_store_bits(last, run + bytes, size);
    end = begin;
  }
}

void vsum_spread_share_of_runs(vsum_parts *parts, int32_t part) {
  const vsum_map_job *job = parts->work;
  const vsum_band *bands = job->bands;
  const int size = vsum_format_of(job->out_dtype).size;
  const int64_t height = bands[1].targets, in_plane = height * bands[2].targets,
                rows = job->planes[1] * job->planes[0] * in_plane;
  const int64_t end = vsum_share(rows, 1, part + 1, parts->count);
  for (int64_t i = vsum_share(rows, 1, part, parts->count); i < end; ++i) {
    const int64_t plane = i / in_plane, row = i % in_plane;
    char *out =
        job->out + (plane % job->planes[0] * job->out_strides[0] +
                    plane / job->planes[0] * job->out_strides[1] +
                    row % height * bands[1].out_stride + row / height * bands[2].out_stride) *
                       size;
    spread_row(bands, out, size);
  }
}
