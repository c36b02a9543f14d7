/* Work on the CPU that is larger than a tile, or than one thread's share. The random terms are
 * whole numbers, which 128 bits add exactly. */
#include "cpu_tiles.h"

#include "cpu_calls.h"
#include "cumsums.h"
#include "suite.h"
#include "tensors.h"

__extension__ typedef __int128 whole;

/* Giants that cancel leave a sum in doubt. */
static float any_whole(bool has_giants) {
  return has_giants && one_in(3) ? (one_in(2) ? 0x1p70F : -0x1p70F) : (float)between(-9999, 9999);
}

typedef struct image {
  int64_t sizes[4], strides[4], count;
} image;

static image image_of(int64_t channels, int64_t rows, int64_t columns, bool last) {
  const int64_t count = channels * rows * columns, step = last ? channels : 1;
  return (image){{1, channels, rows, columns},
                 {count, last ? 1 : rows * columns, columns * step, step},
                 count};
}

static int64_t place_of(const image *of, int64_t channel, int64_t row, int64_t column) {
  return channel * of->strides[1] + row * of->strides[2] + column * of->strides[3];
}

/* Windows of 4 by 4, two apart. A source of max pooling names a place in its window or just
 * outside. */
static void check_pooling(int64_t channels, int64_t rows, int64_t columns, bool last, bool is_max) {
  const image from = image_of(channels, rows, columns, last);
  const image to = image_of(channels, 2 * rows + 2, 2 * columns + 2, last);
  float *source = allocate((size_t)from.count * sizeof *source);
  int64_t *chosen = allocate((size_t)from.count * sizeof *chosen);
  float *out = allocate((size_t)to.count * sizeof *out);
  whole *sums = calloc((size_t)to.count, sizeof *sums);
  CHECK(sums != NULL);
  for (int64_t i = 0; i < from.count; ++i) {
    const int64_t c = i / columns / rows, y = i / columns % rows, x = i % columns;
    const int64_t at = place_of(&from, c, y, x);
    source[at] = any_whole(is_max);
    chosen[at] = (2 * y + between(-1, 4)) * to.sizes[3] + 2 * x + between(-1, 4);
    for (int k = 0; k < 16; ++k) {
      const int64_t row = 2 * y + k / 4, column = 2 * x + k % 4;
      if (!is_max || chosen[at] == row * to.sizes[3] + column)
        sums[place_of(&to, c, row, column)] += (whole)source[at];
    }
  }
  const vsum_map_axis axis = {VSUM_MAP_WINDOWS, .window = 4, .stride = 2};
  const vsum_map map = {sizeof map,   VSUM_F32, {source, VSUM_F32, 0, 4, from.sizes, from.strides},
                        {axis, axis}, 1,        is_max ? chosen : NULL,
                        out,          to.sizes, to.strides};
  for (int32_t count = 1; count <= 4; ++count) {
    memset(out, 0x55, (size_t)to.count * sizeof *out);
    CHECK((count == 1
               ? separable_map(&map)
               : vsum_cpu_map(&map, &(vsum_threads){count, run_last_first, NULL})) == VSUM_OK);
    for (int64_t i = 0; i < to.count; ++i) CHECK(out[i] == (float)sums[i]);
  }
  free(source);
  free(chosen);
  free(out);
  free(sums);
}

/* Two threads share a line's targets. With giants, only the second has an output in doubt. */
static void check_long_line(bool has_giants) {
  enum { TARGETS = 70001, SOURCES = 80001 };
  const int64_t targets = TARGETS, sources = SOURCES;
  static float x[TARGETS], source[SOURCES];
  static int64_t index[SOURCES];
  static whole sums[TARGETS];
  for (int i = 0; i < TARGETS; ++i) sums[i] = (whole)(x[i] = any_whole(false));
  for (int i = 0; i < SOURCES; ++i) {
    const bool is_giant = has_giants && i < 2;
    source[i] = is_giant ? (i ? 0x1p70F : -0x1p70F) : any_whole(false);
    index[i] = is_giant ? TARGETS - 1 : below(TARGETS);
    sums[index[i]] += (whole)source[i];
  }
  const vsum_scatter scatter = {.size = sizeof scatter,
                                .x = {x, VSUM_F32, 0, 1, &targets, NULL},
                                .index = {index, VSUM_I64, 0, 1, &sources, NULL},
                                .source = {source, VSUM_F32, 0, 1, &sources, NULL},
                                .out = x};
  CHECK(scatter_add(&scatter) == VSUM_OK);
  for (int i = 0; i < TARGETS; ++i) CHECK(x[i] == (float)sums[i]);
}

/* A later block's sum would be a tie, but for a trace that the first hands on. */
static void check_carried_trace(void) {
  enum { LENGTH = 1000 };
  const int64_t length = LENGTH;
  float x[LENGTH] = {0x1p-40F, [LENGTH - 2] = 0x1p24F, 1}, out[LENGTH];
  const vsum_cumsum cumsum = {sizeof cumsum, 0,        {x, VSUM_F32, 0, 1, &length, NULL},
                              out,           VSUM_F32, NULL};
  CHECK(running_sum(&cumsum) == VSUM_OK && out[LENGTH - 1] == 0x1p24F + 2);
}

void test_tiles(void) {
  check_carried_trace();
  for (int i = 0; i < 4; ++i) { /* each has another number of threads */
    for (int last = 0; last < 2; ++last) {
      check_pooling(19, 20 + i, 23, last, true);
      check_pooling(9, 20 + i, 150, last, false);
    }
    check_pooling(2, 40, 140, false, true);
  }
  check_long_line(false);
  check_long_line(true);
}
