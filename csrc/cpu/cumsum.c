/* Running sums on the CPU. A thread takes whole lines, a block of elements at a time.
 *
 * Each output is estimated: by plain sums in fp64 if the types are narrow, and otherwise or failing
 * that by compensated ones. A block with an output still in doubt is redone in digits. */
#include "cpu/cumsum.h"

#include "core/digits.h"
#include "cpu/plan/threads.h"
#include "cpu/read/read.h"

#define INLINE static inline __attribute__((always_inline))

enum {
  BLOCK = 256,
  SUM_BITS = 52, /* a unit is chosen so that the sums are below 2^52 of it, with one to spare */
  MOST_PIECES = 16
};

/* What a block's plain sums may lose, as a part of a bound on them. */
#define PLAIN_ERROR 0x1p-46
static_assert(BLOCK / 4 + 3 < 128, "an element is in fewer than 128 of sum_plainly's additions");
static_assert(BLOCK % VSUM_PEEL_UNIT == 0 && (int)BLOCK <= VSUM_STRIP, "a padded block fits and peels");
static_assert((MOST_PIECES - 1) * (SUM_BITS - 11) > 277 + 40,
              "a round leaves a part in 2^41 of a block's size, and the first may take nothing");

/* The sum is high + low, within twice the slack. */
typedef struct estimate {
  double high, low, slack;
} estimate;

typedef struct line {
  const char *x;
  char *out;
  uint64_t integer; /* the sum, if it wraps */
  estimate sum;
  vsum_digits digits; /* they hold the sum unless the slack is zero */
  int32_t words[VSUM_MOST_WORDS];
} line;

typedef struct block {
  const vsum_cumsum_job *job;
  const vsum_loops *loops;
  int64_t count;
  const char *elements; /* adjacent: in the input, or in `gathered` */
  _Alignas(64) double values[BLOCK];
  vsum_estimates sums;
  double plain_error; /* which all of those have, with no low part; or NaN */
  char gathered[BLOCK * 8], outputs[BLOCK * 8];
} block;

/* *sum += x, and returns what rounding lost: Knuth's two-sum. An overflow gives NaN. */
INLINE double add_exactly(double *sum, double x) {
  const double before = *sum, taken = (*sum += x) - before;
  return (before - (*sum - taken)) + (x - taken);
}

INLINE void add_to_estimate(estimate *sum, double x) {
  sum->slack += fabs(add_exactly(&sum->low, add_exactly(&sum->high, x)));
}

/* Sets the block's outputs from its sums, and returns whether all are certain. */
static bool certify(block *b) {
  int16_t doubts[BLOCK];
  const vsum_outputs to = {.result = {VSUM_ENDING_NONE, b->job->out_dtype, 0},
                           .times = 1,
                           .precision = VSUM_NEVER_SETTLED,
                           .out = b->outputs,
                           .stride = 1,
                           .doubts = doubts};
  return !b->loops->certify(&b->sums, b->count, &to);
}

static void widen(block *b, vsum_dtype as) {
  b->loops->widen(b->elements, b->job->dtype, b->count, VSUM_PREFETCH_BYTES / 4, as, b->values);
}

/* Four at a time, since each addition to `sum` waits for the last. */
static void sum_plainly(double sum, const double *restrict x, int64_t count, double *restrict sums) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const double pair = x[i] + x[i + 1];
    sums[i] = sum + x[i];
    sums[i + 1] = sum + pair;
    sums[i + 2] = sums[i + 1] + x[i + 2];
    sums[i + 3] = sum += pair + (x[i + 2] + x[i + 3]);
  }
  for (; i < count; ++i) sums[i] = sum += x[i];
}

/* The unit for sums up to a positive bound. */
static double unit_for(double bound) {
  return vsum_power_of_two((int)(vsum_bits_of(bound) >> 52) - 1023 + 1 - SUM_BITS);
}

/* Moves whole units of the values to *piece, and returns a bound on the magnitudes that are left.
 */
static double peel(block *b, int64_t padded, double unit, double *piece) {
  int64_t units = 0;
  const double left = b->loops->peel(b->values, padded, 0x1.8p52 * unit, &units);
  *piece = (double)units * unit;
  return VSUM_PEEL_UNIT * left;
}

/* Before a line's estimate stops being exact. */
static void keep_digits(line *l) {
  if (l->sum.slack != 0) return;
  vsum_digits_clear(&l->digits);
  vsum_digits_add_double(&l->digits, l->sum.high);
  vsum_digits_add_double(&l->digits, l->sum.low);
}

/* Adds values whose sum is exactly that of a block. */
static void advance(line *l, estimate after, const double *values, int64_t count) {
  if (after.slack != 0) {
    keep_digits(l);
    for (int64_t i = 0; i < count; ++i) vsum_digits_add_double(&l->digits, values[i]);
  }
  after.low = add_exactly(&after.high, after.low);
  l->sum = after;
}

/* These two set the block's outputs and advance the line; or return false, and leave the line. With
 * none, this one takes a block of whole lines. */
