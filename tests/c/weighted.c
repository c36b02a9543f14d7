/* Seeded random weighted scatter sums and samplings against the oracle, and their refusals. The
 * Python tests check a sampling's weights and its grid's gradient. */
#include "arrays.h"
#include "core/grid.h"

enum { X, OUT, SOURCE, INDEX, OFFSETS, PICKS, WEIGHTS, ARRAYS };

static void write_output(const vsum_weighted *sum, const array *all, int64_t terms, int64_t i,
                         int64_t target, int64_t k) {
  const vsum_dtype dtype = sum->x.dtype;
  exact total = {0};
  int64_t count = 0;
  for (int64_t e = 0; e < terms; ++e) {
    const bool is_last = sum->offsets && target + 1 == all[OFFSETS].memory.sizes[0];
    if (sum->index ? index_at(&all[INDEX], i, e, k) != target
                   : e < index_at(&all[OFFSETS], target, 0, 0) ||
                         (!is_last && e >= index_at(&all[OFFSETS], target + 1, 0, 0)))
      continue;
    add_product(&total,
                number_at(&all[SOURCE], i, sum->picks ? index_at(&all[PICKS], e, 0, 0) : e, k),
                sum->weights ? number_at(&all[WEIGHTS], e, 0, 0) : unit, false);
    ++count;
  }
  uint64_t bits = 0;
  const array *x = sum->x.data == sum->out ? &all[OUT] : &all[X];
  if (sum->x.data) memcpy(&bits, place_in(x, i, target, k), (size_t)facts[dtype].size);
  if (sum->x.data && sum->start != VSUM_START_IGNORED)
    add_product(&total, number_at(x, i, target, k), unit, false);
  if (count)
    bits = result_bits(&total, sum->averages ? VSUM_MEAN : VSUM_SUM,
                       count + (sum->start == VSUM_START_COUNTED), dtype);
  set_bits(place_in(&all[OUT], i, target, k), dtype, bits);
}

static void make_indices(array *a, int ndim, const int64_t *sizes, int64_t end) {
  const vsum_dtype dtype = one_in(2) ? VSUM_I64 : VSUM_I32;
  make_array(a, dtype, ndim, sizes, any_style(), true);
  const bool skewed = one_in(2);
  for (size_t at = 0; at < a->memory.bytes; at += (size_t)facts[dtype].size)
    set_bits(a->memory.host + at, dtype, (uint64_t)(skewed ? any_size(end) - 1 : below(end)));
}

static void choose_terms(vsum_weighted *sum, array *all, const int64_t sizes[3], int64_t targets,
                         int64_t slices, bool by_elements) {
  const int64_t terms = sizes[1], bounds = targets + one_in(2);
  if (by_elements || one_in(2)) {
    make_indices(&all[INDEX], 3, sizes, targets);
    all[INDEX].tensor.strides = all[INDEX].memory.strides;
    if (!by_elements || one_in(2)) all[INDEX].memory.strides[2] = 0;
    if (!by_elements) all[INDEX].memory.strides[0] = 0;
    sum->index = send(&all[INDEX]);
  } else {
    make_indices(&all[OFFSETS], 1, &bounds, 1);
    for (int64_t t = 0, offset = 0; t < bounds; ++t) {
      offset += one_in(3) ? 0 : any_size(terms - offset + 1) - 1;
      set_bits(place_in(&all[OFFSETS], t, 0, 0), all[OFFSETS].tensor.dtype, (uint64_t)offset);
    }
    sum->offsets = send(&all[OFFSETS]);
  }
  if (slices != terms) {
    make_indices(&all[PICKS], 1, &terms, slices);
    sum->picks = send(&all[PICKS]);
  }
  if (sum->x.dtype == VSUM_F32 && one_in(4)) return;
  const bool has_own_type = sum->x.dtype == VSUM_F64 || one_in(2);
  make_array(&all[WEIGHTS], has_own_type ? sum->x.dtype : VSUM_F32, 1, &terms, any_style(), false);
  fill(&all[WEIGHTS], between(0, 4));
  /* Each form of dense operands is a kernel of its own, so other types mostly read weights
   * backwards.
   */
  if (sum->x.dtype != VSUM_F32 && !(has_own_type && sum->offsets && !sum->picks) && terms &&
      all[WEIGHTS].memory.strides[0] == 1) {
    all[WEIGHTS].memory.first += (size_t)((terms - 1) * facts[all[WEIGHTS].tensor.dtype].size);
    all[WEIGHTS].memory.strides[0] = -1;
  }
  all[WEIGHTS].tensor.strides = all[WEIGHTS].memory.strides;
  if (by_elements) all[WEIGHTS].memory.strides[0] = 0;
  sum->weights = send(&all[WEIGHTS]);
}

