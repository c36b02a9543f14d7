/* Bounds a separable map's outputs one axis at a time, and rounds those that are certain.
 *
 * A *tile* is some neighbouring outputs of one row, in each of a few planes, its *lanes*. The rows
 * of the source that it needs are weighted and added first, and then that *line*'s elements are. */
#include "cpu/map.h"

#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"

enum {
  TILE_ROOM = 2048,
  LINE_ROOM = 2304, /* in doubles */
  MOST_TARGETS = TILE_ROOM / (VSUM_TAILS * VSUM_WIDEST),
  ADJACENT_LANES = 32
};

typedef struct tile {
  const vsum_map_job *job;
  const vsum_loops *loops;
  vsum_cells cells;
  vsum_pixel first;
  int64_t source_offset; /* of the first lane's plane */
} tile;

static vsum_span span_at(const tile *t, int axis) {
  return t->job->bands[axis].spans[t->first.targets[axis]];
}

static const vsum_tap *first_tap(const tile *t, int axis) {
  return t->job->bands[axis].taps + span_at(t, axis).first;
}

/* The source's elements along this axis, from an offset in the tile's planes. */
static vsum_taps source_along(const tile *t, int axis, int64_t offset) {
  const vsum_map_job *job = t->job;
  const vsum_band *band = &job->bands[axis];
  return (vsum_taps){
      .spans = band->spans + t->first.targets[axis],
      .fresh = true,
      .taps = band->taps,
      .data = job->source + (t->source_offset + offset) * vsum_format_of(job->dtype).size,
      .dtype = job->dtype,
      .step = band->source_stride,
      .stride = job->source_strides[0]};
}

/* Sets the line to the weighted sum of the tile's rows, from source `begin` on. */
static void add_rows(const tile *t, int64_t begin, const vsum_cells *line) {
  const vsum_band *bands = t->job->bands;
  _Alignas(64) double room[LINE_ROOM];
  vsum_cells slab = *line;
  slab.sums = room;
  for (int k = 0; k < span_at(t, 2).count; ++k) {
    const vsum_tap depth = first_tap(t, 2)[k];
    vsum_taps rows =
        source_along(t, 1, begin * bands[0].source_stride + depth.source * bands[2].source_stride);
    rows.shared = true;
    rows.shift = bands[0].source_stride;
    rows.fresh = !k || depth.weight != 1;
    t->loops->add_taps(&rows, depth.weight == 1 ? line : &slab);
    if (depth.weight == 1) continue;
    t->loops->add_taps(&(vsum_taps){.spans = &(vsum_span){0, 1, 1},
                                    .shared = true,
                                    .fresh = !k,
                                    .taps = &(vsum_tap){depth.weight, 0},
                                    .data = (const char *)room,
                                    .shift = vsum_cell_size(line)},
                       line);
  }
}

/* The sources that some targets have yet to take, along the last axis. */
typedef struct range {
  int64_t begin, end;
} range;

static range sources_of(const tile *t, const vsum_span *spans) {
  const vsum_tap *taps = t->job->bands[0].taps;
  range all = {INT64_MAX, 0};
  for (const vsum_span *span = spans; span < spans + t->cells.targets; ++span) {
    if (!span->count) continue;
    const int64_t begin = taps[span->first].source,
                  end = taps[span->first + span->count - 1].source + 1;
    all = (range){begin < all.begin ? begin : all.begin, end > all.end ? end : all.end};
  }
  return all;
}

/* A line that does not fit is taken in pieces. The sums are left alone if there are no terms. */
static bool add_through_line(const tile *t) {
  const vsum_band *band = t->job->bands;
  _Alignas(64) double room[LINE_ROOM];
  vsum_span now[MOST_TARGETS], later[MOST_TARGETS];
  vsum_cells line = vsum_cells_in(room, LINE_ROOM, t->cells.lanes, t->job->dtype);
  const int64_t most = line.targets, size = vsum_cell_size(&line);
  const vsum_span *left = band->spans + t->first.targets[0];
  bool fresh = true;
  for (range all = sources_of(t, left); all.begin < all.end;
       all = sources_of(t, left = later), fresh = false) {
    line.targets = vsum_clamp(all.end - all.begin, 0, most);
    add_rows(t, all.begin, &line);
    const bool is_last = all.begin + most >= all.end;
    for (int64_t k = 0; k < t->cells.targets && !is_last; ++k) {
      const vsum_span whole = left[k];
      int32_t count = 0;
      while (count < whole.count && band->taps[whole.first + count].source < all.begin + most)
        ++count;
      now[k] = (vsum_span){whole.first, count, 1};
      later[k] = (vsum_span){whole.first + count, whole.count - count, 1};
    }
    t->loops->add_taps(&(vsum_taps){.spans = is_last ? left : now,
                                    .fresh = fresh,
                                    .taps = band->taps,
                                    .first_source = all.begin,
                                    .data = (const char *)room,
                                    .step = size},
                       &t->cells);
    if (is_last) return true;
  }
  return !fresh;
}

