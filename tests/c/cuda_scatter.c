/* Cases aimed at the bounds of the CUDA engine for scatter sums, and at its choice of method. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/hooks.h"
#include "cuda_bounds.h"
#include "seams.h"
#include "suite.h"

static const vsum_dtype floats[] = {VSUM_F32, VSUM_F64, VSUM_BF16, VSUM_F16};

/* An index_add of contiguous [sources, width] into [targets, width]. */
typedef struct shape {
  vsum_dtype dtype;
  int64_t targets, sources, width;
} shape;

typedef struct described {
  int64_t x_sizes[2], source_sizes[2], index_strides[2];
  vsum_scatter scatter;
} described;

static const vsum_scatter *describe(described *d, shape s, vsum_dtype index_dtype, void *x,
                                    const void *index, const void *source) {
  *d = (described){{s.targets, s.width}, {s.sources, s.width}, {1, 0}, {0}};
  d->scatter = (vsum_scatter){sizeof(vsum_scatter),
                              0,
                              {x, s.dtype, 0, 2, d->x_sizes, NULL},
                              {index, index_dtype, 0, 2, d->source_sizes, d->index_strides},
                              {source, s.dtype, 0, 2, d->source_sizes, NULL},
                              x,
                              NULL};
  return &d->scatter;
}

static _Alignas(16) char never_read[16];

static void check_plan(shape s, const char *words) {
  described d;
  char text[1024];
  CHECK(vsum_private_cuda_scatter_plan(
            describe(&d, s, VSUM_I64, never_read, never_read, never_read), text, sizeof text) ==
        VSUM_OK);
  if (!strstr(text, words)) fprintf(stderr, "expected %s in:\n%s", words, text);
  CHECK(strstr(text, words) != NULL);
}

static void test_plans(void) {
  check_plan((shape){VSUM_F32, 25600, 409600, 128}, "kernel=gather reads=vectors");
  check_plan((shape){VSUM_F32, 25600, 409600, 101}, "kernel=gather reads=elements");
  check_plan((shape){VSUM_F32, 10, 100, 16}, "method=scan scratch=0 launches=1\n");
  check_plan((shape){VSUM_F32, 2000, 2000, 8192}, "launches=6\n");
  check_plan((shape){VSUM_F32, 100, 50000, 128}, "launches=6\n");
  check_plan((shape){VSUM_F32, 100, 0, 128}, "launches=0\n");
  check_plan((shape){VSUM_F32, 1000, 1 << 26, 1}, "method=cells");
  check_plan((shape){VSUM_F32, 1 << 22, 1 << 26, 1}, "method=bounds");
  check_plan((shape){VSUM_F32, 1 << 22, 1 << 26, 3}, "method=bounds");
  check_plan((shape){VSUM_F32, 1 << 26, 1 << 24, 1}, "method=bounds");
  check_plan((shape){VSUM_BF16, 50000, 50000, 1}, "method=rows");
  check_plan((shape){VSUM_F32, 1 << 27, 16, 1}, "method=chains");
  check_plan((shape){VSUM_F32, 1 << 27, 16, 1}, "launches=3\n");
}

/* docs/exactness.md states the small allowance, and the exception for 64-bit counts. */
static void test_scratch_is_no_larger_than_the_tensors(void) {
  const int64_t widths[] = {1, 2, 4, 5, 8, 1000};
  for (int i = 0; i < 4000; ++i) {
    const vsum_dtype index = one_in(2) ? VSUM_I32 : VSUM_I64;
    shape s = {floats[below(4)], 0, 0, widths[below(6)]};
    const int64_t most = (INT64_C(1) << (index == VSUM_I32 ? 32 : 36)) / s.width - 1;
    s.sources = any_size(most);
    s.targets = one_in(2)   ? any_size(s.sources)
                : one_in(2) ? s.sources / 129 + 1
                            : any_size(1 << 28);
    described d;
    size_t size = 0;
    CHECK(vsum_cuda_scatter_scratch_size(describe(&d, s, index, never_read, never_read, never_read),
                                         &size) == VSUM_OK);
    const int64_t tensors =
        (s.sources + 2 * s.targets) * s.width * facts[s.dtype].size + s.sources * facts[index].size;
    const bool wide = s.sources * s.width > UINT32_MAX && s.width < 8;
    CHECK((int64_t)size <= (tensors << wide) + s.targets / 128 + 128);
    /* In place, it also follows the source, however large x is. */
    if (s.sources <= 1 << 27)
      CHECK((int64_t)size <= s.sources * (17 * s.width * facts[s.dtype].size + 200) + 256);
  }
}

