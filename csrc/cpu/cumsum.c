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
  PATCH = VSUM_BUNDLE * BLOCK, /* elements of some lines, which are copied together */
  SUM_BITS = 52, /* a unit is chosen so that the sums are below 2^52 of it, with one to spare */
  MOST_PIECES = 16
};

/* What a block's plain sums may lose, as a part of a bound on them. */
#define PLAIN_ERROR 0x1p-45
static_assert(BLOCK / 2 + 4 < 256, "an element is in fewer than 256 of add_prefixes' additions");
static_assert(BLOCK % VSUM_PEEL_UNIT == 0 && (int)BLOCK <= VSUM_STRIP,
              "a padded block fits and peels");
static_assert((MOST_PIECES - 1) * (SUM_BITS - 11) > 277 + 40,
              "a round leaves a part in 2^41 of a block's size, and the first may take nothing");

/* The sum is high + low, within twice the slack. */
typedef struct estimate {
  double high, low, slack;
} estimate;

typedef struct line {
  uint64_t integer; /* the sum, if it wraps */
  estimate sum;
  vsum_digits digits; /* they hold the sum unless the slack is zero */
  int32_t words[VSUM_MOST_WORDS];
} line;

typedef struct block {
  _Alignas(64) double values[BLOCK];
  vsum_estimates sums;
  const vsum_cumsum_job *job;
  const vsum_loops *loops;
  int64_t count;
  const char *elements; /* adjacent, as are the outputs, which lie apart from them */
  char *outputs;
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

/* The unit for sums up to a positive bound. */
static double unit_for(double bound) {
  return vsum_power_of_two((int)(vsum_bits_of(bound) >> 52) - 1023 + 1 - SUM_BITS);
}

/* Gives pieces whose sum is exactly that of a block of this size, and returns how many. */
static int peel(block *b, double size, double pieces[MOST_PIECES]) {
  int64_t padded = b->count;
  widen(b, VSUM_F64);
  for (; padded % VSUM_PEEL_UNIT; ++padded) b->values[padded] = 0;
  int count = 0;
  for (double left = size; left != 0; ++count) {
    const double unit = unit_for(VSUM_PEEL_UNIT * left);
    int64_t units = 0;
    left = b->loops->peel(b->values, padded, 0x1.8p52 * unit, &units);
    pieces[count] = (double)units * unit;
  }
  return count;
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
  vsum_prefixes prefixes = {b->elements, b->job->dtype, b->count,
                            length,      before.high,   b->sums.high};
  if (!vsum_is_f32_or_half(prefixes.dtype)) {
    widen(b, VSUM_F64);
    prefixes.x = (const char *)b->values;
    prefixes.dtype = VSUM_F64;
  }
  const vsum_extent extent = b->loops->add_prefixes(&prefixes);
  const double bound = extent.size + fabs(before.high) + 0x1p-200;
  if (!isfinite(bound + before.slack)) return false;

  /* No addition rounds if all that it adds are whole units. */
  const double unit = unit_for(bound), units = before.high / unit;
  const bool is_whole = extent.grain >= unit && units == (double)(int64_t)units;
  const double error = 2 * (fabs(before.low) + before.slack) + (is_whole ? 0 : bound * PLAIN_ERROR);
  if (!b->loops->round_prefixes(b->sums.high, b->count, error, b->job->out_dtype, b->outputs))
    return false;
  if (!l) return true;
  double pieces[MOST_PIECES];
  pieces[0] = b->sums.high[b->count - 1] - before.high;
  const int count = is_whole ? 1 : peel(b, extent.size, pieces);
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
    if (vsum_is_f32_or_half(b->job->dtype) && isfinite(b->values[i])) {
      vsum_digits_add_float(&l->digits, (float)b->values[i]);
    } else {
      const uint64_t bits = vsum_load_bits(b->elements + i * format.size, format.size);
      vsum_digits_add(&l->digits, vsum_decode(bits, format));
    }
    round_digits(b, l, i);
  }
  l->sum = (estimate){0, 0, vsum_digits_flags(&l->digits) ? INFINITY : 0};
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

static bool is_narrow(const vsum_cumsum_job *job) {
  return vsum_format_of(job->dtype).size < 8 && vsum_is_f32_or_half(job->out_dtype);
}

static void start_line(const vsum_cumsum_job *job, line *l) {
  l->integer = 0;
  l->sum = (estimate){0, 0, 0};
  l->digits = vsum_digits_at(l->words, 1, vsum_total_of(job->dtype));
}

static void sum_block(block *b, line *l) {
  if (b->job->out_dtype == VSUM_I64) {
    wrap(b, l);
  } else if (!(is_narrow(b->job) && try_plainly(b, l)) && !try_compensated(b, l)) {
    redo(b, l);
  }
}

/* The same `count` places of `width` lines. It is *packed* if those follow each other in memory. */
typedef struct patch {
  int64_t count, width;
  const char *x;
  char *out;
} patch;

/* For a packed patch. `lines` is null if they are whole, and then several may share a block. */
static void sum_packed(block *b, patch p, line *lines) {
  const vsum_cumsum_job *job = b->job;
  const int64_t together = !lines && is_narrow(job) ? BLOCK / p.count : 0;
  for (int64_t i = 0, tried = 0; i < p.width;) {
    b->elements = p.x + i * p.count * vsum_format_of(job->dtype).size;
    b->outputs = p.out + i * p.count * vsum_format_of(job->out_dtype).size;
    if (together && i == tried) {
      tried = vsum_min(i + together, p.width);
      b->count = (tried - i) * p.count;
      if (try_plainly(b, NULL)) i = tried;
      continue;
    }
    line whole;
    if (!lines) start_line(job, &whole);
    b->count = p.count;
    sum_block(b, lines ? &lines[i] : &whole);
    ++i;
  }
}

/* The steps of an array, in elements: within the inner loop, and then the outer. */
typedef struct steps {
  int64_t inner, outer;
} steps;

INLINE void copy_as(char *to, steps to_steps, const char *from, steps from_steps, steps counts,
                    int64_t size) {
  for (int64_t j = 0; j < counts.outer; ++j) {
    for (int64_t i = 0; i < counts.inner; ++i) {
      memcpy(to + (i * to_steps.inner + j * to_steps.outer) * size,
             from + (i * from_steps.inner + j * from_steps.outer) * size, (size_t)size);
    }
  }
}

/* Packs a patch of x, or unpacks one of the outputs, in the order of that array's memory. */
static void copy(const vsum_cumsum_job *job, int array, patch p, char *to, const char *from) {
  const int64_t along = job->along.strides[array], apart = job->lines.dims->strides[array];
  const int size = vsum_format_of(array == VSUM_X ? job->dtype : job->out_dtype).size;
  const bool across = p.width > 1 && vsum_rank_of(apart) < vsum_rank_of(along);
  const steps counts = across ? (steps){p.width, p.count} : (steps){p.count, p.width};
  const steps packed = across ? (steps){p.count, 1} : (steps){1, p.count};
  const steps strided = across ? (steps){apart, along} : (steps){along, apart};
  const steps to_steps = array == VSUM_X ? packed : strided;
  const steps from_steps = array == VSUM_X ? strided : packed;
  if (!across && along == 1 && p.count * size >= 64) {
    for (int64_t j = 0; j < p.width; ++j) {
      memcpy(to + j * to_steps.outer * size, from + j * from_steps.outer * size,
             (size_t)(p.count * size));
    }
    return;
  }
  if (size == 1) copy_as(to, to_steps, from, from_steps, counts, 1);
  if (size == 2) copy_as(to, to_steps, from, from_steps, counts, 2);
  if (size == 4) copy_as(to, to_steps, from, from_steps, counts, 4);
  if (size == 8) copy_as(to, to_steps, from, from_steps, counts, 8);
}

static bool is_packed(const vsum_cumsum_job *job, int array, patch p) {
  return job->along.strides[array] == 1 &&
         (p.width == 1 || job->lines.dims->strides[array] == p.count);
}

static void sum_patch(block *b, patch p, line *lines) {
  const vsum_cumsum_job *job = b->job;
  _Alignas(64) char elements[PATCH * 8], outputs[PATCH * 8];
  patch packed = p;
  if (!is_packed(job, VSUM_X, p) || p.x == p.out) {
    copy(job, VSUM_X, p, elements, p.x);
    packed.x = elements;
  }
  if (!is_packed(job, VSUM_OUT, p)) packed.out = outputs;
  sum_packed(b, packed, lines);
  if (packed.out != p.out) copy(job, VSUM_OUT, p, p.out, outputs);
}

static void sum_lines(block *b, vsum_place place, int64_t width) {
  const vsum_cumsum_job *job = b->job;
  const bool are_whole = job->along.size <= BLOCK;
  line lines[VSUM_BUNDLE];
  for (int64_t i = 0; i < width && !are_whole; ++i) start_line(job, &lines[i]);
  for (int64_t first = 0; first < job->along.size; first += BLOCK) {
    const vsum_place at = vsum_step(place, &job->along, first);
    const patch p = {vsum_min(job->along.size - first, BLOCK), width,
                     job->x + at.offsets[VSUM_X] * vsum_format_of(job->dtype).size,
                     job->out + at.offsets[VSUM_OUT] * vsum_format_of(job->out_dtype).size};
    sum_patch(b, p, are_whole ? NULL : lines);
  }
}

static void sum_part(vsum_parts *parts, int32_t part) {
  const vsum_cumsum_job *job = parts->work;
  const int64_t length = job->along.size, count = job->lines.count;
  const int64_t bundle = vsum_has_columns(job) ? VSUM_BUNDLE : 1; /* lines that share cache lines */
  const int64_t widest = length <= BLOCK ? PATCH / length : bundle;
  int64_t begin = vsum_share(count, bundle, part, parts->count);
  const int64_t end = vsum_share(count, bundle, part + 1, parts->count);
  block b;
  b.job = job;
  b.loops = vsum_current_loops();
  for (int64_t i = 0; i < vsum_min(count * length + VSUM_WIDEST, BLOCK); ++i) {
    b.sums.high[i] = b.sums.low[i] = b.sums.rounded[i] = 0;
    b.sums.least[i] = 1;
  }
  vsum_cursor cursor;
  vsum_seek(&cursor, vsum_indices_of(&job->lines, (vsum_place){{0}}, begin, end));
  for (int64_t width = 0; begin < end; begin += width) {
    width = vsum_run_length(&cursor, vsum_min(end - begin, widest));
    sum_lines(&b, cursor.place, width);
    vsum_advance(&cursor, width);
  }
}

void vsum_cumsum_on_cpu(const vsum_cumsum_job *job, const vsum_threads *threads) {
  const int64_t worth = vsum_parts_for(threads, job->lines.count * job->along.size);
  vsum_run_parts(threads, (int32_t)vsum_min(worth, job->lines.count), sum_part, (void *)job);
}