static bool try_plainly(block *b, line *l) {
  const estimate before = l ? l->sum : (estimate){0, 0, 0};
  const int64_t length = l ? b->count : b->job->along.size;
  int64_t padded = b->count;
  widen(b, VSUM_F64);
  for (; padded % VSUM_PEEL_UNIT; ++padded) b->values[padded] = 0;
  for (int64_t i = 0; i < b->count; i += length) sum_plainly(before.high, b->values + i, length, b->sums.high + i);
  double sizes[2], pieces[MOST_PIECES];
  b->loops->make_terms(VSUM_TERM_VALUE, b->values, b->values, padded, NULL, sizes);
  const double size = VSUM_PEEL_UNIT * sizes[0], bound = size + fabs(before.high) + 0x1p-200;
  if (!isfinite(bound + before.slack)) return false;

  /* No addition rounds if all that it adds are whole units. */
  const double unit = unit_for(bound), units = before.high / unit;
  double left = peel(b, padded, unit, pieces);
  const bool is_whole = left == 0 && units == (double)(int64_t)units;
  const double error = 2 * (fabs(before.low) + before.slack) + (is_whole ? 0 : bound * PLAIN_ERROR);
  if (error != b->plain_error) {
    for (int i = 0; i < BLOCK; ++i) b->sums.rounded[i] = error * 0x1p52;
    if (isnan(b->plain_error)) memset(b->sums.low, 0, BLOCK * sizeof *b->sums.low);
    b->plain_error = error;
  }
  if (!certify(b)) return false;
  if (!l) return true;
  int count = 1;
  while (left != 0) left = peel(b, padded, unit_for(left), &pieces[count++]);
  estimate after = before;
  for (int i = 0; i < count; ++i) add_to_estimate(&after, pieces[i]);
  advance(l, after, pieces, count);
  return true;
}

static bool try_compensated(block *b, line *l) {
  estimate after = l->sum;
  widen(b, VSUM_F64);
  for (int64_t i = 0; i < b->count; ++i) {
    add_to_estimate(&after, b->values[i]);
    b->sums.high[i] = after.high;
    b->sums.low[i] = after.low;
    b->sums.rounded[i] = after.slack * 0x1p53;
  }
  b->plain_error = NAN;
  if (!isfinite(after.slack + (after.high + after.low)) || !certify(b)) return false;
  advance(l, after, b->values, b->count);
  return true;
}

static void round_digits(block *b, const line *l, int64_t i) {
  const int size = vsum_format_of(b->job->out_dtype).size;
  vsum_store_bits(vsum_digits_round(&l->digits, b->job->out_dtype), b->outputs + i * size, size);
}

/* For a block whose values have been widened. It leaves the estimate as tight as it can be. */
static void redo(block *b, line *l) {
  const vsum_format format = vsum_format_of(b->job->dtype);
  keep_digits(l);
  for (int64_t i = 0; i < b->count; ++i) {
    if (vsum_is_f32_or_half(b->job->dtype)) {
      vsum_digits_add_float(&l->digits, (float)b->values[i]);
    } else {
      const uint64_t bits = vsum_load_bits(b->elements + i * format.size, format.size);
      vsum_digits_add(&l->digits, vsum_decode(bits, format));
    }
    round_digits(b, l, i);
  }
  l->sum = (estimate){0, 0, vsum_digits_flag(&l->digits) == VSUM_NO_FLAG ? 0 : INFINITY};
  for (int i = l->digits.limbs; (i = vsum_digits_highest(&l->digits, i)) >= 0;)
    add_to_estimate(&l->sum, vsum_worth_of_digit(l->words[i], l->digits.first + i));
}

static void wrap(block *b, line *l) {
  uint64_t sum = l->integer;
  widen(b, VSUM_I64);
  for (int64_t i = 0; i < b->count; ++i) {
    sum += vsum_bits_of(b->values[i]);
    memcpy(b->outputs + i * 8, &sum, sizeof sum);
  }
  l->integer = sum;
}

