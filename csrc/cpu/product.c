/* A product on the CPU. A thread adds up a tile of outputs in fp64, bounds them as core/product.h
 * proves, and redoes those in doubt exactly. */
#include "cpu/product.h"

#include "core/bounds.h"
#include "cpu/plan/threads.h"

/* None of these can change a result. */
enum {
  MOST_LINES = 384,      /* on a side of a tile: a multiple of every panel's width */
  TERMS_PER_TERM = 16,   /* of a product, that take as long as one of a sum */
  OUTPUTS_PER_REDO = 128 /* whose first pass takes as long as redoing one */
};

typedef struct work {
  const vsum_product_job *job;
  const vsum_product_loops *loops;
  int64_t lines[2], counts[2]; /* of a tile, and of tiles */
  double *scratch;             /* for each part: sums, and both factors' panels */
  int64_t part_doubles;
  atomic_llong next;
} work;

typedef struct side {
  vsum_stretch stretch;
  int64_t count; /* of the lines that exist */
  bool has_adjacent_outs;
  int64_t starts[MOST_LINES], outs[MOST_LINES], biases[MOST_LINES];
  _Alignas(64) double magnitudes[MOST_LINES], greatest[MOST_LINES], units[MOST_LINES];
  double norms[MOST_LINES], widths[MOST_LINES];
} side;

typedef struct tile {
  side sides[2];
  const vsum_product_job *job;
  const vsum_product_loops *loops;
  double *sums;
  uint64_t doubts[MOST_LINES][MOST_LINES / 64]; /* by column, a bit for each row */
} tile;