static void run_sum(int number_of_case) {
  const vsum_dtype dtype = between(VSUM_F32, VSUM_F16);
  const bool by_elements = one_in(4), is_wide = one_in(6);
  const int64_t terms = one_in(20)  ? 0
                        : is_wide   ? any_size(20)
                        : one_in(2) ? between(200, 900)
                                    : any_size(200);
  const int64_t slices = by_elements || one_in(3) ? terms : any_size(40),
                targets = any_size(terms > 200 ? 6 : 40);
  const int64_t outer = one_in(3) ? 2 : 1, width = is_wide     ? any_length(300)
                                                   : one_in(3) ? 1
                                                   : one_in(2) ? 8
                                                               : any_size(9);
  const style how = any_style();
  array all[ARRAYS] = {0};
  make_array(&all[X], dtype, 3, (const int64_t[]){outer, targets, width}, how, false);
  make_array(&all[OUT], dtype, 3, all[X].memory.sizes, how, true);
  make_array(&all[SOURCE], dtype, 3, (const int64_t[]){outer, slices, width}, how, false);
  for (int a = X, kind = between(0, 4); a <= SOURCE; ++a) fill(&all[a], kind);
  /* Each ending is a kernel of its own, so only two types take the mean. */
  vsum_weighted sum = {sizeof sum,
                       1,
                       *send(&all[X]),
                       *send(&all[SOURCE]),
                       .averages = dtype <= VSUM_F64 && one_in(3),
                       .start = between(VSUM_START_ADDED, VSUM_START_IGNORED),
                       .out = (void *)send(&all[OUT])->data,
                       .out_strides = all[OUT].tensor.strides};
  if (one_in(3)) sum.x = all[OUT].tensor;
  if (one_in(3)) sum.x.data = NULL;
  choose_terms(&sum, all, (const int64_t[]){outer, terms, width}, targets, slices, by_elements);
  for (int64_t i = 0; i < outer * targets * width; ++i)
    write_output(&sum, all, terms, i / width / targets, i / width % targets, i % width);
  CHECK(weighted_add(&sum) == VSUM_OK);
  const bool right = has_come_right(&all[OUT]);
  if (!right)
    fprintf(stderr, "weighted sum %d, of %s and %" PRId64 " terms\n", number_of_case,
            facts[dtype].name, terms);
  CHECK(right);
  drop(all, ARRAYS);
}

enum { IMAGE, GRID, GRADIENT, OF_IMAGE, OF_GRID, SAMPLING_ARRAYS };

static void write_image(const array *all, const vsum_grid *grid, vsum_grid_kind kind,
                        int64_t member, int64_t channel) {
  exact *totals = calloc((size_t)grid->pixels, sizeof *totals);
  CHECK(totals != NULL);
  for (int64_t sample = 0; sample < grid->samples; ++sample) {
    vsum_spot spots[VSUM_GRID_AXES] = {{0, 0}};
    vsum_find_spots(grid, kind, member, sample, spots);
    for (int tap = 0; tap < vsum_taps_of(kind); ++tap) {
      const int64_t pixel = vsum_pixel_of_tap(grid, kind, spots, tap);
      const double weight = vsum_weight_of_tap(kind, spots, tap);
      if (pixel >= 0)
        add_product(&totals[pixel], number_at(&all[GRADIENT], member, channel, sample),
                    read_number((const char *)&weight, VSUM_F64), false);
    }
  }
  for (int64_t pixel = 0; pixel < grid->pixels; ++pixel)
    set_bits(place_in(&all[OF_IMAGE], member, channel, pixel), kind.dtype,
             result_bits(&totals[pixel], VSUM_SUM, 1, kind.dtype));
  free(totals);
}

/* The first image's first and middle samples meet and cancel, which leaves their pixels in doubt.
 */
