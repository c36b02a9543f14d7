/* The gradient of max pooling: each source is added to the place that it names, in its window.
 *
 * A *tile* is some rows and columns of outputs. If channels come last, it has a cell for each place
 * and a lane for each of a few channels. Otherwise it has a cell for each row of one plane. */
#include "core/load.h"
#include "cpu/loops/loops.h"
#include "cpu/map.h"

enum {
  ROOM = 8192, /* doubles */
  MOST_CHANNELS = 16,
  MOST_COLUMNS = 256, /* of all the channels together */
  MOST_ROWS = 64
};

/* Along one axis. */
typedef struct window {
  uint32_t first, count;
} window;

typedef struct tile {
  const vsum_map_job *job;
  vsum_pixel first;
  int64_t rows, columns, channels, source_offset;
  vsum_cells cells;              /* of one row */
  int64_t row_size, column_size; /* in doubles */
} tile;

/* Gives the sources of each of some targets, and returns those of them all. */
static window list_sources(const vsum_band *band, int64_t first, int64_t count, window *each) {
  uint32_t begin = UINT32_MAX, end = 0;
  for (int64_t k = 0; k < count; ++k) {
    const vsum_span span = band->spans[first + k];
    each[k] =
        (window){span.count ? (uint32_t)band->taps[span.first].source : 0, (uint32_t)span.count};
    if (!span.count) continue;
    if (each[k].first < begin) begin = each[k].first;
    end = each[k].first + each[k].count;
  }
  return (window){begin, end ? end - begin : 0};
}

static bool is_within(int64_t source, window w) {
  return (uint32_t)source - w.first < w.count;
}

static inline void add_one(double *sum, int64_t pitch, bool has_tails, vsum_pair x) {
  for (int part = VSUM_PLUS; part <= VSUM_MINUS; ++part, sum += pitch) {
    const double before = *sum;
    *sum += x[part];
    if (has_tails)
      sum[VSUM_TAILS * pitch] += fmin((before - *sum) + x[part], (x[part] - *sum) + before);
  }
}

static inline __attribute__((always_inline)) void add_sources_as(tile t, vsum_dtype dtype,
                                                                 int64_t channels) {
  /* A compiler that could see a negation might move it past a rounding. */
  static const volatile double hidden = -1;
  const vsum_pair signs = {1, hidden};
  const vsum_band *bands = t.job->bands;
  window of_depth, of_rows[MOST_ROWS], of_columns[MOST_COLUMNS];
  const window depths = list_sources(&bands[2], t.first.targets[2], 1, &of_depth);
  const window rows = list_sources(&bands[1], t.first.targets[1], t.rows, of_rows);
  const window columns = list_sources(&bands[0], t.first.targets[0], t.columns, of_columns);
  const uint64_t first = (uint64_t)vsum_number_of(t.job, t.first), width = (uint64_t)bands->targets;
  const uint64_t places = (uint64_t)t.rows * width;
  /* A place is below 2^6 widths, so its product with this is less than 2^-20 of a row too great.
   * That gives the wrong row only at the end of a very long one, which is outside the tile either
   * way. */
  const uint64_t inverse = (UINT64_C(1) << 57) / width + 1;
  const int64_t *chosen = t.job->chosen, step = bands->source_stride,
                stride = t.job->source_strides[0];
  const char *source = t.job->source;
  for (int64_t i = 0; i < (int64_t)depths.count * rows.count; ++i) {
    const int64_t y = rows.first + i % rows.count;
    const int64_t row = t.source_offset + (depths.first + i / rows.count) * bands[2].source_stride +
                        y * bands[1].source_stride;
    for (int64_t x = columns.first; x < columns.first + columns.count; ++x) {
      /* The next tile's, whose rows are too short for the hardware to foresee. */
      if (channels > 1) {
        const uintptr_t later = (uintptr_t)(row + (x + columns.count) * step);
        __builtin_prefetch((const void *)((uintptr_t)chosen + later * 8), 0, 2);
        __builtin_prefetch((const void *)((uintptr_t)chosen + later * 8 + 64), 0, 2);
        __builtin_prefetch(
            (const void *)((uintptr_t)source + later * (uintptr_t)vsum_format_of(dtype).size), 0,
            2);
      }
      for (int64_t lane = 0; lane < channels; ++lane) {
        const int64_t at = row + x * step + lane * stride;
        const uint64_t place = (uint64_t)chosen[at] - first;
        if (place >= places) continue;
        const uint64_t r = place * inverse >> 57, c = place - r * width;
        if (c >= (uint64_t)t.columns || !is_within(y, of_rows[r]) || !is_within(x, of_columns[c]))
          continue;
        add_one(t.cells.sums + (int64_t)r * t.row_size + (int64_t)c * t.column_size + lane,
                t.cells.pitch, dtype == VSUM_F64, signs * vsum_double_at(source, at, dtype));
      }
    }
  }
}