static int64_t lesser_of(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static int64_t count_of(int64_t things, int64_t each) {
  return (things + each - 1) / each;
}

static inline __attribute__((always_inline)) void redo_as(const vsum_product_job *job,
                                                          vsum_dtype dtype, vsum_position output) {
  int64_t words[vsum_words_in(vsum_product_total(dtype))];
  memset(words, 0, sizeof words);
  const vsum_total total = vsum_total_at(words, vsum_product_total(dtype));
  vsum_add_terms_exactly(job, dtype, output, 0, 1, total);
  vsum_write_total(job, output, total);
}

static __attribute__((flatten)) void redo(const vsum_product_job *job, vsum_position output) {
  if (job->dtype == VSUM_F32) redo_as(job, VSUM_F32, output);
  if (job->dtype == VSUM_F64) redo_as(job, VSUM_F64, output);
  if (job->dtype == VSUM_BF16) redo_as(job, VSUM_BF16, output);
  if (job->dtype == VSUM_F16) redo_as(job, VSUM_F16, output);
}

static void locate_lines(const work *all, int64_t number, tile *t) {
  const vsum_product_job *job = t->job;
  const vsum_position batch =
      vsum_locate(&job->batch, number / all->counts[0] / all->counts[1], (vsum_position){0});
  for (int s = 0; s < 2; number /= all->counts[s++]) {
    side *it = &t->sides[s];
    const int64_t first = number % all->counts[s] * all->lines[s], width = t->loops->widths[s];
    it->count = lesser_of(all->lines[s], job->lines[s].size - first);
    it->stretch.lines = count_of(it->count, width) * width;
    it->has_adjacent_outs = true;
    for (int64_t i = 0; i < it->stretch.lines; ++i) { /* a line past the last is the last again */
      const vsum_position at =
          vsum_locate(&job->lines[s], first + lesser_of(i, it->count - 1), batch);
      it->starts[i] = at.factors[s];
      it->outs[i] = at.out - s * batch.out;
      it->has_adjacent_outs &= i >= it->count || it->outs[i] == it->outs[0] + i;
      it->biases[i] = at.bias - s * batch.bias;
      it->magnitudes[i] = it->greatest[i] = 0;
      it->units[i] = 0x1p128;
    }
  }
}

static void add_terms(tile *t, bool of_magnitudes) {
  const vsum_product_job *job = t->job;
  vsum_stretch *rows = &t->sides[0].stretch, *columns = &t->sides[1].stretch;
  rows->clears_signs = columns->clears_signs = of_magnitudes;
  for (int64_t first = 0; first < job->terms.size; first += VSUM_STRETCH) {
    const int64_t terms = lesser_of(VSUM_STRETCH, job->terms.size - first);
    rows->terms = columns->terms = terms;
    rows->is_adjacent = columns->is_adjacent = true;
    for (int64_t k = 0; k < terms; ++k) {
      const vsum_position at = vsum_locate(&job->terms, first + k, (vsum_position){0});
      rows->offsets[k] = at.factors[0];
      columns->offsets[k] = at.factors[1];
      rows->is_adjacent &= at.factors[0] == rows->offsets[0] + k;
      columns->is_adjacent &= at.factors[1] == columns->offsets[0] + k;
    }
    t->loops->pack(rows, job->dtype, t->loops->widths[0]);
    t->loops->pack(columns, job->dtype, t->loops->widths[1]);
    for (int64_t r = 0; r < rows->lines; r += t->loops->widths[0]) {
      for (int64_t c = 0; c < columns->lines; c += t->loops->widths[1]) {
        t->loops->multiply(rows->panels + r * terms, columns->panels + c * terms, terms,
                           t->sums + c * rows->lines + r, rows->lines, first == 0);
      }
    }
  }
}

static void measure_lines(side *it) {
  for (int64_t i = 0; i < it->stretch.lines; ++i) {
    const vsum_line_measure line =
        vsum_measure_line(it->magnitudes[i], it->greatest[i], it->units[i]);
    it->norms[i] = line.norm;
    it->widths[i] = line.width;
  }
}

static double bias_at(const vsum_product_job *job, int64_t offset) {
  return vsum_widen(vsum_value_at(job->bias, offset, job->out_dtype, job->bias_negated));
}

/* Writes a column's outputs, notes its doubts, and returns how many of those have a sum of zero. */
static inline __attribute__((always_inline)) int64_t write_column(tile *t, int64_t c,
                                                                  const double *lows,
                                                                  const double *highs,
                                                                  vsum_dtype out_dtype) {
  const side *rows = &t->sides[0];
  const vsum_test test = vsum_test_for((vsum_result){VSUM_ENDING_NONE, out_dtype, 0}, 1);
  char *out = t->job->out + t->sides[1].outs[c] * test.format.size;
  int64_t zeros = 0;
  memset(t->doubts[c], 0, sizeof t->doubts[c]);
  for (int64_t r = 0, count = rows->count; r < count; ++r) {
    if (out_dtype == VSUM_F32 && rows->has_adjacent_outs && r % 8 == 0) {
      r += t->loops->write_floats(lows + r, highs + r, count - r, out + rows->outs[r] * 4);
      if (r == count) break;
    }
    uint64_t bits = 0;
    if (!vsum_certify_interval_quickly((vsum_interval){lows[r], highs[r]}, test, &bits)) {
      t->doubts[c][r / 64] |= UINT64_C(1) << r % 64;
      zeros += t->sums[c * rows->stretch.lines + r] == 0;
    }
    vsum_store_bits(bits, out + rows->outs[r] * test.format.size, test.format.size);
  }
  return zeros;
}

static __attribute__((flatten)) int64_t write_outputs(tile *t) {
  const vsum_product_job *job = t->job;
  const side *rows = &t->sides[0], *columns = &t->sides[1];
  _Alignas(64) double biases[MOST_LINES] = {0}, lows[MOST_LINES], highs[MOST_LINES];
  /* The error is in proportion to the size, since no peaks are known. */
  const vsum_line_measure one = {1, VSUM_WIDEST_LINE};
  vsum_column column = {.rows = rows->stretch.lines,
                        .biases = biases,
                        .norms = rows->norms,
                        .widths = rows->widths,
                        .sign = job->negated ? -1 : 1,
                        .error_per_size = vsum_product_error(
                            one, one, INFINITY, (double)count_of(job->terms.size, VSUM_STRETCH),
                            (double)lesser_of(job->terms.size, VSUM_STRETCH))};
  int64_t zeros = 0;
  for (int64_t c = 0; c < columns->count; ++c) {
    if (job->bias && (!c || columns->biases[c] != columns->biases[c - 1])) {
      for (int64_t r = 0; r < rows->count; ++r) {
        const bool repeats = r && rows->biases[r] == rows->biases[r - 1];
        biases[r] = repeats ? biases[r - 1] : bias_at(job, rows->biases[r] + columns->biases[c]);
      }
    }
    column.sums = t->sums + c * column.rows;
    column.measure = (vsum_line_measure){columns->norms[c], (float)columns->widths[c]};
    t->loops->bound(&column, lows, highs);
    zeros += job->out_dtype == VSUM_F32    ? write_column(t, c, lows, highs, VSUM_F32)
             : job->out_dtype == VSUM_BF16 ? write_column(t, c, lows, highs, VSUM_BF16)
                                           : write_column(t, c, lows, highs, VSUM_F16);
  }
  return zeros;
}

/* With `has_magnitudes`, the sums are those of the terms' magnitudes. */
static void redo_doubts(const tile *t, bool has_magnitudes) {
  const side *rows = &t->sides[0], *columns = &t->sides[1];
  vsum_product_job bias_alone = *t->job;
  bias_alone.terms.size = 0;
  for (int64_t c = 0; c < columns->count; ++c) {
    for (int64_t first = 0; first < rows->count; first += 64) {
      for (uint64_t doubts = t->doubts[c][first / 64]; doubts; doubts &= doubts - 1) {
        const int64_t r = first + __builtin_ctzll(doubts);
        const bool is_zero = has_magnitudes && t->sums[c * rows->stretch.lines + r] == 0;
        redo(is_zero ? &bias_alone : t->job, (vsum_position){{rows->starts[r], columns->starts[c]},
                                                             rows->outs[r] + columns->outs[c],
                                                             rows->biases[r] + columns->biases[c]});
      }
    }
  }
}

static void do_tiles(vsum_parts *parts, int32_t part) {
  work *all = parts->work;
  tile t;
  t.job = all->job;
  t.loops = all->loops;
  t.sums = all->scratch + part * all->part_doubles;
  double *panels = t.sums + all->lines[0] * all->lines[1];
  for (int s = 0; s < 2; panels += all->lines[s++] * VSUM_STRETCH) {
    side *it = &t.sides[s];
    it->stretch = (vsum_stretch){.factor = t.job->factors[s],
                                 .starts = it->starts,
                                 .panels = panels,
                                 .magnitudes = it->magnitudes,
                                 .greatest = it->greatest,
                                 .units = it->units};
  }
  const int64_t tiles = all->counts[0] * all->counts[1] * t.job->batch.size;
  for (int64_t number = all->next++; number < tiles; number = all->next++) {
    locate_lines(all, number, &t);
    add_terms(&t, false);
    measure_lines(&t.sides[0]);
    measure_lines(&t.sides[1]);
    /* No bound can prove a zero whose terms are all zeros, as sparse factors make them. */
    const bool is_sparse = write_outputs(&t) * OUTPUTS_PER_REDO > all->lines[0] * all->lines[1];
    if (is_sparse) add_terms(&t, true);
    redo_doubts(&t, is_sparse);
  }
}

static void redo_share(vsum_parts *parts, int32_t part) {
  const vsum_product_job *job = ((const work *)parts->work)->job;
  const int64_t end = vsum_share(job->outputs, 1, part + 1, parts->count);
  for (int64_t i = vsum_share(job->outputs, 1, part, parts->count); i < end; ++i)
    redo(job, vsum_locate_output(job, i));
}

/* Makes the tiles as large and square as they can be, if each thread is to have its share. */
static void cut_tiles(work *all, int32_t parts) {
  const vsum_product_job *job = all->job;
  for (int s = 0; s < 2; ++s) all->counts[s] = count_of(job->lines[s].size, MOST_LINES);
  for (;;) {
    for (int s = 0; s < 2; ++s) {
      const int width = all->loops->widths[s];
      all->lines[s] = count_of(count_of(job->lines[s].size, all->counts[s]), width) * width;
    }
    const int64_t tiles = all->counts[0] * all->counts[1] * job->batch.size;
    const int longer = all->lines[1] > all->lines[0];
    if (10 * tiles >= 9 * count_of(tiles, parts) * parts ||
        all->lines[longer] <= all->loops->widths[0]) {
      break;
    }
    ++all->counts[longer];
  }
  for (int s = 0; s < 2; ++s) all->counts[s] = count_of(job->lines[s].size, all->lines[s]);
}

vsum_status vsum_product_on_cpu(const vsum_product_job *job, const vsum_memory *memory,
                                const vsum_threads *threads) {
  enum { LINE_BYTES = 64 };
  if (!job->outputs) return VSUM_OK;
  work all = {.job = job, .loops = vsum_current_product_loops()};
  const int64_t terms = lesser_of(job->outputs, INT32_MAX) * lesser_of(job->terms.size, INT32_MAX);
  if (job->dtype == VSUM_F64 || !terms) {
    vsum_run_parts(threads, vsum_parts_for(threads, terms), redo_share, &all);
    return VSUM_OK;
  }
  const int32_t parts = vsum_parts_for(threads, terms / TERMS_PER_TERM + job->outputs);
  cut_tiles(&all, parts);
  all.part_doubles = all.lines[0] * all.lines[1] + (all.lines[0] + all.lines[1]) * VSUM_STRETCH;
  char *scratch = memory->scratch(memory->owner,
                                  (size_t)(parts * all.part_doubles) * sizeof(double) + LINE_BYTES);
  if (!scratch) return VSUM_ERROR_MEMORY;
  all.scratch = (double *)(scratch + -(uintptr_t)scratch % LINE_BYTES);
  vsum_run_parts(threads, parts, do_tiles, &all);
  return VSUM_OK;
}
