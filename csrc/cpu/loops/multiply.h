/* The loops of a product. The instruction set defines PANEL_COLUMNS, a multiple of WIDTH. */
#pragma once

#include "core/bounds.h"
#include "cpu/loops/certify.h"
#include "cpu/product.h"

enum { PANEL_VECTORS = 3, PANEL_ROWS = PANEL_VECTORS * WIDTH };

/* Copies WIDTH adjacent terms of each line to the panel. Each round moves a bit of an element's
 * place from its lane to its vector. */
VECTOR void transpose(const char *const *lines, int64_t offset, vsum_dtype dtype, double *panel,
                      int width) {
  doubles x[WIDTH], y[WIDTH];
#pragma GCC unroll 8
  for (int i = 0; i < WIDTH; ++i) {
    prefetch(lines[i] + offset, 2 * WIDTH * (lines[1] - lines[0]));
    x[i] = load_narrow(lines[i] + offset, dtype);
  }
#pragma GCC unroll 3
  for (int round = 1; round < WIDTH; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < WIDTH; ++i)
      y[i] = alternate(x[2 * i % WIDTH], x[2 * i % WIDTH + 1], 2 * i >= WIDTH);
#pragma GCC unroll 8
    for (int i = 0; i < WIDTH; ++i) x[i] = y[i];
  }
#pragma GCC unroll 8
  for (int i = 0; i < WIDTH; ++i) store(panel + i * width, x[i]);
}

/* Packs WIDTH lines, from this one on, into a panel of this width. */
VECTOR void pack_vector(const vsum_stretch *stretch, int64_t line, vsum_dtype dtype, double *panel,
                        int width) {
  const int size = vsum_format_of(dtype).size;
  const int64_t *starts = stretch->starts + line, terms = stretch->terms;
  const char *lines[WIDTH];
  bool adjacent = true;
  for (int i = 0; i < WIDTH; ++i) {
    lines[i] = stretch->factor + starts[i] * size;
    adjacent &= starts[i] == starts[0] + i;
  }
  char gathered[VSUM_STRETCH][WIDTH * sizeof(float)];
  const int64_t transposed = stretch->is_adjacent && !adjacent ? terms / WIDTH * WIDTH : 0;
  for (int64_t k = 0; k < transposed; k += WIDTH)
    transpose(lines, stretch->offsets[k] * size, dtype, panel + k * width, width);
  for (int64_t k = transposed; k < terms && !adjacent; ++k) {
    const int64_t offset = stretch->offsets[k] * size;
#pragma GCC unroll 8
    for (int i = 0; i < WIDTH; ++i) memcpy(gathered[k] + i * size, lines[i] + offset, (size_t)size);
  }
  doubles magnitudes = load(stretch->magnitudes + line), greatest = load(stretch->greatest + line),
          unit = load(stretch->units + line);
  const int64_t mask = stretch->clears_signs ? INT64_MAX : -1;
  for (int64_t k = 0; k < terms; ++k) {
    const doubles x =
        k < transposed
            ? load(panel + k * width)
            : load_narrow(adjacent ? lines[0] + stretch->offsets[k] * size : gathered[k], dtype);
    store(panel + k * width, (doubles)((longs)x & mask));
    const doubles a = magnitude(x);
    magnitudes += a;
    greatest = greater(a, greatest);
    unit = lesser(grain_of(a), unit);
  }
  store(stretch->magnitudes + line, magnitudes);
  store(stretch->greatest + line, greatest);
  store(stretch->units + line, unit);
}

TARGET static void pack(const vsum_stretch *stretch, vsum_dtype dtype, int width) {
  for (int64_t line = 0; line < stretch->lines; line += WIDTH) {
    double *panel = stretch->panels + (line - line % width) * stretch->terms + line % width;
    if (dtype == VSUM_F32) pack_vector(stretch, line, VSUM_F32, panel, width);
    if (dtype == VSUM_BF16) pack_vector(stretch, line, VSUM_BF16, panel, width);
    if (dtype == VSUM_F16) pack_vector(stretch, line, VSUM_F16, panel, width);
  }
}

TARGET static void multiply(const double *rows, const double *columns, int64_t terms, double *sums,
                            int64_t pitch, bool is_first) {
  doubles block[PANEL_COLUMNS][PANEL_VECTORS] = {0};
  for (int i = 0; i < PANEL_COLUMNS * PANEL_VECTORS; ++i)
    __builtin_prefetch(sums + i / PANEL_VECTORS * pitch + i % PANEL_VECTORS * WIDTH, 1);
  for (int64_t k = 0; k < terms; ++k, rows += PANEL_ROWS, columns += PANEL_COLUMNS) {
#pragma GCC unroll 24
    for (int i = 0; i < PANEL_COLUMNS * PANEL_VECTORS; ++i) {
      const int c = i / PANEL_VECTORS, v = i % PANEL_VECTORS;
      const doubles x = load(rows + v * WIDTH), y = all(columns[c]);
      /* The product is exact, so a processor with no fma need not emulate one. */
      block[c][v] = WIDTH == 2 ? x * y + block[c][v] : fused(x, y, block[c][v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < PANEL_COLUMNS * PANEL_VECTORS; ++i) {
    const int c = i / PANEL_VECTORS, v = i % PANEL_VECTORS;
    double *at = sums + c * pitch + v * WIDTH;
    store(at, is_first ? block[c][v] : load(at) + block[c][v]);
  }
}

TARGET static void bound(const vsum_column *column, double *restrict lows, double *restrict highs) {
  for (int64_t first = 0; first < column->rows; first += WIDTH) {
    const doubles size = load(column->norms + first) * column->measure.norm;
    const longs rounds =
        (longs)(load(column->widths + first) * (double)column->measure.width > 0x1p53);
    const doubles error = where(rounds, size * column->error_per_size);
    doubles sum = load(column->sums + first) * column->sign;
    const doubles lost = add_exactly(&sum, load(column->biases + first));
    const longs is_open = ((longs)(error != 0) | (longs)(lost != 0)) & (longs)(sum * 0 == 0);
    const doubles slack = where(is_open, error + magnitude(sum) * VSUM_PRODUCT_ENDS);
    store(lows + first, sum - slack);
    store(highs + first, sum + slack);
  }
}

TARGET static int64_t write_floats(const double *lows, const double *highs, int64_t count,
                                   char *out) {
  int64_t i = 0;
  for (; i + WIDTH <= count; i += WIDTH) {
    const doubles low = load(lows + i), high = load(highs + i);
    if (any(~(round_ends_to_f32(low, high, out + i * 4) & (longs)(low * high > 0)))) break;
  }
  return i;
}

#define PRODUCT_LOOPS {PANEL_ROWS, PANEL_COLUMNS}, pack, multiply, bound, write_floats