static __attribute__((noinline)) void add_sources(const tile *t) {
  const vsum_dtype dtype = t->job->dtype;
  if (dtype == VSUM_F32 && t->channels == 1) {
    add_sources_as(*t, VSUM_F32, 1);
  } else if (dtype == VSUM_F32) {
    add_sources_as(*t, VSUM_F32, t->channels);
  } else if (dtype == VSUM_BF16 && t->channels == 1) {
    add_sources_as(*t, VSUM_BF16, 1);
  } else {
    add_sources_as(*t, dtype, t->channels);
  }
}

static bool has_channels_last(const vsum_map_job *job) {
  return job->out_strides[0] == 1 && job->planes[0] >= VSUM_WIDEST / 2;
}

static void redo(const void *owner, int64_t target, int64_t lane, char *out) {
  const tile *t = owner;
  const bool last = has_channels_last(t->job);
  vsum_pixel pixel = t->first;
  pixel.targets[0] += (int32_t)(last ? target : lane);
  vsum_map_exactly(t->job, t->source_offset + (last ? lane * t->job->source_strides[0] : 0), pixel,
                   out);
}

static void write_tile(tile t, int64_t offset, const int64_t *divisors) {
  const vsum_map_job *job = t.job;
  const bool last = has_channels_last(job);
  memset(t.cells.sums, 0, (size_t)(t.rows * t.row_size) * sizeof(double));
  vsum_round_up(true);
  add_sources(&t);
  vsum_round_up(false);
  for (int a = 0; a < VSUM_MAP_AXES; ++a) offset += t.first.targets[a] * job->bands[a].out_stride;
  for (int64_t r = 0; r < t.rows; ++r, ++t.first.targets[1], t.cells.sums += t.row_size) {
    char *out =
        job->out + (offset + r * job->bands[1].out_stride) * vsum_format_of(job->out_dtype).size;
    const int64_t step = job->bands[0].out_stride;
    vsum_current_loops()->round_cells(
        &t.cells,
        &(vsum_cell_outputs){divisors, out, job->out_dtype, step, last ? 1 : step, redo, &t});
  }
}

void vsum_map_share_of_chosen(vsum_parts *parts, int32_t part) {
  const vsum_map_job *job = parts->work;
  const vsum_band *bands = job->bands;
  _Alignas(64) double room[ROOM];
  const bool last = has_channels_last(job);
  const int64_t channels = last ? vsum_clamp(job->planes[0], 1, MOST_CHANNELS) : 1;
  const int64_t columns =
      vsum_clamp(bands[0].targets, 1, MOST_COLUMNS / (last ? MOST_CHANNELS : 1));
  tile t = {.job = job, .cells = vsum_cells_in(room, ROOM, last ? channels : columns, job->dtype)};
  t.column_size = last ? vsum_cell_size(&t.cells) : 1;
  t.row_size = vsum_cell_size(&t.cells) * (last ? columns : 1);
  const int64_t rows = vsum_clamp(ROOM / t.row_size, 1, MOST_ROWS);
  int64_t divisors[MOST_COLUMNS / MOST_CHANNELS];
  for (int k = 0; k < MOST_COLUMNS / MOST_CHANNELS; ++k) divisors[k] = job->divisor;

  const int64_t strips = (job->planes[0] + channels - 1) / channels;
  const int64_t in_row = (bands[0].targets + columns - 1) / columns;
  const int64_t in_slab = in_row * ((bands[1].targets + rows - 1) / rows);
  const int64_t in_plane = in_slab * bands[2].targets, count = job->planes[1] * strips * in_plane;
  const int64_t end = vsum_share(count, 1, part + 1, parts->count);
  for (int64_t i = vsum_share(count, 1, part, parts->count); i < end; ++i) {
    const int64_t member = i / in_plane / strips;
    const int64_t channel = (last ? i : i / in_plane) % strips * channels;
    const int64_t place = (last ? i / strips : i) % in_plane;
    t.first =
        (vsum_pixel){{(int32_t)(place % in_row * columns),
                      (int32_t)(place % in_slab / in_row * rows), (int32_t)(place / in_slab)}};
    t.columns = vsum_clamp(bands[0].targets - t.first.targets[0], 1, columns);
    t.rows = vsum_clamp(bands[1].targets - t.first.targets[1], 1, rows);
    t.channels = vsum_clamp(job->planes[0] - channel, 1, channels);
    t.cells.targets = last ? t.columns : 1;
    t.cells.lanes = last ? t.channels : t.columns;
    t.source_offset = channel * job->source_strides[0] + member * job->source_strides[1];
    write_tile(t, channel * job->out_strides[0] + member * job->out_strides[1], divisors);
  }
}