static void test_scratch_of_one_signal(void) {
  const vsum_map_axis axes[] = {{.kind = VSUM_MAP_LINEAR},
                                {.kind = VSUM_MAP_CUBIC_ANTIALIASED},
                                {.kind = VSUM_MAP_ADAPTIVE_WINDOWS, .counts = VSUM_COUNT_INSIDE},
                                {.kind = VSUM_MAP_REFLECTED},
                                {.kind = VSUM_MAP_WINDOWS, .window = 9, .stride = 1, .padding = 4}};
  for (int i = 0; i < 200; ++i) {
    const vsum_dtype dtype = floats[below(4)];
    const int64_t targets = 300 + any_size(1 << 25), channels = any_size(8),
                  sources = i % 5 < 3 ? targets * between(1, 24) / 8 : targets;
    const vsum_map map = {sizeof map,
                          dtype,
                          {never_read, dtype, 0, 3, (const int64_t[]){1, channels, sources}, NULL},
                          {axes[i % 5]},
                          .divisor = 1,
                          .out = never_read,
                          .out_sizes = (const int64_t[]){1, channels, targets}};
    size_t size = 0;
    CHECK(vsum_cuda_map_scratch_size(&map, &size) == VSUM_OK);
    CHECK((int64_t)size <= (sources + targets) * channels * facts[dtype].size + (1 << 17));
  }
}

static void test_scratch_of_one_image(void) {
  for (int i = 0; i < 1000; ++i) {
    const vsum_dtype dtype = floats[below(4)];
    const int mode = between(VSUM_SAMPLE_LINEAR, VSUM_SAMPLE_CUBIC),
              axes = mode == VSUM_SAMPLE_CUBIC ? 2 : between(2, 3);
    const int64_t sizes[] = {1, any_size(100), any_size(2000), any_size(2000), any_size(100)},
                  samples = any_size(1 << 24),
                  pixels = sizes[2] * sizes[3] * (axes == 3 ? sizes[4] : 1);
    const vsum_sampling sampling = {
        sizeof sampling,
        mode,
        between(VSUM_OUTSIDE_ZEROS, VSUM_OUTSIDE_REFLECTED - (mode == VSUM_SAMPLE_CUBIC)),
        .image = {never_read, dtype, 0, 2 + axes, sizes, NULL},
        .grid = {never_read, dtype, 0, 3, (const int64_t[]){1, samples, axes}, NULL},
        .gradient = {never_read, dtype, 0, 3, (const int64_t[]){1, sizes[1], samples}, NULL},
        .image_gradient = never_read};
    size_t size = 0;
    CHECK(vsum_cuda_sampling_scratch_size(&sampling, &size) == VSUM_OK);
    const int64_t elements = 2 * pixels * sizes[1] + samples * (sizes[1] + axes);
    CHECK((int64_t)size <= elements * facts[dtype].size + pixels / 128 + (1 << 17));
  }
}

/* What an output's terms are, apart from x, which is 1. */
typedef enum data {
  ON_TIES,   /* half of them zero, and the rest a few half places of x, so that many sums tie */
  LOST,      /* the largest number, the least, half a place of x, and last minus the largest */
  NOT_FINITE /* by column: all -0.0 with an x of -0.0, or with a NaN, or an infinity, or both kinds
              */
} data;

/* 2^exponent, for a normal one. */
static uint64_t power(vsum_dtype dtype, int exponent) {
  return (uint64_t)(facts[dtype].bias + exponent) << facts[dtype].fraction_bits;
}

static uint64_t term_bits(vsum_dtype dtype, data kind, int64_t rank, int64_t count,
                          int64_t output) {
  const type_facts *type = &facts[dtype];
  const uint64_t sign = UINT64_C(1) << (8 * type->size - 1),
                 infinity = power(dtype, type->bias + 1);
  const int half_place = -type->fraction_bits - 1;
  if (kind == ON_TIES)
    return one_in(2) ? 0 : power(dtype, half_place + between(0, 3)) | (one_in(2) ? sign : 0);
  if (kind == LOST) {
    const uint64_t first[] = {infinity - 1, (output & 1 ? sign : 0) | 1, power(dtype, half_place)};
    return rank == count - 1 ? sign | (infinity - 1) : rank < 3 ? first[rank] : 0;
  }
  const uint64_t firsts[] = {sign, ~UINT64_C(0), infinity, sign | infinity, infinity};
  return rank == 0                              ? firsts[output % 5]
         : rank == count - 1 && output % 5 == 4 ? sign | infinity
                                                : sign;
}

