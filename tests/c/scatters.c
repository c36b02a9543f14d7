/* Seeded random scatter sums against the oracle's arithmetic, and every refusal of a vsum_scatter.
 */
#include "suite.h"
#include "tensors.h"

enum { X, INDEX, SOURCE, OUT, ARRAYS };

typedef enum aim { UNIFORM, SORTED, SKEWED, ALL_TO_ONE, FEW_NAMED, ONE_EACH, AIMS } aim;

static const char *const aim_names[AIMS] = {"uniform",    "sorted",    "skewed",
                                            "all to one", "few named", "one each"};

/* One case. Its tensors point to host memory. A *line* is the elements along `dim`. */
typedef struct trial {
  uint64_t seed;
  int64_t scale;
  int dim;
  bool in_place; /* x is then laid out as an output, and there is no OUT */
  vsum_tensor tensors[ARRAYS];
  buffer buffers[ARRAYS];
  int64_t lines, targets, sources;
  aim aim;
  recipe recipe;
  int64_t among; /* one output in this many follows the recipe; the rest are noise */
} trial;

static void print_trial(const trial *t) {
  const char *const roles[] = {"x", "index", "source", "out"};
  fprintf(stderr,
          "VSUM_TEST_SEED=%" PRIu64 " VSUM_TEST_SCALE=%" PRId64
          " VSUM_TEST_CASES=0 VSUM_TEST_SCATTERS=1\n",
          t->seed, t->scale);
  fprintf(stderr, "  scatter along %d%s, targets %s, data %s in 1 of %" PRId64 "\n", t->dim,
          t->in_place ? " in place" : "", aim_names[t->aim], recipe_names[t->recipe], t->among);
  for (int a = 0; a < ARRAYS - t->in_place; ++a) {
    print_tensor(roles[a], &t->tensors[a], &t->buffers[a]);
  }
}

static char *element_at(const trial *t, int array, int64_t line, int64_t i) {
  return (char *)element_of(&t->tensors[array], ~(UINT64_C(1) << t->dim), line, i);
}

/* Sets source's sizes and `dim`, and returns the dimensions in which the index is constant. */
static unsigned choose_shape(trial *t, int64_t elements, int *ndim) {
  int64_t *sizes = t->buffers[SOURCE].sizes;
  const int kind = between(0, 5);
  if (kind == 0) { /* scalars, real or complex */
    *ndim = between(1, 2);
    sizes[0] = elements;
    sizes[1] = 2;
    t->dim = 0;
    return 2;
  }
  if (kind <= 3) { /* rows */
    *ndim = 2;
    sizes[1] = one_in(2) ? any_length(elements) : INT64_C(8) << below(6);
    sizes[0] = elements / sizes[1] + 1;
    t->dim = 0;
    return 2;
  }
  do *ndim = any_shape(sizes, elements);
  while (!*ndim);
  t->dim = (int)below(*ndim);
  const unsigned constant = one_in(3) ? 0 : one_in(2) ? ~0U : (unsigned)random_bits();
  return one_in(20) ? constant : constant & ~(1U << t->dim);
}

static void choose_tensors(trial *t, int64_t elements) {
  int ndim = 0;
  const unsigned constant = choose_shape(t, elements, &ndim);
  const vsum_dtype dtype = one_in(3) ? VSUM_F32 : between(VSUM_F32, VSUM_F16);
  int64_t sizes[DIMS];
  memcpy(sizes, t->buffers[SOURCE].sizes, sizeof sizes);
  t->sources = one_in(40) ? 0 : sizes[t->dim];
  t->targets = one_in(2) ? any_size(2 * sizes[t->dim] + 2) : sizes[t->dim] / between(1, 20) + 1;
  if (one_in(5)) { /* most targets have no terms */
    t->targets = sizes[t->dim] + 32;
    t->sources = t->targets / between(17, 32);
  }
  if (!t->sources && one_in(4)) t->targets = 0;
  t->in_place = one_in(2);
  const style how = one_in(3) ? PLAIN : any_style();
  for (int a = 0; a < ARRAYS - t->in_place; ++a) {
    buffer *b = &t->buffers[a];
    vsum_tensor *tensor = &t->tensors[a];
    *tensor = (vsum_tensor){.dtype = a != INDEX ? dtype : one_in(3) ? VSUM_I32 : VSUM_I64};
    tensor->ndim = ndim;
    sizes[t->dim] = a == X || a == OUT ? t->targets : t->sources;
    for (int d = 0; d < ndim; ++d) b->sizes[d] = a == INDEX && constant >> d & 1 ? 1 : sizes[d];
    place(tensor, b, one_in(6) ? any_style() : how, a == OUT || (a == X && t->in_place));
    for (int d = 0; d < ndim && a == INDEX; ++d) {
      if (!(constant >> d & 1)) continue;
      b->sizes[d] = sizes[d];
      b->strides[d] = 0;
      tensor->strides = b->strides;
    }
  }
  t->lines = count_of(&t->tensors[X], ~(UINT64_C(1) << t->dim));
}

