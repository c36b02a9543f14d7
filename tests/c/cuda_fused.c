/* Seeded random calls of vsum_fused.h against the oracle. */
#include "arrays.h"
#include "cuda/hooks.h"
#include "cuda_bounds.h"
#include "vsum_fused.h"

static const vsum_dtype types[] = {VSUM_F32, VSUM_F64, VSUM_BF16};

static void make_vector(array *a, vsum_dtype dtype, int64_t size) {
  make_array(a, dtype, 1, &size, PLAIN, true);
}

static void set_at(const array *a, int64_t i, uint64_t bits) {
  set_bits(place_in(a, i, 0, 0), a->tensor.dtype, bits);
}

static char *sent(array *a) {
  return (char *)send(a)->data;
}

/* The first array is a tie but for its last term, which bounds lose. */
static void run_norms(vsum_dtype dtype, int count, bool squares) {
  array *all = calloc((size_t)count + 1, sizeof *all), *out = all + count;
  vsum_normed *arrays = allocate((size_t)count * sizeof *arrays);
  CHECK(all != NULL);
  make_vector(out, dtype, count);
  char *results = sent(out);
  for (int i = 0; i < count; ++i) {
    make_vector(&all[i], dtype, i ? any_length(i < 4 ? 20000 : 40) : 3);
    fill(&all[i], between(0, 4));
    for (int k = 0; k < 3 && !i; ++k) {
      const int exponents[] = {0, -facts[dtype].fraction_bits - 1, -120};
      set_at(all, k, encode((draft){.digits = TOP_DIGIT, .exponent = exponents[k]}, dtype));
    }
    const vsum_reduction norm = reduction_of(squares ? VSUM_NORM : VSUM_NORM_1, &all[i].tensor, 1,
                                             0, place_in(out, i, 0, 0), dtype);
    oracle_reduce(&norm);
    arrays[i] = (vsum_normed){sent(&all[i]), all[i].memory.sizes[0],
                              results + (int64_t)i * facts[dtype].size};
  }
  const vsum_norms norms = {arrays, count, dtype, dtype, squares, squares};
  CHECK(vsum_private_cuda_norms(&norms, &(vsum_memory){0}, card_stream) == VSUM_OK);
  CHECK(has_come_right(out));
  drop(all, count + 1);
  free(all);
  free(arrays);
}