/* Works in place, checks every bit, and returns how many outputs were redone. With `lines`, that
 * many equal parts of the sources each name only their own part of the targets. */
static int64_t run_in_lines(shape s, const int64_t *index, data kind, int64_t lines) {
  const size_t size = (size_t)facts[s.dtype].size, x_bytes = (size_t)(s.targets * s.width) * size,
               source_bytes = (size_t)(s.sources * s.width) * size;
  char *x = allocate(x_bytes), *right = allocate(x_bytes), *source = allocate(source_bytes);
  /* Each target's sources are a chain, which -1 ends. */
  int64_t *first = allocate((size_t)s.targets * sizeof *first);
  int64_t *next = allocate((size_t)s.sources * sizeof *next);
  memset(first, 0xff, (size_t)s.targets * sizeof *first);
  for (int64_t j = s.sources - 1; j >= 0; --j) {
    next[j] = first[index[j]];
    first[index[j]] = j;
  }
  for (int64_t output = 0; output < s.targets * s.width; ++output) {
    const int64_t head = first[output / s.width]; /* NOLINT: the analyzer loses the product */
    int64_t count = 0, rank = 0;
    for (int64_t j = head; j >= 0; j = next[j]) ++count;
    uint64_t bits = count && kind != NOT_FINITE ? power(s.dtype, 0) : UINT64_C(1) << (8 * size - 1);
    memcpy(x + output * size, &bits, size);
    if (count) {
      exact sum = {0};
      add_product(&sum, read_number(x + output * size, s.dtype), (number){.whole = 1}, false);
      for (int64_t j = head; j >= 0; j = next[j]) {
        char *term = source + (j * s.width + output % s.width) * size;
        bits = term_bits(s.dtype, kind, rank++, count, output);
        memcpy(term, &bits, size);
        add_product(&sum, read_number(term, s.dtype), (number){.whole = 1}, false);
      }
      bits = result_bits(&sum, VSUM_SUM, 0, s.dtype);
    }
    memcpy(right + output * size, &bits, size);
  }
  for (int64_t j = 0; j < s.sources; ++j) next[j] = index[j] % (s.targets / lines);
  unsigned long long redone = 0;
  void *there[] = {upload(x, x_bytes), upload(next, (size_t)s.sources * sizeof *next),
                   upload(source, source_bytes), upload(&redone, sizeof redone)};
  described d;
  vsum_private_cuda_count_redone(there[3]);
  describe(&d, s, VSUM_I64, there[0], there[1], there[2]);
  if (lines > 1) {
    d.x_sizes[0] = d.source_sizes[0] = lines;
    d.x_sizes[1] = s.targets / lines;
    d.source_sizes[1] = s.sources / lines;
    d.scatter.dim = 1;
    d.scatter.index.strides = NULL;
  }
  CHECK(scatter_add(&d.scatter) == VSUM_OK);
  vsum_private_cuda_count_redone(NULL);
  download(x, there[0], x_bytes);
  download(&redone, there[3], sizeof redone);
  if (memcmp(x, right, x_bytes) != 0) {
    fprintf(stderr, "%s, %d sources, %d targets, width %d, data %d\n", facts[s.dtype].name,
            (int)s.sources, (int)s.targets, (int)s.width, kind);
  }
  CHECK(memcmp(x, right, x_bytes) == 0);
  for (int i = 0; i < 4; ++i) release(there[i]);
  free(x);
  free(right);
  free(source);
  free(first);
  free(next);
  return (int64_t)redone;
}

static int64_t run_case(shape s, const int64_t *index, data kind) {
  return run_in_lines(s, index, kind, 1);
}

static void check_trace(const char *words) {
  char text[1024];
  vsum_private_cuda_trace(text, sizeof text);
  CHECK(strstr(text, words) != NULL);
}

/* Many lines to a block, of which the last has fewer; lines that just fit one; ragged slices; and
 * many.
 */
