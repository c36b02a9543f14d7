/* Seeded random separable maps against the exact value of each output, and their refusals. The
 * Python tests check that value and the weights, against fractions. */
/* A copy of its own, since the library hides it. */
#define vsum_make_map_job make_job_for_the_test
#define vsum_taps_before taps_before_for_the_test
#include "core/map.c" /* NOLINT(bugprone-suspicious-include) */
#include "suite.h"
#include "tensors.h"

static vsum_map_axis any_axis(int64_t targets, int64_t *sources, int64_t most, bool chooses) {
  vsum_map_axis axis = {.kind = chooses ? between(VSUM_MAP_WINDOWS, VSUM_MAP_ADAPTIVE_WINDOWS)
                                        : between(VSUM_MAP_NEAREST, VSUM_MAP_REPLICATED)};
  *sources = one_in(3) ? targets << below(3) : any_size(most);
  switch (axis.kind) {
    case VSUM_MAP_WINDOWS:
      axis.window = (int32_t)any_size(targets);
      axis.stride = between(1, 3);
      axis.padding = between(0, axis.window / 2);
      *sources = (targets + 2 * axis.padding - axis.window) / axis.stride + 1;
      /* fall through */
    case VSUM_MAP_ADAPTIVE_WINDOWS:
      axis.counts = chooses ? 0 : between(VSUM_COUNT_NOTHING, VSUM_COUNT_PADDING_TOO);
      break;
    case VSUM_MAP_REFLECTED:
    case VSUM_MAP_REPLICATED:
      axis.padding = between(-(targets > 1), (int)targets - 1);
      *sources = targets + axis.padding + below(targets);
      break;
    default:
      axis.align_corners = one_in(3);
      if (one_in(4)) axis.factor = ((double)*sources + 0.4) / (double)targets;
  }
  return axis;
}

static draft any_term(int kind, vsum_dtype dtype) {
  const draft power = {.digits = TOP_DIGIT,
                       .exponent = between(-1, 1) * (dtype == VSUM_F16 ? 12 : 60),
                       .negative = one_in(2)};
  if (kind == 3 && one_in(50))
    return (draft){
        .digits = TOP_DIGIT, .exponent = between(DRAFT_INFINITY, DRAFT_NAN), .negative = one_in(2)};
  return kind == 0 ? power : noise(kind == 1 ? any_exponent(dtype) : 0);
}

/* Sets the strides of a dense tensor, whose channels may come last, and returns its elements. */
static int64_t lay_out(const int64_t *sizes, int ndim, bool channels_last, int64_t *strides) {
  int64_t count = channels_last ? sizes[1] : 1;
  for (int d = ndim - 1; d >= 0; --d) {
    strides[d] = d == 1 && channels_last ? 1 : count;
    if (d != 1 || !channels_last) count *= sizes[d];
  }
  return count;
}

static void write_exactly(const vsum_map *host) {
  vsum_map_job job;
  CHECK(vsum_make_map_job(host, &job) == VSUM_OK);
  int64_t pixels = 1;
  for (vsum_band *band = job.bands; band < job.bands + VSUM_MAP_AXES; ++band) {
    band->spans = allocate((size_t)band->targets * sizeof *band->spans);
    band->taps = allocate((size_t)vsum_most_taps(band) * sizeof *band->taps);
    for (int i = 0; i < band->targets; ++i) vsum_fill_in(band, i, 0);
    pixels *= band->targets;
  }
  for (int64_t i = 0; i < pixels * job.planes[0] * job.planes[1]; ++i) {
    vsum_pixel pixel;
    int64_t rest = i, out = 0;
    for (int a = 0; a < VSUM_MAP_AXES; rest /= job.bands[a++].targets) {
      pixel.targets[a] = (int32_t)(rest % job.bands[a].targets);
      out += pixel.targets[a] * job.bands[a].out_stride;
    }
    const int64_t channel = rest % job.planes[0], member = rest / job.planes[0];
    out += channel * job.out_strides[0] + member * job.out_strides[1];
    vsum_map_exactly(&job, channel * job.source_strides[0] + member * job.source_strides[1], pixel,
                     job.out + out * facts[job.out_dtype].size);
  }
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    free(job.bands[a].spans);
    free(job.bands[a].taps);
  }
}