static double double_of(exact *sum) {
  const uint64_t bits = result_bits(sum, VSUM_SUM, 0, VSUM_F64);
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint64_t quotient_bits(exact *sum, exact *total, vsum_dtype dtype) {
  const double mean = double_of(sum) / double_of(total);
  const double narrowed = dtype == VSUM_F64 ? mean : (float)mean;
  exact value = {0};
  add_product(&value, read_number((const char *)&narrowed, VSUM_F64), unit, false);
  return result_bits(&value, VSUM_SUM, 0, dtype);
}

/* If the weights cancel, each class comes once, and bounds lose their total. */
static void run_loss(vsum_dtype dtype, bool cancels) {
  enum { LOGITS, CLASSES, WEIGHTS, OUT, ARRAYS };
  const int64_t sizes[] = {cancels ? 5 : any_size(70), cancels ? 5 : any_size(5),
                           cancels || one_in(3) ? 1 : between(20, 200)};
  const bool weighs = cancels || one_in(2);
  array all[ARRAYS] = {0};
  make_array(&all[LOGITS], dtype, 3, sizes, any_style(), false);
  make_vector(&all[CLASSES], VSUM_I64, sizes[0] * sizes[2]);
  make_vector(&all[WEIGHTS], dtype, sizes[1]);
  make_vector(&all[OUT], dtype, 2);
  fill(&all[LOGITS], between(0, 4));
  fill(&all[WEIGHTS], one_in(2) ? 0 : 4);
  for (int i = 0; i < 5 && cancels; ++i) {
    const draft power = {.digits = TOP_DIGIT, .exponent = 100 - i % 3 * 100, .negative = i > 2};
    set_at(&all[WEIGHTS], i, encode(power, dtype));
  }
  vsum_loss loss = {
      .ignored = cancels || one_in(2) ? -100 : 0, .dtype = dtype, .averages = one_in(2)};
  exact sum = {0}, total = {0};
  int64_t count = 0;
  for (int64_t i = 0; i < sizes[0] * sizes[2]; ++i) {
    const int64_t own = cancels ? i : one_in(5) ? loss.ignored : below(sizes[1]);
    set_at(&all[CLASSES], i, (uint64_t)own);
    if (own == loss.ignored) continue;
    const number weight = weighs ? number_at(&all[WEIGHTS], own, 0, 0) : unit;
    add_product(&sum, number_at(&all[LOGITS], i / sizes[2], own, i % sizes[2]), weight, true);
    add_product(&total, weight, unit, false);
    ++count;
  }
  loss.out = sent(&all[OUT]);
  loss.total_weight = (char *)loss.out + facts[dtype].size;
  set_at(&all[OUT], 1, result_bits((exact[]){total}, VSUM_SUM, 0, dtype));
  set_at(&all[OUT], 0,
         weighs && loss.averages
             ? quotient_bits(&sum, &total, dtype)
             : result_bits(&sum, loss.averages ? VSUM_MEAN : VSUM_SUM, count, dtype));
  loss.x = sent(&all[LOGITS]);
  loss.classes = send(&all[CLASSES])->data;
  loss.weights = weighs ? sent(&all[WEIGHTS]) : NULL;
  memcpy(loss.sizes, sizes, sizeof sizes);
  memcpy(loss.strides, all[LOGITS].memory.strides, sizeof loss.strides);
  void *scratch = NULL;
  const vsum_memory memory = {.scratch = lend, .owner = (void *)&scratch};
  CHECK(vsum_private_cuda_loss(&loss, &memory, card_stream) == VSUM_OK);
  CHECK(has_come_right(&all[OUT]));
  if (scratch) release(scratch);
  drop(all, ARRAYS);
}

static void run_bags(void) {
  enum { INDICES, STARTS, BAGS, TARGETS, SIZES, ARRAYS };
  vsum_bags bags = {.terms = any_size(900),
                    .count = any_size(40),
                    .padding = between(-1, 1),
                    .dtype = one_in(2) ? VSUM_I64 : VSUM_I32,
                    .averages = !one_in(3)};
  bags.size_count = bags.count + one_in(2);
  array all[ARRAYS] = {0};
  for (int a = 0; a < ARRAYS; ++a)
    make_vector(&all[a], bags.dtype,
                a == STARTS  ? bags.count
                : a == SIZES ? bags.size_count
                             : bags.terms);
  bags.bags = sent(&all[BAGS]);
  bags.targets = sent(&all[TARGETS]);
  bags.sizes = sent(&all[SIZES]);
  for (int64_t bag = 0, e = 0; bag < bags.size_count; ++bag) {
    if (bag < bags.count) set_at(&all[STARTS], bag, (uint64_t)e);
    const int64_t end = bag + 1 < bags.count ? e + any_size(bags.terms - e + 1) - 1 : bags.terms;
    uint64_t size = 0;
    for (; e < end; ++e) {
      const int64_t index = below(3);
      set_at(&all[INDICES], e, (uint64_t)index);
      set_at(&all[BAGS], e, (uint64_t)bag);
      set_at(&all[TARGETS], e, (uint64_t)(index == bags.padding ? -1 : bag));
      size += index != bags.padding && bags.averages;
    }
    set_at(&all[SIZES], bag, size);
  }
  bags.indices = sent(&all[INDICES]);
  bags.starts = sent(&all[STARTS]);
  CHECK(vsum_private_cuda_bags(&bags, &(vsum_memory){0}, card_stream) == VSUM_OK);
  for (int a = BAGS; a <= SIZES; ++a) CHECK(has_come_right(&all[a]));
  drop(all, ARRAYS);
}

/* The array is [output, term, part], and the first output's numbers may be equal, or all but one.
 */
static void run_complex_variance(vsum_dtype dtype) {
  const int64_t outputs = any_size(300), terms = any_size(3000 / outputs),
                both[] = {outputs, terms, 2};
  const bool in_rows = one_in(2);
  array all[2] = {0}, *x = all, *out = all + 1;
  make_array(x, dtype, 3, both, PLAIN, false);
  make_vector(out, dtype, outputs);
  fill(x, between(0, 4));
  int64_t *strides = x->memory.strides;
  strides[0] = in_rows ? 2 * terms : 2;
  strides[1] = one_in(8) ? 0 : in_rows ? 2 : 2 * outputs;
  x->tensor.strides = strides;
  for (int64_t i = one_in(3) ? 2 * terms : 2 * between(1, 2); i < 2 * terms; ++i)
    memmove(place_in(x, 0, i / 2, i % 2), place_in(x, 0, 0, i % 2), (size_t)facts[dtype].size);
  char *results = sent(out);

  const vsum_dtype total = dtype == VSUM_F64 ? VSUM_MOMENTS_F64 : VSUM_MOMENTS_F32;
  void *words = calloc(2 * (size_t)outputs, (size_t)facts[total].size);
  CHECK(words != NULL);
  vsum_reduction r = reduction_of(VSUM_VAR, &x->tensor, 1, 5, words, total);
  oracle_reduce(&r);
  const vsum_tensor moments = {words, total, 0, 2, (const int64_t[]){outputs, 2}, NULL};
  r = reduction_of(one_in(2) ? VSUM_VAR : VSUM_STD, &moments, 1, 1, place_in(out, 0, 0, 0), dtype);
  r.correction = between(0, 2);
  oracle_reduce(&r);

  send(x)->ndim = 2;
  r.inputs = &x->tensor;
  r.out = results;
  CHECK(vsum_private_cuda_vary_complex(&r, &(vsum_memory){0}, card_stream) == VSUM_OK);
  CHECK(has_come_right(out));
  drop(all, 2);
  free(words);
}

/* With small integers and a knee of 4, no step rounds. */
static void run_differences(vsum_dtype dtype, vsum_penalty penalty) {
  enum { X, Y, OUT, ARRAYS };
  const int64_t count = any_size(20000);
  array all[ARRAYS] = {0};
  for (int a = 0; a < ARRAYS; ++a) make_vector(&all[a], a == OUT ? VSUM_F32 : dtype, count);
  float *out = (float *)sent(&all[OUT]);
  for (int64_t i = 0; i < count; ++i) {
    int difference = 0;
    for (int a = X; a <= Y; ++a) {
      const draft power = {.digits = TOP_DIGIT, .exponent = between(0, 3), .negative = one_in(2)};
      set_at(&all[a], i, encode(power, dtype));
      difference += (power.negative == (a == Y) ? 1 : -1) * (1 << power.exponent);
    }
    const int square = difference * difference, size = abs(difference);
    const int eighths[] = {8 * difference, 8 * square, size < 4 ? 4 * square : 32 * size - 64,
                           size < 4 ? square : 8 * size - 16};
    *(float *)place_in(&all[OUT], i, 0, 0) = (float)eighths[penalty] / 8;
  }
  const vsum_differences job = {sent(&all[X]), sent(&all[Y]), out, count, dtype, penalty, 4};
  CHECK(vsum_private_cuda_differences(&job, &(vsum_memory){0}, card_stream) == VSUM_OK);
  CHECK(has_come_right(&all[OUT]));
  drop(all, ARRAYS);
}

void test_cuda_fused(void) {
  random_state = 1;
  for (int i = 0; i < 48; ++i) {
    vsum_private_cuda_force_shape(i % 4 ? 0 : 3, 0);
    if (i < 6) run_norms(types[i / 2], i ? 8 : 161, i % 2);
    run_loss(types[i % 3], i < 3);
    run_bags();
    run_complex_variance(types[i % 2]);
  }
  for (int i = 0; i < 16; ++i) {
    vsum_private_cuda_force_shape(i / 8, 0);
    run_differences(i / 4 % 2 ? VSUM_F16 : VSUM_BF16, i % 4);
  }
  vsum_private_cuda_force_shape(0, 0);
}