static int64_t row_at(const tile *t, int depth, int row) {
  const vsum_band *bands = t->job->bands;
  return first_tap(t, 2)[depth].source * bands[2].source_stride +
         first_tap(t, 1)[row].source * bands[1].source_stride;
}

static bool has_weights_of_one(const tile *t, int axis) {
  bool has = true;
  for (int k = 0; k < span_at(t, axis).count; ++k) has &= first_tap(t, axis)[k].weight == 1;
  return has;
}

/* A line is of no use for one row, nor where each of its elements has one target. */
static void bound(const tile *t) {
  const int depths = span_at(t, 2).count, rows = span_at(t, 1).count;
  const bool has_rows = depths && rows;
  if (has_rows && ((depths == 1 && rows == 1) || t->job->bands[0].width == 1) &&
      has_weights_of_one(t, 1) && has_weights_of_one(t, 2)) {
    for (int64_t i = 0; i < (int64_t)depths * rows; ++i) {
      vsum_taps row = source_along(t, 0, row_at(t, (int)(i / rows), (int)(i % rows)));
      row.fresh = !i;
      t->loops->add_taps(&row, &t->cells);
    }
  } else if (!has_rows || !add_through_line(t)) {
    memset(t->cells.sums, 0,
           (size_t)(t->cells.targets * vsum_cell_size(&t->cells)) * sizeof(double));
  }
}

static void redo(const void *owner, int64_t target, int64_t lane, char *out) {
  const tile *t = owner;
  vsum_pixel pixel = t->first;
  pixel.targets[0] += (int32_t)target;
  vsum_map_exactly(t->job, t->source_offset + lane * t->job->source_strides[0], pixel, out);
}

static char *out_of(const tile *t, int64_t offset) {
  const vsum_map_job *job = t->job;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) offset += t->first.targets[a] * job->bands[a].out_stride;
  return job->out + offset * vsum_format_of(job->out_dtype).size;
}

static void write_tile(const tile *t, char *out) {
  const vsum_map_job *job = t->job;
  vsum_round_up(true);
  bound(t);
  vsum_round_up(false);
  const int64_t outer = job->divisor * span_at(t, 1).divisor * span_at(t, 2).divisor;
  int64_t divisors[MOST_TARGETS];
  for (int64_t k = 0; k < t->cells.targets; ++k)
    divisors[k] = outer * job->bands[0].spans[t->first.targets[0] + k].divisor;
  t->loops->round_cells(
      &t->cells, &(vsum_cell_outputs){divisors, out, job->out_dtype, job->bands[0].out_stride,
                                      job->out_strides[0], redo, t});
}

/* As most rows of a pooling's window do. */
static bool repeats_last_row(const tile *t) {
  const vsum_band *band = &t->job->bands[1];
  if (!t->first.targets[1]) return false;
  const vsum_span now = span_at(t, 1), last = band->spans[t->first.targets[1] - 1];
  bool same = now.count == last.count && now.divisor == last.divisor;
  for (int k = 0; k < now.count && same; ++k) {
    const vsum_tap a = band->taps[now.first + k], b = band->taps[last.first + k];
    same = a.source == b.source && a.weight == b.weight;
  }
  return same;
}

/* Returns false if neither the lanes nor the targets are adjacent. */
static bool copy_last_row(const tile *t, char *out) {
  const vsum_map_job *job = t->job;
  const int64_t size = vsum_format_of(job->out_dtype).size, step = job->bands[0].out_stride;
  if (step != 1 && job->out_strides[0] != 1) return false;
  const int64_t runs = step == 1 ? t->cells.lanes : t->cells.targets;
  const int64_t length = step == 1 ? t->cells.targets : t->cells.lanes;
  for (int64_t run = 0; run < runs; ++run) {
    char *to = out + run * (step == 1 ? job->out_strides[0] : step) * size;
    memcpy(to, to - job->bands[1].out_stride * size, (size_t)(length * size));
  }
  return true;
}

/* Tiles go in the order of their outputs. If channels come last, each tile takes all of them in
 * turn, while their cache lines are at hand. */