static void hide_under_giants(const array *all, int64_t channels, int64_t samples) {
  for (int axis = 0; axis < 2; ++axis)
    memcpy(place_in(&all[GRID], 0, samples / 2, axis), place_in(&all[GRID], 0, 0, axis), 4);
  for (int64_t i = 0; i < channels * samples; ++i) {
    const int64_t sample = i % samples;
    const float value = !sample ? 0x1p70F : sample == samples / 2 ? -0x1p70F : (float)(i % 7 - 3);
    memcpy(place_in(&all[GRADIENT], 0, i / samples, sample), &value, sizeof value);
  }
}

static void run_sampling(int number_of_case) {
  /* Each kind has five kernels of its own. */
  static const vsum_grid_kind kinds[] = {{VSUM_F32, 2, VSUM_SAMPLE_LINEAR},
                                         {VSUM_F64, 2, VSUM_SAMPLE_CUBIC},
                                         {VSUM_BF16, 3, VSUM_SAMPLE_NEAREST}};
  /* In case 0, no corner has many samples, but each pixel has. Case -1 is wider than a block takes.
   */
  const bool is_even = number_of_case <= 0;
  const vsum_grid_kind kind = kinds[is_even ? 0 : below(3)];
  const int64_t sizes[] = {between(1, 3), is_even ? 3 : any_size(10), is_even ? 5 : any_size(6),
                           number_of_case < 0 || (!is_even && one_in(10)) ? 700
                           : is_even                                      ? 5
                                                                          : any_size(6),
                           kind.axes == 3 ? any_size(3) : 1};
  const int64_t samples = is_even     ? 256
                          : one_in(3) ? between(100, 400)
                                      : any_size(60) - 1,
                pixels = sizes[2] * sizes[3] * sizes[4];
  array all[SAMPLING_ARRAYS] = {0};
  make_array(&all[IMAGE], kind.dtype, 2 + kind.axes, sizes, any_style(), false);
  make_array(&all[GRID], kind.dtype, 3, (const int64_t[]){sizes[0], samples, kind.axes},
             number_of_case < 0 ? PLAIN : any_style(), false);
  make_array(&all[GRADIENT], kind.dtype, 3, (const int64_t[]){sizes[0], sizes[1], samples},
             number_of_case < 0 ? PLAIN : any_style(), false);
  make_array(&all[OF_IMAGE], kind.dtype, 3, (const int64_t[]){sizes[0], sizes[1], pixels}, PLAIN,
             true);
  make_array(&all[OF_GRID], kind.dtype, 3, all[GRID].memory.sizes, PLAIN, true);
  for (int a = IMAGE; a <= GRADIENT; ++a) fill(&all[a], between(0, 4));
  for (int64_t i = 0; is_even && i < sizes[0] * samples * 2; ++i) {
    const float coordinate = (float)(i / 2 >> i % 2 * 4 & 15) / 10 - 0.75F;
    memcpy(place_in(&all[GRID], i / 2 / samples, i / 2 % samples, i % 2), &coordinate, 4);
  }
  if (number_of_case < 0) hide_under_giants(all, sizes[1], samples);
  const int64_t *strides = all[GRID].memory.strides;
  vsum_grid grid = {all[GRID].tensor.data,
                    sizes[0],
                    samples,
                    pixels,
                    strides[0],
                    strides[1],
                    strides[2],
                    {1, 1, 1},
                    between(0, 2),
                    one_in(2)};
  for (int a = 0; a < 3; ++a)
    grid.sizes[a] = a < kind.axes ? (int32_t)sizes[(kind.axes == 3 ? 4 : 3) - a] : 1;
  const vsum_sampling sampling = {sizeof sampling,
                                  kind.mode,
                                  grid.outside,
                                  grid.align_corners,
                                  *send(&all[IMAGE]),
                                  *send(&all[GRID]),
                                  *send(&all[GRADIENT]),
                                  (void *)send(&all[OF_IMAGE])->data,
                                  (void *)send(&all[OF_GRID])->data};
  for (int64_t i = 0; i < sizes[0] * sizes[1]; ++i)
    write_image(all, &grid, kind, i / sizes[1], i % sizes[1]);
  vsum_grid_gradient job = {grid, place_in(&all[IMAGE], 0, 0, 0), place_in(&all[GRADIENT], 0, 0, 0),
                            sizes[1], .out = place_in(&all[OF_GRID], 0, 0, 0)};
  for (int d = 0; d < 2 + kind.axes; ++d)
    job.image_strides[d] = all[IMAGE].memory.strides[d < 2 ? d : 3 + kind.axes - d];
  memcpy(job.gradient_strides, all[GRADIENT].memory.strides, sizeof job.gradient_strides);
  for (int64_t i = 0; i < sizes[0] * samples; ++i)
    vsum_write_grid_gradient(&job, kind, i / samples, i % samples);
  CHECK(sample_backward(&sampling) == VSUM_OK);
  const bool right = has_come_right(&all[OF_IMAGE]) && has_come_right(&all[OF_GRID]);
  if (!right) fprintf(stderr, "sampling %d, of %s\n", number_of_case, facts[kind.dtype].name);
  CHECK(right);
  drop(all, SAMPLING_ARRAYS);
}