typedef enum map_style { ANY_MAP, GREAT_ENLARGEMENT, WINDOWS_APART } map_style;

/* Chance would seldom draw the last two styles with so many planes. */
static void restyle(map_style style, int64_t sizes[2][5], vsum_map *map) {
  const int32_t factor = style == WINDOWS_APART ? 2 : between(8, 11);
  sizes[0][0] = sizes[1][0] = between(1, 9);
  sizes[0][1] = sizes[1][1] = style == WINDOWS_APART ? between(4, 23) : 16;
  for (int d = 2; d < map->source.ndim; ++d) {
    sizes[1][d] = style == WINDOWS_APART ? between(2, 7) : 2 * between(1, 2);
    sizes[0][d] = style == WINDOWS_APART ? sizes[1][d] / factor : sizes[1][d] * factor;
    map->axes[d - 2] = style == WINDOWS_APART
                           ? (vsum_map_axis){VSUM_MAP_WINDOWS, .window = factor, .stride = factor}
                           : (vsum_map_axis){.kind = VSUM_MAP_LINEAR};
  }
}

static void run_case(int number, map_style style) {
  static const vsum_dtype types[][2] = {
      {VSUM_F32, VSUM_F32}, {VSUM_F64, VSUM_F64}, {VSUM_BF16, VSUM_BF16}, {VSUM_F16, VSUM_F32}};
  /* Each form is a kernel of its own, so only fp32 takes them all. */
  const int type = one_in(2) ? 0 : between(1, 3), axes = type || style ? 2 : between(1, 3),
            ndim = axes + 2;
  const bool chooses = style ? style == WINDOWS_APART : !type && one_in(6), is_tiny = one_in(4);
  const int64_t most = axes == 1 ? 700 : axes == 2 ? 45 : 12;
  int64_t sizes[2][5] = {{between(1, 2), one_in(3) ? 8 : between(1, 11)}}, strides[2][5],
          pixels = 1;
  memcpy(sizes[1], sizes[0], sizeof sizes[0]);
  vsum_map map = {sizeof map,
                  types[type][1],
                  {NULL, types[type][0], 0, ndim, sizes[0], strides[0]},
                  .divisor = axes != 2 && one_in(5) ? 3 : 1,
                  .out_sizes = sizes[1],
                  .out_strides = strides[1]};
  for (int d = 2; d < ndim; ++d) {
    pixels *= sizes[1][d] = any_size(is_tiny ? 2 : most / 2);
    map.axes[d - 2] = any_axis(sizes[1][d], &sizes[0][d], most, chooses);
  }
  if (axes == 1 && !chooses && one_in(4)) { /* the CPU makes one output for each long window */
    map.axes[0] = (vsum_map_axis){.kind = VSUM_MAP_ADAPTIVE_WINDOWS, .counts = VSUM_COUNT_INSIDE};
    sizes[0][2] = any_size(70);
    sizes[1][2] = between(1020, 1100);
  }
  if (style) {
    restyle(style, sizes, &map);
    pixels = sizes[1][2] * sizes[1][3];
  }
  const bool last = style == GREAT_ENLARGEMENT;
  const size_t terms = (size_t)lay_out(sizes[0], ndim, last || one_in(2), strides[0]),
               size = (size_t)facts[map.source.dtype].size;
  const size_t bytes =
      (size_t)(lay_out(sizes[1], ndim, last || one_in(2), strides[1]) * facts[map.out_dtype].size);
  char *source = allocate(terms * size), *right = allocate(bytes), *ours = allocate(bytes);
  int64_t *chosen = allocate(terms * sizeof *chosen);
  for (size_t i = 0, kind = (size_t)below(4); i < terms; ++i) {
    const uint64_t bits = encode(any_term((int)kind, map.source.dtype), map.source.dtype);
    memcpy(source + i * size, &bits, size);
    chosen[i] = below(pixels + 2) - 1; /* NOLINT: the analyzer loses the product */
  }
  map.source.data = source;
  map.chosen = chooses ? chosen : NULL;
  map.out = right;
  write_exactly(&map);

  void *there[] = {upload(source, terms * size), upload(chosen, terms * sizeof *chosen),
                   upload(memset(ours, 0x55, bytes), bytes)};
  map.source.data = there[0];
  map.chosen = chooses ? there[1] : NULL;
  map.out = there[2];
  CHECK(separable_map(&map) == VSUM_OK);
  download(ours, there[2], bytes);
  if (memcmp(ours, right, bytes) != 0)
    fprintf(stderr, "map %d, of %s and %d axes\n", number, facts[map.source.dtype].name, axes);
  CHECK(memcmp(ours, right, bytes) == 0);
  for (int i = 0; i < 3; ++i) release(there[i]);
  free(source);
  free(right);
  free(ours);
  free(chosen);
}