INLINE void copy_as(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                    int64_t size) {
  for (int64_t i = 0; i < count; ++i)
    memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

/* The steps are in elements. */
static void copy(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                 int size) {
  if (to_step == 1 && from_step == 1) {
    memcpy(to, from, (size_t)(count * size));
    return;
  }
  if (size == 1) copy_as(to, to_step, from, from_step, count, 1);
  if (size == 2) copy_as(to, to_step, from, from_step, count, 2);
  if (size == 4) copy_as(to, to_step, from, from_step, count, 4);
  if (size == 8) copy_as(to, to_step, from, from_step, count, 8);
}

static bool is_narrow(const vsum_cumsum_job *job) {
  return vsum_format_of(job->dtype).size < 8 && vsum_format_of(job->out_dtype).size < 8;
}

/* The outputs are written last, since they may replace the elements. */
static void sum_block(block *b, line *l, int64_t first) {
  const vsum_cumsum_job *job = b->job;
  const int size = vsum_format_of(job->dtype).size, out_size = vsum_format_of(job->out_dtype).size;
  const int64_t step = job->along.strides[VSUM_X], out_step = job->along.strides[VSUM_OUT];
  b->count = vsum_min(job->along.size - first, BLOCK);
  b->elements = l->x + first * step * size;
  if (step != 1) {
    copy(b->gathered, 1, b->elements, step, b->count, size);
    b->elements = b->gathered;
  }
  if (job->out_dtype == VSUM_I64) {
    wrap(b, l);
  } else if (!(is_narrow(job) && try_plainly(b, l)) && !try_compensated(b, l)) {
    redo(b, l);
  }
  copy(l->out + first * out_step * out_size, out_step, b->outputs, 1, b->count, out_size);
}

/* Tries some short lines of narrow types as one block. They are `apart` from each other. */
static bool try_together(block *b, const char *x, char *out, const vsum_dim *apart, int64_t lines) {
  const vsum_cumsum_job *job = b->job;
  const int size = vsum_format_of(job->dtype).size, out_size = vsum_format_of(job->out_dtype).size;
  const int64_t length = job->along.size, *steps = job->along.strides;
  const bool x_is_dense = steps[VSUM_X] == 1 && apart->strides[VSUM_X] == length;
  const bool out_is_dense = steps[VSUM_OUT] == 1 && apart->strides[VSUM_OUT] == length;
  b->count = lines * length;
  b->elements = x_is_dense ? x : b->gathered;
  for (int64_t i = 0; i < lines && !x_is_dense; ++i) {
    copy(b->gathered + i * length * size, 1, x + i * apart->strides[VSUM_X] * size, steps[VSUM_X],
         length, size);
  }
  if (!try_plainly(b, NULL)) return false;
  if (out_is_dense) copy(out, 1, b->outputs, 1, b->count, out_size);
  for (int64_t i = 0; i < lines && !out_is_dense; ++i) {
    copy(out + i * apart->strides[VSUM_OUT] * out_size, steps[VSUM_OUT],
         b->outputs + i * length * out_size, 1, length, out_size);
  }
  return true;
}

/* Some lines that are `apart` take turns, a block each, if they share cache lines. */
static void sum_lines(block *b, const char *x, char *out, const vsum_dim *apart, int64_t count) {
  const vsum_cumsum_job *job = b->job;
  const int64_t bundle = vsum_has_columns(job) ? VSUM_BUNDLE : 1;
  line lines[VSUM_BUNDLE];
  for (int64_t begin = 0; begin < count; begin += bundle) {
    const int64_t width = vsum_min(count - begin, bundle);
    for (int64_t i = 0; i < width; ++i) {
      line *l = &lines[i];
      l->x = x + (begin + i) * apart->strides[VSUM_X] * vsum_format_of(job->dtype).size;
      l->out = out + (begin + i) * apart->strides[VSUM_OUT] * vsum_format_of(job->out_dtype).size;
      l->integer = 0;
      l->sum = (estimate){0, 0, 0};
      l->digits = vsum_digits_at(l->words, 1, vsum_total_of(job->dtype));
    }
    for (int64_t first = 0; first < job->along.size; first += BLOCK) {
      for (int64_t i = 0; i < width; ++i) sum_block(b, &lines[i], first);
    }
  }
}

static void sum_part(vsum_parts *parts, int32_t part) {
  const vsum_cumsum_job *job = parts->work;
  const vsum_dim *apart = job->lines.dims;
  const int64_t unit = vsum_has_columns(job) ? VSUM_BUNDLE : 1;
  const int64_t together = is_narrow(job) ? BLOCK / job->along.size : 0;
  int64_t begin = vsum_share(job->lines.count, unit, part, parts->count);
  const int64_t end = vsum_share(job->lines.count, unit, part + 1, parts->count);
  block b;
  b.job = job;
  b.loops = vsum_current_loops();
  b.plain_error = NAN;
  for (int64_t i = 0; i < vsum_min(job->lines.count * job->along.size + VSUM_WIDEST, BLOCK); ++i) {
    b.sums.high[i] = b.sums.low[i] = b.sums.rounded[i] = 0;
    b.sums.least[i] = 1;
  }
  vsum_cursor cursor;
  vsum_seek(&cursor, vsum_indices_of(&job->lines, (vsum_place){{0}}, begin, end));
  while (begin < end) {
    const int64_t *offsets = cursor.place.offsets;
    const char *x = job->x + offsets[VSUM_X] * vsum_format_of(job->dtype).size;
    char *out = job->out + offsets[VSUM_OUT] * vsum_format_of(job->out_dtype).size;
    const int64_t count =
        vsum_run_length(&cursor, vsum_min(end - begin, together ? together : end));
    if (!together || !try_together(&b, x, out, apart, count)) sum_lines(&b, x, out, apart, count);
    vsum_advance(&cursor, count);
    begin += count;
  }
}

void vsum_cumsum_on_cpu(const vsum_cumsum_job *job, const vsum_threads *threads) {
  const int64_t worth = vsum_parts_for(threads, job->lines.count * job->along.size);
  vsum_run_parts(threads, (int32_t)vsum_min(worth, job->lines.count), sum_part, (void *)job);
}