static void fill_index(trial *t) {
  const int64_t targets = t->targets, first = targets ? below(targets) : 0, few = any_size(8);
  for (int64_t line = 0; line < t->lines; ++line) {
    for (int64_t j = 0; j < t->sources; ++j) {
      const int64_t choices[AIMS] = {
          [UNIFORM] = below(targets),
          [SORTED] = (j * targets + below(targets)) / t->sources,
          [SKEWED] = (first + any_size(targets)) % targets,
          [ALL_TO_ONE] = first,
          [FEW_NAMED] = (first + below(few) * 37) % targets,
          [ONE_EACH] = (first + t->sources - j) % targets,
      };
      memcpy(element_at(t, INDEX, line, j), &choices[t->aim],
             (size_t)facts[t->tensors[INDEX].dtype].size);
    }
  }
}

/* Chains a line's sources by target: links[target] is the first, links[targets + j] the one after
 * source j, and -1 the end. */
static void link_sources(const trial *t, int64_t line, int64_t *links) {
  for (int64_t i = 0; i < t->targets; ++i) links[i] = -1;
  for (int64_t j = t->sources - 1; j >= 0; --j) {
    int64_t target = 0;
    memcpy(&target, element_at(t, INDEX, line, j), (size_t)facts[t->tensors[INDEX].dtype].size);
    CHECK(target >= 0 && target < t->targets);
    links[t->targets + j] = links[target];
    links[target] = j;
  }
}

static void put(const trial *t, int array, int64_t line, int64_t i, uint64_t bits) {
  memcpy(element_at(t, array, line, i), &bits, (size_t)facts[t->tensors[X].dtype].size);
}

/* An element of x and its terms are one row of the recipe. One with no terms has any bits. */
static void fill_values(const trial *t, int64_t *links) {
  const vsum_dtype dtype = t->tensors[X].dtype;
  const uint64_t minus_zero = UINT64_C(1) << (8 * facts[dtype].size - 1);
  const int64_t *next = links + t->targets;
  const bool from_zero = one_in(4);
  row values = {VSUM_SUM, {dtype, dtype}, dtype, 0, NULL, 0};
  values.terms = calloc((size_t)t->sources + 2, sizeof *values.terms);
  CHECK(values.terms != NULL);
  for (int64_t line = 0; line < t->lines; ++line) {
    link_sources(t, line, links);
    for (int64_t i = 0; i < t->targets; ++i) {
      if (links[i] < 0) {
        put(t, X, line, i,
            one_in(4)   ? minus_zero
            : one_in(4) ? ~(uint64_t)below(9)
                        : random_bits());
        continue;
      }
      values.count = !from_zero;
      for (int64_t j = links[i]; j >= 0; j = next[j]) ++values.count;
      fill_row(&values, one_in(t->among) ? t->recipe : NOISE);
      int64_t used = 0;
      put(t, X, line, i, from_zero ? 0 : encode(values.terms[used++][0], dtype));
      for (int64_t j = links[i]; j >= 0; j = next[j]) {
        put(t, SOURCE, line, j, encode(values.terms[used++][0], dtype));
      }
    }
  }
  free(values.terms);
}

