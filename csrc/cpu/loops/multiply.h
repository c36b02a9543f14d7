/* The loops of a product. The instruction set defines PANEL_COLUMNS, a multiple of WIDTH. */
#pragma once

#include "core/bounds.h"
#include "cpu/loops/vector.h"
#include "cpu/product.h"

enum { PANEL_VECTORS = 3, PANEL_ROWS = PANEL_VECTORS * WIDTH };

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
  for (int64_t k = 0; k < terms && !adjacent; ++k) {
    const int64_t offset = stretch->offsets[k] * size;
#pragma GCC unroll 8
    for (int i = 0; i < WIDTH; ++i) memcpy(gathered[k] + i * size, lines[i] + offset, (size_t)size);
  }
  doubles magnitudes = load(stretch->magnitudes + line), greatest = load(stretch->greatest + line),
          unit = load(stretch->units + line);
  const int64_t mask = stretch->clears_signs ? INT64_MAX : -1;
  for (int64_t k = 0; k < terms; ++k) {
    const doubles x =
        load_narrow(adjacent ? lines[0] + stretch->offsets[k] * size : gathered[k], dtype);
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

#define PRODUCT_LOOPS {PANEL_ROWS, PANEL_COLUMNS}, pack, multiply, bound