static void test_lines(void) {
  const struct {
    vsum_dtype dtype;
    int64_t lines, targets, sources;
  } cases[] = {{VSUM_F32, 100, 50, 45},
               {VSUM_F32, 2, 3072, 1025},
               {VSUM_F32, 2, 3073, 2000},
               {VSUM_F64, 3, 4099, 1000},
               {VSUM_F32, 2, 40000, 2100}};
  int64_t *index = allocate(4500 * sizeof *index);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    const int64_t lines = cases[i].lines, targets = cases[i].targets, sources = cases[i].sources;
    const shape s = {cases[i].dtype, lines * targets, lines * sources, 1};
    for (int64_t j = 0; j < s.sources; ++j)
      index[j] =
          (j / sources + 1) * targets - 1 - j % sources / 5 * (targets > 5000 ? 95 : 16) % targets;
    CHECK(run_in_lines(s, index, ON_TIES, lines) == 0);
    check_trace("method=lines scratch=0 launches=1\n");
    CHECK(run_in_lines(s, index, LOST, lines) > 0);
    run_in_lines(s, index, NOT_FINITE, lines);
  }
  free(index);
}

/* The bounds of so many keys take three parts, of which the last has fewer. */
static void test_parts_of_the_keys(void) {
  const shape s = {VSUM_BF16, 20000, 5000, 1};
  int64_t *index = allocate((size_t)s.sources * sizeof *index);
  for (int64_t j = 0; j < s.sources; ++j)
    index[j] = (6667 * (j / 5 % 3) + 19833 + j / 15) % s.targets;
  CHECK(run_case(s, index, ON_TIES) == 0);
  check_trace("method=bounds");
  check_trace("launches=27\n");
  CHECK(run_case(s, index, LOST) > 0);
  free(index);
}

/* Groups on both sides of a batch, a short group and a piece. They lie at the edges of the tiles of
 * keys, and some share an entry of the table that counts them. Most targets are named by none. */
static void test_lengths_of_groups(void) {
  const int64_t targets[] = {0, 1023, 1024, 2048, 2047, 4096, 4097, 6144, 6145};
  const int64_t lengths[] = {4, 8, 9, 127, 128, 129, 192, 193, 20000};
  enum { GROUPS = 9 };
  int64_t *index = allocate(21000 * sizeof *index), sources = 0, few_sources = 0;
  for (int64_t round = 0; round < lengths[GROUPS - 1]; ++round) {
    for (int g = 0; g < GROUPS; ++g) {
      if (round < lengths[g]) index[sources++] = targets[g];
    }
    if (round < 300) few_sources = sources;
  }
  const int64_t widths[] = {1, 5, 8};
  for (int i = 0; i < 4 * 3; ++i) {
    const int64_t width = widths[i % 3];
    const shape s = {floats[i / 3], 6146, width == 1 ? sources : few_sources, width};
    check_plan(s, width == 1 ? "method=bounds" : "method=rows");
    CHECK(run_case(s, index, ON_TIES) == 0);
    const int64_t redone = run_case(s, index, LOST);
    /* An fp64 sum of fp16 values this few is exact, and scalars may be added in a lucky order. */
    if (s.dtype != VSUM_F16) CHECK(width == 1 ? redone <= GROUPS : redone >= GROUPS * width / 2);
    CHECK(run_case(s, index, NOT_FINITE) == 0 || s.dtype == VSUM_F64);
  }
  free(index);
}

/* Few rows into many targets: all different; a few popular ones, a power of two apart; and groups
 * on both sides of one chain and of two. */
static void test_chains(void) {
  enum { TARGETS = 40000 };
  const int64_t sources[] = {1, 16, 1024, 2500}, widths[] = {1, 5, 8};
  int64_t *index = allocate(2500 * sizeof *index);
  int64_t *grouped = allocate(2500 * sizeof *grouped);
  for (int64_t j = 0, group = 0, left = 0; j < 2500; ++j, --left) {
    if (!left) left = 1 + ++group % 18;
    grouped[j] = 32 * group;
  }
  for (int i = 0; i < 4 * 3; ++i) {
    const shape s = {floats[(i + i / 4) % 4], TARGETS, sources[i % 4], widths[i / 4]};
    check_plan(s, "method=chains");
    for (data kind = ON_TIES; kind <= NOT_FINITE; ++kind) {
      for (int64_t j = 0; j < s.sources; ++j) {
        const int64_t choices[] = {TARGETS - 1 - 7 * j, j % 4 ? j % 3 * 16384 : 8 * j, grouped[j]};
        index[j] = choices[kind];
      }
      const int64_t redone = run_case(s, index, kind);
      if (kind == LOST && s.sources > 16 && s.dtype != VSUM_F16) CHECK(redone > 0);
    }
    CHECK(run_case(s, grouped, ON_TIES) == 0);
  }
  free(grouped);
  free(index);
}