static void add_element(exact *sum, const trial *t, int array, int64_t line, int64_t i) {
  const vsum_tensor element = {.data = element_at(t, array, line, i), .dtype = t->tensors[X].dtype};
  add_terms(sum, &(vsum_reduction){.function = VSUM_SUM, .inputs = &element, .count = 1}, 0);
}

static void oracle_scatter(const trial *t, int64_t *links) {
  const vsum_dtype dtype = t->tensors[X].dtype;
  for (int64_t line = 0; line < t->lines; ++line) {
    link_sources(t, line, links);
    for (int64_t i = 0; i < t->targets; ++i) {
      uint64_t bits = 0;
      memcpy(&bits, element_at(t, X, line, i), (size_t)facts[dtype].size);
      if (links[i] >= 0) {
        exact sum = {0};
        add_element(&sum, t, X, line, i);
        for (int64_t j = links[i]; j >= 0; j = links[t->targets + j]) {
          add_element(&sum, t, SOURCE, line, j);
        }
        bits = result_bits(&sum, VSUM_SUM, 0, dtype);
      }
      put(t, t->in_place ? X : OUT, line, i, bits);
    }
  }
}

/* Compares all of an array's memory, with its gaps and margins. An input must not have changed. */
static void check_memory(const trial *t, int array) {
  const buffer *b = &t->buffers[array];
  const size_t size = (size_t)facts[t->tensors[array].dtype].size;
  char *got = allocate(b->bytes);
  download(got, b->memory, b->bytes);
  const bool right = memcmp(got, b->host, b->bytes) == 0;
  if (!right) print_trial(t);
  for (size_t at = 0, wrong = 0; !right && at < b->bytes && wrong < 8; at += size) {
    uint64_t bits = 0, right_bits = 0;
    memcpy(&bits, got + at, size);
    memcpy(&right_bits, b->host + at, size);
    if (bits == right_bits) continue;
    fprintf(stderr, "  array %d + %td elements: %#" PRIx64 ", not %#" PRIx64 "\n", array,
            ((ptrdiff_t)at - (ptrdiff_t)b->first) / (ptrdiff_t)size, bits, right_bits);
    ++wrong;
  }
  CHECK(right);
  free(got);
}

static void run_trial(trial *t, int64_t *links) {
  if (getenv("VSUM_TEST_VERBOSE")) print_trial(t);
  vsum_tensor there[ARRAYS];
  for (int a = 0; a < ARRAYS - t->in_place; ++a) {
    buffer *b = &t->buffers[a];
    b->memory = upload(b->host, b->bytes);
    there[a] = t->tensors[a];
    there[a].data = count_of(&there[a], UINT64_MAX) ? b->memory + b->first : NULL;
  }
  const vsum_tensor *out = &there[t->in_place ? X : OUT];
  const vsum_status status =
      scatter_add(&(vsum_scatter){sizeof(vsum_scatter), t->dim, there[X], there[INDEX],
                                  there[SOURCE], (void *)out->data, out->strides});
  if (status != VSUM_OK) {
    print_trial(t);
    fprintf(stderr, "  %s\n", vsum_status_message(status));
  }
  CHECK(status == VSUM_OK);
  oracle_scatter(t, links);
  for (int a = 0; a < ARRAYS - t->in_place; ++a) {
    check_memory(t, a);
    release(t->buffers[a].memory);
    free(t->buffers[a].host);
  }
}

static void test_case(int64_t scale, uint64_t seed) {
  random_state = seed;
  random_state = random_bits();
  trial t = {.seed = seed, .scale = scale};
  const bool large = one_in(6);
  choose_tensors(&t, large ? scale - below(scale / 2) : any_size(scale));
  t.aim = large && one_in(3) ? ALL_TO_ONE : one_in(4) ? UNIFORM : (aim)below(AIMS);
  t.recipe = one_in(6) ? NOISE : one_in(6) ? TIED : (recipe)below(RECIPES);
  t.among = one_in(2) ? 1 : any_size(t.lines * t.targets);
  int64_t *links = calloc((size_t)(t.targets + t.sources) + 1, sizeof *links);
  CHECK(links != NULL);
  fill_index(&t);
  fill_values(&t, links);
  run_trial(&t, links);
  free(links);
}