static void do_share_of_tiles(vsum_parts *parts, int32_t part) {
  const vsum_map_job *job = parts->work;
  const vsum_band *bands = job->bands;
  _Alignas(64) double room[TILE_ROOM];
  const bool adjacent = job->out_strides[0] == 1;
  const int64_t channels = job->planes[0],
                lanes = vsum_clamp(channels, 1, adjacent ? ADJACENT_LANES : VSUM_WIDEST);
  const int64_t most = vsum_cells_in(room, TILE_ROOM, lanes, job->dtype).targets,
                in_row = (bands[0].targets + most - 1) / most;
  const int64_t run = adjacent ? 8 * lanes : lanes, runs = (channels + run - 1) / run;
  const int64_t in_plane = in_row * bands[1].targets * bands[2].targets,
                count = job->planes[1] * runs * in_plane;
  const int64_t begin = vsum_share(count, 1, part, parts->count);
  const int64_t end = vsum_share(count, 1, part + 1, parts->count);
  tile t = {.job = job, .loops = vsum_current_loops()};
  for (int64_t i = begin; i < end; ++i) {
    const int64_t row = i % in_plane / in_row, first = i / in_plane % runs * run,
                  member = i / in_plane / runs;
    t.first = (vsum_pixel){{(int32_t)(i % in_row * most), (int32_t)(row % bands[1].targets),
                            (int32_t)(row / bands[1].targets)}};
    const bool repeats = i - in_row >= begin && repeats_last_row(&t);
    for (int64_t c = first; c < vsum_clamp(channels, 0, first + run); c += lanes) {
      t.cells = vsum_cells_in(room, TILE_ROOM, vsum_clamp(channels - c, 1, lanes), job->dtype);
      t.cells.targets = vsum_clamp(bands[0].targets - t.first.targets[0], 0, most);
      t.source_offset = c * job->source_strides[0] + member * job->source_strides[1];
      char *out = out_of(&t, c * job->out_strides[0] + member * job->out_strides[1]);
      if (!repeats || !copy_last_row(&t, out)) write_tile(&t, out);
    }
  }
}

static void swap(int64_t pair[2]) {
  const int64_t first = pair[0];
  pair[0] = pair[1];
  pair[1] = first;
}

static inline __attribute__((always_inline)) void fill_in_as(vsum_band band, vsum_map_kind kind,
                                                             int64_t begin, int64_t end) {
  band.axis.kind = kind;
  for (int64_t target = begin, guess = 0; target < end; ++target)
    guess = vsum_fill_in(&band, target, guess);
}

typedef struct tables {
  const vsum_band *bands;
  const vsum_band *whole; /* null, or the last axis's if its runs stand for it */
} tables;

/* A long signal's table takes as long as a few channels, so its usual kinds are constants. */
static __attribute__((flatten)) void fill_in_share(vsum_parts *parts, int32_t part) {
  const tables *all = parts->work;
  for (const vsum_band *band = all->bands; band < all->bands + VSUM_MAP_AXES; ++band) {
    const int64_t begin = vsum_share(band->targets, 1, part, parts->count),
                  end = vsum_share(band->targets, 1, part + 1, parts->count);
    const vsum_map_kind kind = band->axis.kind;
    if (all->whole && band == all->bands) {
      vsum_fill_in_runs(all->whole, band, begin, end);
    } else if (kind == VSUM_MAP_REPLICATED) {
      fill_in_as(*band, VSUM_MAP_REPLICATED, begin, end);
    } else if (kind == VSUM_MAP_NEAREST) {
      fill_in_as(*band, VSUM_MAP_NEAREST, begin, end);
    } else {
      fill_in_as(*band, kind, begin, end);
    }
  }
}

vsum_status vsum_map_on_cpu(vsum_map_job *job, const vsum_memory *memory,
                            const vsum_threads *threads) {
  enum { TERMS_PER_TAP = 64 }; /* in the time that each takes */
  const int64_t planes = job->planes[0] * job->planes[1];
  if (!planes) return VSUM_OK;
  if (!job->chosen && job->planes[0] < VSUM_WIDEST &&
      job->planes[0] < job->planes[1]) { /* to fill the lanes */
    swap(job->planes);
    swap(job->source_strides);
    swap(job->out_strides);
  }
  vsum_map_job whole = *job;
  const bool has_runs = vsum_has_runs(job);
  if (has_runs) {
    job->bands[0].targets = 2 * job->bands[0].sources;
    job->bands[0].width = 4;
  }
  static_assert(sizeof(vsum_span) == sizeof(vsum_tap), "the tables share one array");
  int64_t entries = 0, terms = planes;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    const vsum_band *band = &job->bands[a];
    entries += band->targets + vsum_most_taps(band);
    terms = vsum_clamp(terms, 0, INT32_MAX) * (band->sources + whole.bands[a].targets);
  }
  vsum_tap *next = memory->scratch(memory->owner, (size_t)entries * sizeof *next);
  if (!next) return VSUM_ERROR_MEMORY;
  for (vsum_band *band = job->bands; band < job->bands + VSUM_MAP_AXES; ++band) {
    band->spans = (vsum_span *)next;
    band->taps = next + band->targets;
    next = band->taps + vsum_most_taps(band);
  }
  vsum_run_parts(threads, vsum_parts_for(threads, entries * TERMS_PER_TAP), fill_in_share,
                 &(tables){job->bands, has_runs ? whole.bands : NULL});
  vsum_run_parts(threads, vsum_parts_for(threads, terms),
                 job->chosen ? vsum_map_share_of_chosen : do_share_of_tiles, job);
  if (has_runs)
    vsum_run_parts(threads, vsum_parts_for(threads, terms), vsum_spread_share_of_runs, &whole);
  return VSUM_OK;
}