static void test_refusals(void) {
  const float values[] = {1, 2, 3, 4, 5, 6};
  float *data = upload(values, sizeof values), after[6];
  const int64_t sizes[] = {1, 1, 4}, out_sizes[] = {1, 1, 2}, other[] = {1, 2, 1},
                repeated[] = {0, 0, 0};
  const vsum_map good = {sizeof good,
                         VSUM_F32,
                         {data, VSUM_F32, 0, 3, sizes, NULL},
                         {{.kind = VSUM_MAP_LINEAR}},
                         1,
                         NULL,
                         data + 4,
                         out_sizes,
                         NULL};
  vsum_map bad[] = {good, good, good, good, good, good, good, good, good, good};
  bad[0].size -= 8;
  bad[1].out_dtype = VSUM_F64;
  bad[2].source.ndim = 2;
  bad[3].divisor = 0;
  bad[4].out_sizes = other;
  bad[5].axes[0].kind = 0;
  bad[6].axes[0].factor = -1;
  bad[7].axes[0] = (vsum_map_axis){.kind = VSUM_MAP_REFLECTED, .padding = 2};
  bad[8].axes[0].kind = VSUM_MAP_WINDOWS;
  bad[9].chosen = (const int64_t *)data;
  for (size_t i = 0; i < sizeof bad / sizeof *bad; ++i)
    CHECK(separable_map(&bad[i]) == VSUM_ERROR_MAP);
  bad[0] = good;
  bad[0].out_strides = repeated;
  CHECK(separable_map(&bad[0]) == VSUM_ERROR_SHAPE && separable_map(NULL) == VSUM_ERROR_POINTER);
  download(after, data, sizeof after);
  CHECK(after[4] == 5 && after[5] == 6 && separable_map(&good) == VSUM_OK);
  download(after, data, sizeof after);
  CHECK(after[4] == 3.25F && after[5] == 6.75F);
  release(data);
}

/* One row has a pair of giants that cancel, and some outputs give that row a negative weight. */
static void test_a_doubt_under_a_negative_weight(void) {
  enum { SIDE = 12 };
  float values[SIDE][SIDE], right[SIDE / 2][SIDE / 2], ours[SIDE / 2][SIDE / 2] = {{0}};
  for (int i = 0; i < SIDE * SIDE; ++i) values[i / SIDE][i % SIDE] = (float)(1 + i % 7);
  values[5][4] = 0x1p60F;
  values[5][5] = -0x1p60F;
  vsum_map map = {sizeof map,
                  VSUM_F32,
                  {values, VSUM_F32, 0, 4, (const int64_t[]){1, 1, SIDE, SIDE}, NULL},
                  {{.kind = VSUM_MAP_CUBIC}, {.kind = VSUM_MAP_CUBIC}},
                  .divisor = 1,
                  .out = right,
                  .out_sizes = (const int64_t[]){1, 1, SIDE / 2, SIDE / 2}};
  write_exactly(&map);
  void *source = upload(values, sizeof values);
  map.source.data = source;
  map.out = upload(ours, sizeof ours);
  CHECK(separable_map(&map) == VSUM_OK);
  download(ours, map.out, sizeof ours);
  CHECK(memcmp((const char *)ours, (const char *)right, sizeof ours) == 0);
  release(source);
  release(map.out);
}

void test_maps(int cases, uint64_t seed) {
  random_state = seed;
  test_refusals();
  test_a_doubt_under_a_negative_weight();
  for (int i = 0; i < setting("VSUM_TEST_CASES", cases) / 6; ++i) run_case(i, ANY_MAP);
  for (int i = 0; i < 12; ++i) run_case(-1 - i, i % 2 ? GREAT_ENLARGEMENT : WINDOWS_APART);
}