void test_scatters(int64_t scale, int64_t cases, uint64_t seed) {
  scale = setting("VSUM_TEST_SCALE", scale);
  cases = setting("VSUM_TEST_SCATTERS", setting("VSUM_TEST_CASES", cases) / 3);
  seed = (uint64_t)setting("VSUM_TEST_SEED", (int64_t)seed);
  for (const uint64_t end = seed + (uint64_t)cases; seed < end; ++seed) test_case(scale, seed);
}

void test_refused_scatters(void) {
  static const int64_t zeros[8];
  const float ones[8] = {1, 1, 1, 1, 1, 1, 1, 1};
  char *data = upload(ones, sizeof ones), *out = upload(zeros, sizeof zeros);
  char *index = upload(zeros, sizeof zeros);
  const int64_t square[] = {2, 2}, wider[] = {2, 3}, taller[] = {3, 2}, none[] = {0, 2};
  const int64_t negative[] = {-1, 2}, over[] = {VSUM_MAX_ELEMENTS, 2}, turned[] = {1, 2};
  const int64_t far[] = {INT64_MAX / 2, 1}, repeats[] = {0, 1};
  const vsum_tensor x = {data, VSUM_F32, 0, 2, square, NULL};
  const vsum_scatter good = {sizeof good, 0,   x,   {index, VSUM_I64, 0, 2, square, NULL},
                             x,           out, NULL};
  vsum_scatter s;
#define REFUSED(status, change) (s = good, (change), CHECK(scatter_add(&s) == (status)))
  REFUSED(VSUM_ERROR_SCATTER, s.size -= 8);
  REFUSED(VSUM_ERROR_SCATTER, s.dim = -1);
  REFUSED(VSUM_ERROR_SCATTER, s.dim = 2);
  REFUSED(VSUM_ERROR_SCATTER, s.x.ndim = s.index.ndim = s.source.ndim = 0);
  REFUSED(VSUM_ERROR_SCATTER, s.index.ndim = s.source.ndim = 1);
  REFUSED(VSUM_ERROR_SCATTER, s.x.dtype = s.source.dtype = VSUM_I32);
  REFUSED(VSUM_ERROR_SCATTER, s.source.dtype = VSUM_F16);
  REFUSED(VSUM_ERROR_SCATTER, s.index.dtype = VSUM_U32);
  REFUSED(VSUM_ERROR_SCATTER, s.x.negated = 1);
  REFUSED(VSUM_ERROR_SCATTER, s.index.negated = 1);
  REFUSED(VSUM_ERROR_SCATTER, s.source.negated = 1);
  REFUSED(VSUM_ERROR_SCATTER, s.index.sizes = taller);
  REFUSED(VSUM_ERROR_SCATTER, s.index.sizes = s.source.sizes = wider);
  REFUSED(VSUM_ERROR_SCATTER, (s.x.data = out, s.out_strides = turned));
  REFUSED(VSUM_ERROR_INDEX, s.x.sizes = none);
  REFUSED(VSUM_ERROR_SHAPE, s.source.sizes = negative);
  REFUSED(VSUM_ERROR_SHAPE, s.index.strides = far);
  REFUSED(VSUM_ERROR_SHAPE, s.out_strides = repeats);
  REFUSED(VSUM_ERROR_TOO_LARGE, s.x.sizes = over);
  REFUSED(VSUM_ERROR_POINTER, s.x.data = NULL);
  REFUSED(VSUM_ERROR_POINTER, s.index.data = index + 4);
  REFUSED(VSUM_ERROR_POINTER, s.source.sizes = NULL);
  REFUSED(VSUM_ERROR_POINTER, s.out = out + 2);
  CHECK(scatter_add(NULL) == VSUM_ERROR_POINTER);

  float after[4];
  download(after, out, sizeof after);
  CHECK(after[0] == 0 && after[1] == 0 && after[2] == 0 && after[3] == 0);
  CHECK(scatter_add(&good) == VSUM_OK);
  download(after, out, sizeof after);
  CHECK(after[0] == 3 && after[1] == 3 && after[2] == 1 && after[3] == 1);
  release(data);
  release(index);
  release(out);
}
