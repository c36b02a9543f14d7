/* Bounds a separable map's outputs one axis at a time, and rounds those that are certain.
 *
 * A *tile* is some neighbouring outputs of one row, in each of a few planes, its *lanes*. The rows
 * of the source that it needs are weighted and added first, and then that line's elements are.
 *
 * A processor is slow to change its rounding, so a whole tile is added with rounding up. Each sum
 * is kept twice: as an upper bound on its value, and as one on its negative. A negative weight
 * swaps the two. If nothing rounds they meet, which settles ties and zeros. For fp64, a bound is
 * the sum of a head and a tail. */
#include "cpu/map.h"

#include <fenv.h>

#include "core/bounds.h"
#include "cpu/loops/loops.h"
#include "cpu/plan/threads.h"

#define ALWAYS static inline __attribute__((always_inline))
enum { LANES = 4, TILE = 64, PIECE = 80 }; /* planes; targets; and sources that are read at once */

typedef double doubles __attribute__((vector_size(8 * LANES)));
typedef int64_t masks __attribute__((vector_size(8 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t words __attribute__((vector_size(4 * LANES)));

/* A sum is these vectors. `wide`, a constant in each loop, says whether it has the tails. */
enum { PLUS, MINUS, TAILS = 2, MOST_CELL = 4 };

ALWAYS int cell_size(bool wide) {
  return wide ? MOST_CELL : TAILS;
}

typedef struct tile {
  doubles sums[TILE * MOST_CELL];
  const vsum_map_job *job;
  int count;
  vsum_pixel first;
  int64_t source_offsets[LANES], out_offsets[LANES]; /* of the planes; the last may repeat */
  double minus_one; /* a compiler that could see a negation might move it past a rounding */
} tile;

/* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): it cannot follow the lanes of a vector */
/* *to += x * y, for each lane, with one rounding. */
ALWAYS void add_fused(doubles *to, double x, const doubles *y) {
  *to = (doubles){fma(x, (*y)[0], (*to)[0]), fma(x, (*y)[1], (*to)[1]), fma(x, (*y)[2], (*to)[2]),
                  fma(x, (*y)[3], (*to)[3])};
}
/* NOLINTEND(clang-analyzer-core.CallAndMessage) */

/* Of the two ways to find what a head lost, both bound it, and the lesser is exact if it can be. */
ALWAYS void add_signed(bool wide, doubles *to, const doubles *x, double factor) {
  const doubles product = factor * *x, before = *to, sum = before + product;
  *to = sum;
  if (!wide) return;
  const doubles one = (before - sum) + product, other = (product - sum) + before;
  const masks less = one < other;
  doubles rest = -product;
  add_fused(&rest, factor, x);
  to[TAILS] += (doubles)(((masks)one & less) | ((masks)other & ~less)) + (rest + factor * x[TAILS]);
}

ALWAYS void add_cell(bool wide, doubles *to, const doubles *from, double weight) {
  const bool swaps = weight < 0;
  const doubles plus[] = {
      swaps ? from[MINUS] : from[PLUS], {0}, wide ? from[TAILS + swaps] : from[PLUS]};
  const doubles minus[] = {
      swaps ? from[PLUS] : from[MINUS], {0}, wide ? from[TAILS + !swaps] : from[PLUS]};
  add_signed(wide, to + PLUS, plus, fabs(weight));
  add_signed(wide, to + MINUS, minus, fabs(weight));
}

ALWAYS float float_at(const char *at, vsum_dtype dtype) {
  const vsum_format format = vsum_format_of(dtype);
  const uint64_t bits = vsum_load_bits(at, format.size);
  if (dtype == VSUM_F16) return (float)vsum_widen(vsum_decode(bits, format));
  const uint32_t word = (uint32_t)bits << (dtype == VSUM_BF16 ? 16 : 0);
  float value = 0;
  memcpy(&value, &word, sizeof value);
  return value;
}

/* The element at this offset in each plane. */
ALWAYS void load(vsum_dtype dtype, const char *const planes[LANES], int64_t offset, doubles *x) {
  const int64_t at = offset * vsum_format_of(dtype).size;
  if (dtype == VSUM_F64) {
    *x = (doubles)(masks){
        (int64_t)vsum_load_bits(planes[0] + at, 8), (int64_t)vsum_load_bits(planes[1] + at, 8),
        (int64_t)vsum_load_bits(planes[2] + at, 8), (int64_t)vsum_load_bits(planes[3] + at, 8)};
  } else {
    *x = (doubles){float_at(planes[0] + at, dtype), float_at(planes[1] + at, dtype),
                   float_at(planes[2] + at, dtype), float_at(planes[3] + at, dtype)};
  }
}

ALWAYS void add_values(bool wide, doubles *to, const doubles *x, double weight, double minus_one) {
  const doubles plus[] = {weight < 0 ? *x * minus_one : *x, {0}, {0}};
  const doubles minus[] = {plus[0] * minus_one, {0}, {0}};
  add_signed(wide, to + PLUS, plus, fabs(weight));
  add_signed(wide, to + MINUS, minus, fabs(weight));
}

typedef struct taps {
  const vsum_tap *next, *end;
} taps;

ALWAYS taps taps_of(const vsum_band *band, int64_t target) {
  const vsum_span span = band->spans[target];
  return (taps){band->taps + span.first, band->taps + span.first + span.count};
}

/* Sets the line to the weighted sum of the tile's rows, from source `begin` on. */
ALWAYS void add_rows(vsum_dtype dtype, const tile *t, const char *const planes[LANES],
                     int64_t begin, int64_t count, doubles *line) {
  const bool wide = dtype == VSUM_F64;
  const vsum_band *bands = t->job->bands;
  const int64_t step = bands[0].source_stride, cell = cell_size(wide);
  const double minus_one = t->minus_one;
  const size_t bytes = (size_t)(count * cell) * sizeof *line;
  doubles slab[PIECE * MOST_CELL];
  memset(line, 0, bytes);
  for (taps depth = taps_of(&bands[2], t->first.targets[2]); depth.next < depth.end; ++depth.next) {
    doubles *to = depth.next->weight == 1 ? line : memset(slab, 0, bytes);
    for (taps rows = taps_of(&bands[1], t->first.targets[1]); rows.next < rows.end; ++rows.next) {
      const int64_t first = begin * step + rows.next->source * bands[1].source_stride +
                            depth.next->source * bands[2].source_stride;
      const double weight = rows.next->weight;
      for (int64_t j = 0; j < count; ++j) {
        doubles x;
        load(dtype, planes, first + j * step, &x);
        add_values(wide, to + j * cell, &x, weight, minus_one);
      }
    }
    for (int64_t j = 0; j < count && to == slab; ++j)
      add_cell(wide, line + j * cell, slab + j * cell, depth.next->weight);
  }
}

/* The sources that some target has yet to take, along the last axis. */
typedef struct range {
  int64_t begin, end;
} range;

ALWAYS void extend(range *all, taps left) {
  if (left.next == left.end) return;
  if (left.next->source < all->begin) all->begin = left.next->source;
  if (left.end[-1].source >= all->end) all->end = left.end[-1].source + 1;
}

ALWAYS void add_weighted(vsum_dtype dtype, tile *t, const char *const planes[LANES], taps *left,
                         range all) {
  const bool wide = dtype == VSUM_F64;
  const int cell = cell_size(wide), count = t->count;
  doubles line[PIECE * MOST_CELL];
  while (all.begin < all.end) {
    const range piece = {all.begin, vsum_clamp(all.end, 0, all.begin + PIECE)};
    add_rows(dtype, t, planes, piece.begin, piece.end - piece.begin, line);
    all = (range){INT64_MAX, 0};
    for (int k = 0; k < count; ++k) {
      doubles *to = t->sums + k * cell,
              sum[MOST_CELL] = {to[PLUS], to[MINUS], to[wide * TAILS], to[wide * (TAILS + 1)]};
      taps own = left[k];
      for (; own.next < own.end && own.next->source < piece.end; ++own.next)
        add_cell(wide, sum, line + (own.next->source - piece.begin) * cell, own.next->weight);
      for (int i = 0; i < cell; ++i) to[i] = sum[i];
      extend(&all, left[k] = own);
    }
  }
}

/* Each source goes to the place that it names, if that is in the tile and in the source's window.
 */
ALWAYS void add_chosen(vsum_dtype dtype, tile *t, const char *const planes[LANES], const taps *own,
                       range all) {
  static const masks only[LANES] = {{-1, 0, 0, 0}, {0, -1, 0, 0}, {0, 0, -1, 0}, {0, 0, 0, -1}};
  const bool wide = dtype == VSUM_F64;
  const vsum_map_job *job = t->job;
  const vsum_band *bands = job->bands;
  const uint64_t first = (uint64_t)vsum_number_of(job, t->first), count = (uint64_t)t->count;
  for (taps depth = taps_of(&bands[2], t->first.targets[2]); depth.next < depth.end; ++depth.next) {
    for (taps rows = taps_of(&bands[1], t->first.targets[1]); rows.next < rows.end; ++rows.next) {
      const int64_t row =
          depth.next->source * bands[2].source_stride + rows.next->source * bands[1].source_stride;
      /* Few of a row's sources name this row, and a branch could not foresee which. */
      for (int64_t begin = all.begin; begin < all.end; begin += PIECE) {
        struct {
          int64_t source;
          int lane, k;
        } found[PIECE * LANES + 1];
        int matches = 0;
        for (int64_t j = begin; j < vsum_clamp(all.end, 0, begin + PIECE); ++j) {
          for (int lane = 0; lane < LANES; ++lane) {
            const uint64_t k =
                (uint64_t)job->chosen[t->source_offsets[lane] + row + j * bands[0].source_stride] -
                first;
            found[matches].source = j;
            found[matches].lane = lane;
            found[matches].k = (int)(k % TILE);
            matches += k < count;
          }
        }
        for (int i = 0; i < matches; ++i) {
          const taps window = own[found[i].k];
          if (window.next == window.end || found[i].source < window.next->source ||
              found[i].source > window.end[-1].source)
            continue;
          doubles x;
          load(dtype, planes, row + found[i].source * bands[0].source_stride, &x);
          x = (doubles)((masks)x & only[found[i].lane]);
          add_values(wide, t->sums + found[i].k * cell_size(wide), &x, 1, t->minus_one);
        }
      }
    }
  }
}

ALWAYS void divide(bool wide, doubles *cell, int64_t divisor) {
  const double n = (double)divisor;
  for (int sign = PLUS; sign <= MINUS; ++sign) {
    doubles rest = cell[sign];
    cell[sign] = rest / n;
    if (!wide) continue;
    add_fused(&rest, -n, &cell[sign]);
    cell[TAILS + sign] = (cell[TAILS + sign] + rest) / n;
  }
}

ALWAYS void bound_as(vsum_dtype dtype, tile *t) {
  const bool wide = dtype == VSUM_F64;
  const vsum_map_job *job = t->job;
  const vsum_band *bands = job->bands;
  const int count = t->count, first = t->first.targets[0];
  const char *planes[LANES];
  for (int i = 0; i < LANES; ++i)
    planes[i] = job->source + t->source_offsets[i] * vsum_format_of(dtype).size;
  taps left[TILE];
  range all = {INT64_MAX, 0};
  for (int k = 0; k < count; ++k) extend(&all, left[k] = taps_of(bands, first + k));
  memset(t->sums, 0, (size_t)(count * cell_size(wide)) * sizeof *t->sums);
  job->chosen ? add_chosen(dtype, t, planes, left, all) : add_weighted(dtype, t, planes, left, all);
  const int64_t outer = job->divisor * bands[1].spans[t->first.targets[1]].divisor *
                        bands[2].spans[t->first.targets[2]].divisor;
  for (int k = 0; k < count && (outer != 1 || bands[0].axis.counts); ++k)
    divide(wide, t->sums + k * cell_size(wide), outer * bands[0].spans[first + k].divisor);
}

/* As vsum_narrow, for each lane. For bf16, rounding to odd first leaves one true rounding. */
ALWAYS void narrow(vsum_format format, const doubles *x, masks *bits) {
  const floats near = __builtin_convertvector(*x, floats);
  *bits = __builtin_convertvector((words)near, masks);
  if (format.size == 4) return;
  const doubles back = __builtin_convertvector(near, doubles);
  const masks inexact = back != *x, odd = (*bits + (inexact & ((back > *x) ^ (*x < 0)))) | -inexact;
  *bits = (odd + 0x7fff + (odd >> 16 & 1)) >> 16;
  for (int i = 0; i < LANES && format.exponent_bits != 8; ++i)
    (*bits)[i] = vsum_narrow((*x)[i], format);
}

static __attribute__((noinline)) void redo(const tile *t, int k, int lane, bool is_nan, void *out) {
  const vsum_test test = vsum_test_for((vsum_result){VSUM_ENDING_NONE, t->job->out_dtype, 0}, 1);
  vsum_pixel pixel = t->first;
  pixel.targets[0] += k;
  is_nan ? vsum_store_bits(test.nan, out, test.format.size)
         : vsum_map_exactly(t->job, t->source_offsets[lane], pixel, out);
}

ALWAYS void finish_as(vsum_dtype dtype, const tile *t) {
  const bool wide = dtype == VSUM_F64;
  const vsum_band *bands = t->job->bands;
  const vsum_format format = vsum_format_of(dtype);
  const int64_t size = format.size, step = bands[0].out_stride * size;
  char *row = t->job->out, *planes[LANES];
  for (int a = 0; a < VSUM_MAP_AXES; ++a) row += t->first.targets[a] * bands[a].out_stride * size;
  for (int i = 0; i < LANES; ++i) planes[i] = row + t->out_offsets[i] * size;
  for (int k = 0, count = t->count; k < count; ++k) {
    const doubles *cell = t->sums + k * cell_size(wide);
    const doubles high = (wide ? cell[PLUS] + cell[TAILS] : cell[PLUS]) + 0.0;
    const doubles low = 0.0 - (wide ? cell[MINUS] + cell[TAILS + MINUS] : cell[MINUS]);
    masks bits = (masks)high, doubts = high - low != 0;
    if (!wide) {
      narrow(format, &high, &bits);
      narrow(format, &low, &doubts);
      doubts = (doubts != bits) | ~(low <= high);
    }
    for (int i = 0; i < LANES; ++i)
      vsum_store_bits((uint64_t)bits[i], planes[i] + k * step, format.size);
    if (!(doubts[0] | doubts[1] | doubts[2] | doubts[3])) continue;
    for (int i = 0; i < LANES; ++i) {
      if (doubts[i]) redo(t, k, i, !wide && isnan(high[i]), planes[i] + k * step);
    }
  }
}

/* The two steps are called apart, so that no arithmetic can move across a change of the rounding.
 */
typedef struct steps {
  void (*bound)(tile *t);
  void (*finish)(const tile *t);
} steps;

#define WITH_TYPE(step, dtype, t)              \
  ((dtype) == VSUM_F32    ? step(VSUM_F32, t)  \
   : (dtype) == VSUM_F64  ? step(VSUM_F64, t)  \
   : (dtype) == VSUM_BF16 ? step(VSUM_BF16, t) \
                          : step(VSUM_F16, t))

#define DEFINE_STEPS(name, ...)                                           \
  static __attribute__((__VA_ARGS__)) void bound_##name(tile *t) {        \
    WITH_TYPE(bound_as, t->job->dtype, t);                                \
  }                                                                       \
  static __attribute__((__VA_ARGS__)) void finish_##name(const tile *t) { \
    WITH_TYPE(finish_as, t->job->out_dtype, t);                           \
  }                                                                       \
  static const steps name = {bound_##name, finish_##name}

DEFINE_STEPS(portable, noinline, flatten);
#ifdef __x86_64__
DEFINE_STEPS(fastest, noinline, flatten, target("avx2,fma"));
#else
#define fastest portable
#endif

static int64_t groups_in(const vsum_map_job *job) {
  return (job->planes[0] * job->planes[1] + LANES - 1) / LANES;
}

static void set_planes(int64_t group, tile *t) {
  const vsum_map_job *job = t->job;
  for (int i = 0; i < LANES; ++i) {
    const int64_t plane = vsum_clamp(group * LANES + i, 0, job->planes[0] * job->planes[1] - 1);
    const int64_t channel = plane % job->planes[0], member = plane / job->planes[0];
    t->source_offsets[i] = channel * job->source_strides[0] + member * job->source_strides[1];
    t->out_offsets[i] = channel * job->out_strides[0] + member * job->out_strides[1];
  }
}

/* Tiles go in the order of their outputs. If channels come last, a *run* of groups of planes takes
 * each tile in turn, while its cache lines are at hand. */
static void do_share_of_tiles(vsum_parts *parts, int32_t part) {
  static const volatile double minus_one = -1;
  const vsum_map_job *job = parts->work;
  const vsum_band *bands = job->bands;
  const steps step = vsum_current_loops() == &vsum_portable_loops ? portable : fastest;
  const int64_t run = job->out_strides[0] == 1 ? 8 : 1, groups = groups_in(job);
  const int64_t in_row = (bands[0].targets + TILE - 1) / TILE,
                in_plane = in_row * bands[1].targets * bands[2].targets;
  const int64_t count = (groups + run - 1) / run * in_plane,
                end = vsum_share(count, 1, part + 1, parts->count);
  const int mode = fegetround(); /* on x86-64 that of the x87 unit, which is still the caller's */
  tile t = {.job = job, .minus_one = minus_one};
  for (int64_t i = vsum_share(count, 1, part, parts->count); i < end; ++i) {
    const int64_t row = i % in_plane / in_row, first = i / in_plane * run;
    t.first = (vsum_pixel){{(int32_t)(i % in_row * TILE), (int32_t)(row % bands[1].targets),
                            (int32_t)(row / bands[1].targets)}};
    t.count = (int)vsum_clamp(bands[0].targets - t.first.targets[0], 0, TILE);
    for (int64_t group = first; group < vsum_clamp(groups, 0, first + run); ++group) {
      set_planes(group, &t);
      fesetround(FE_UPWARD);
      step.bound(&t);
      fesetround(FE_TONEAREST);
      step.finish(&t);
    }
  }
  fesetround(mode);
}

static void fill_in_share(vsum_parts *parts, int32_t part) {
  const vsum_map_job *job = parts->work;
  for (const vsum_band *band = job->bands; band < job->bands + VSUM_MAP_AXES; ++band) {
    const int64_t end = vsum_share(band->targets, 1, part + 1, parts->count);
    for (int64_t i = vsum_share(band->targets, 1, part, parts->count); i < end; ++i)
      vsum_fill_in(band, i);
  }
}

vsum_status vsum_map_on_cpu(vsum_map_job *job, const vsum_memory *memory,
                            const vsum_threads *threads) {
  enum { TERMS_PER_TAP = 64 }; /* in the time that each takes */
  const int64_t planes = job->planes[0] * job->planes[1];
  if (!planes) return VSUM_OK;
  static_assert(sizeof(vsum_span) == sizeof(vsum_tap), "the tables share one array");
  int64_t entries = 0, terms = planes;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    const vsum_band *band = &job->bands[a];
    entries += band->targets + vsum_most_taps(band);
    terms = vsum_clamp(terms, 0, INT32_MAX) * (band->sources + band->targets);
  }
  vsum_tap *next = memory->scratch(memory->owner, (size_t)entries * sizeof *next);
  if (!next) return VSUM_ERROR_MEMORY;
  for (vsum_band *band = job->bands; band < job->bands + VSUM_MAP_AXES; ++band) {
    band->spans = (vsum_span *)next;
    band->taps = next + band->targets;
    next = band->taps + vsum_most_taps(band);
  }
  vsum_run_parts(threads, vsum_parts_for(threads, entries * TERMS_PER_TAP), fill_in_share, job);
  vsum_run_parts(threads, vsum_parts_for(threads, terms), do_share_of_tiles, job);
  return VSUM_OK;
}