static void test_refusals(void) {
  const float values[] = {1, 2, 3, 4};
  const int32_t numbers[] = {1, 1};
  float *data = upload(values, sizeof values), after[4];
  int32_t *indices = upload(numbers, sizeof numbers);
  const int64_t two = 2, one = 1, sizes[] = {1, 1, 1, 1}, grid_sizes[] = {1, 1, 2};
  const vsum_tensor pair = {data, VSUM_F32, 0, 1, &two, NULL},
                    index = {indices, VSUM_I32, 0, 1, &two, NULL};
  const vsum_weighted good = {sizeof good,    0, pair, pair, &index, .weights = &pair,
                              .out = data + 2};
  vsum_weighted bad[] = {good, good, good, good, good, good, good, good, good};
  bad[0].size -= 8;
  bad[1].dim = 1;
  bad[2].offsets = &index;
  bad[3].index = NULL;
  bad[4].picks = &pair;
  bad[5].weights = &index;
  bad[6].source.sizes = &one;
  bad[7].start = 3;
  bad[8].source.negated = 1;
  for (size_t i = 0; i < sizeof bad / sizeof *bad; ++i)
    CHECK(weighted_add(&bad[i]) == VSUM_ERROR_WEIGHTED);
  const vsum_sampling fits = {sizeof fits, .image = {data, VSUM_F32, 0, 4, sizes, NULL},
                              .grid = {data, VSUM_F32, 0, 3, grid_sizes, NULL},
                              .gradient = {data, VSUM_F32, 0, 3, sizes, NULL},
                              .image_gradient = data + 2};
  vsum_sampling wrong[] = {fits, fits, fits, fits};
  wrong[0].mode = 3;
  wrong[1].outside = -1;
  wrong[2].grid.sizes = sizes;
  wrong[3].gradient.dtype = VSUM_F16;
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i)
    CHECK(sample_backward(&wrong[i]) == VSUM_ERROR_WEIGHTED);
  CHECK(weighted_add(NULL) == VSUM_ERROR_POINTER && sample_backward(NULL) == VSUM_ERROR_POINTER);
  download(after, data, sizeof after);
  CHECK(after[2] == 3 && after[3] == 4 && weighted_add(&good) == VSUM_OK);
  download(after, data, sizeof after);
  CHECK(after[2] == 1 && after[3] == 7);
  release(data);
  release(indices);
}

/* A tie that only a term hundreds of bits further down breaks. */
static void test_a_far_term(void) {
  const double values[] = {0, 1, 0x1p-53, 0x1p-400};
  const int64_t one = 1, three = 3, zero = 0;
  double *data = upload(values, sizeof values), result = 0;
  int64_t *offsets = upload(&zero, sizeof zero);
  const vsum_weighted sum = {sizeof sum,
                             0,
                             {NULL, VSUM_F64, 0, 1, &one, NULL},
                             {data + 1, VSUM_F64, 0, 1, &three, NULL},
                             .offsets = &(vsum_tensor){offsets, VSUM_I64, 0, 1, &one, NULL},
                             .out = data};
  CHECK(weighted_add(&sum) == VSUM_OK);
  download(&result, data, sizeof result);
  CHECK(result == 1 + 0x1p-52);
  release(data);
  release(offsets);
}

void test_weighted_sums(int cases, uint64_t seed) {
  random_state = seed;
  test_a_far_term();
  test_refusals();
  for (int i = 0; i < setting("VSUM_TEST_CASES", cases) / 6; ++i)
    i % 4 ? run_sum(i) : run_sampling(i);
  run_sampling(-1);
}