/* A group of more than 2^19 rows has longer pieces. */
static void test_the_longest_groups(void) {
  const shape s = {VSUM_BF16, 2, (1 << 19) + 1, 5};
  int64_t *index = allocate((size_t)s.sources * sizeof *index);
  for (int64_t j = 0; j < s.sources; ++j) index[j] = 1;
  CHECK(run_case(s, index, LOST) >= 2);
  free(index);
}

/* Keys that have every number of copies, that fill a block's cells, and that need another slice. */
static void test_keys_in_cells(void) {
  const shape shapes[] = {{VSUM_F32, 1, 3000, 1},    {VSUM_F16, 33, 3000, 1},
                          {VSUM_BF16, 128, 3000, 4}, {VSUM_F32, 513, 8000, 1},
                          {VSUM_F32, 1024, 9000, 1}, {VSUM_F32, 1025, 9000, 1},
                          {VSUM_F64, 178, 9000, 1},  {VSUM_F64, 179, 9000, 1}};
  int64_t *index = allocate(9000 * sizeof *index);
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; ++i) {
    const shape s = shapes[i];
    for (int64_t j = 0; j < s.sources; ++j) index[j] = j % s.targets == 7 ? 0 : j % s.targets;
    check_plan(s, "method=cells");
    for (data kind = ON_TIES; kind <= NOT_FINITE; ++kind) CHECK(run_case(s, index, kind) == 0);
  }
  free(index);
}

/* Rows on both sides of a tile. Those of one target fill the queue to just where it must be
 * emptied, or past that. The last strip and the last slice are ragged. */
static void test_scans(void) {
  const shape shapes[] = {{VSUM_F32, 1, 1, 1},      {VSUM_F32, 3, 2048, 3},
                          {VSUM_F32, 131, 2049, 1}, {VSUM_F32, 37, 100, 13},
                          {VSUM_F32, 1500, 700, 1}, {VSUM_F32, 2, 6200, 1}};
  int64_t *index = allocate(6200 * sizeof *index);
  for (int i = 0; i < 4 * 6; ++i) {
    shape s = shapes[i % 6];
    s.dtype = floats[i / 6];
    for (int64_t j = 0; j < s.sources; ++j)
      index[j] =
          s.targets == 2 ? j >= 1024 + i / 12 && j < 2048 : s.targets - 1 - below(s.targets) / 2;
    check_plan(s, "method=scan");
    for (data kind = ON_TIES; kind <= NOT_FINITE; ++kind) CHECK(run_case(s, index, kind) == 0);
  }
  free(index);
}

/* On an emulated card, a failed assertion ends the process. On a real one it would end the context,
 * which a child process cannot share, so the Python tests try that. */
static void check_bad_indices(shape s, const char *method) {
  if (!card_is_emulated) return;
  enum { MOST_SOURCES = 9000, MOST_WIDTH = 8 };
  static float x[7000], source[MOST_SOURCES * MOST_WIDTH];
  const int64_t bad[] = {-1, s.targets, INT64_C(1) << 32};
  check_plan(s, method);
  for (int i = 0; i < 3; ++i) {
    int64_t index[MOST_SOURCES] = {0};
    index[s.sources - 1] = bad[i];
    const pid_t child = fork();
    if (child == 0) {
      described d;
      close(STDERR_FILENO);
      _exit(scatter_add(describe(&d, s, VSUM_I64, x, index, source)));
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
  }
}

void test_cuda_scatter(void) {
  vsum_private_cuda_force_shape(0, 0);
  test_plans();
  test_scans();
  check_bad_indices((shape){VSUM_F32, 10, 3000, 2}, "method=scan");
  vsum_private_cuda_force_scatter(VSUM_NO_SCAN);
  test_scratch_is_no_larger_than_the_tensors();
  test_scratch_of_one_signal();
  test_scratch_of_one_image();
  test_lengths_of_groups();
  test_the_longest_groups();
  test_keys_in_cells();
  test_chains();
  test_lines();
  test_parts_of_the_keys();
  check_bad_indices((shape){VSUM_F32, 10, 9000, 8}, "method=rows");
  check_bad_indices((shape){VSUM_F32, 7000, 100, 1}, "method=chains");
  check_bad_indices((shape){VSUM_F32, 10, 9000, 1}, "method=cells");
  check_bad_indices((shape){VSUM_F32, 7000, 9000, 1}, "method=bounds");
  vsum_private_cuda_force_scatter(0);
}
