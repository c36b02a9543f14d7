/* The loops that add to a vsum_cells, and round it. */
#pragma once

#include "cpu/loops/certify.h"

enum {
  OF_CELLS = 0,
  CELL_VECTORS = WIDTH / 2
}; /* more vectors at once would not fit in registers */

typedef struct cell {
  doubles parts[VSUM_MOST_PARTS];
} cell;

VECTOR cell load_cell(const double *at, int64_t pitch, bool has_tails) {
  return (cell){{load(at), load(at + pitch), has_tails ? load(at + 2 * pitch) : all(0),
                 has_tails ? load(at + 3 * pitch) : all(0)}};
}

/* Lanes that do not lie side by side: lane i is offsets[i] bytes on. */
VECTOR doubles load_apart(const char *at, const int64_t *offsets, vsum_dtype dtype) {
  const int size = vsum_format_of(dtype).size;
  wrapping eights = {0};
  VECTOR_OF(uint32_t) fours = {0};
  VECTOR_OF(uint16_t) twos = {0};
#pragma GCC unroll 8
  for (int i = 0; i < WIDTH; ++i) {
    eights[i] = vsum_load_bits(at + offsets[i], size);
    fours[i] = (uint32_t)vsum_load_bits(at + offsets[i], size);
    twos[i] = (uint16_t)vsum_load_bits(at + offsets[i], size);
  }
  return load_floats(size == 8   ? (const char *)&eights
                     : size == 4 ? (const char *)&fours
                                 : (const char *)&twos,
                     dtype);
}

/* Of the two ways to find what a head lost, both bound it, and the lesser is exact if it can be. */
VECTOR void add_to_part(cell *to, int part, bool has_tails, doubles weight, doubles x) {
  const doubles before = to->parts[part];
  if (!has_tails) {
    to->parts[part] = fused(weight, x, before);
    return;
  }
  const doubles product = weight * x, sum = before + product;
  to->parts[part] = sum;
  to->parts[VSUM_TAILS + part] +=
      lesser((before - sum) + product, (product - sum) + before) + fused(weight, x, -product);
}

/* A negative weight swaps the two bounds. */
VECTOR void add_cell(cell *to, const double *from, int64_t pitch, bool has_tails, double weight) {
  const doubles size = (doubles)((longs){0} + (int64_t)vsum_bits_of(fabs(weight)));
#pragma GCC unroll 2
  for (int part = VSUM_PLUS; part <= VSUM_MINUS; ++part) {
    const double *bound = from + (part ^ (weight < 0)) * pitch;
    add_to_part(to, part, has_tails, size, load(bound));
    if (has_tails)
      to->parts[VSUM_TAILS + part] =
          fused(size, load(bound + VSUM_TAILS * pitch), to->parts[VSUM_TAILS + part]);
  }
}

/* For a few vectors of each target, from this lane on. With `offsets`, their lanes lie apart. */
VECTOR void add_taps_to(vsum_taps from, vsum_cells to, int64_t target, int64_t lane, int vectors,
                        const int64_t *offsets, double minus_one) {
  const int64_t size = from.dtype == OF_CELLS ? 8 : vsum_format_of(from.dtype).size;
  const vsum_span span = from.spans[from.shared ? 0 : target];
  const char *data = from.data + (target * from.shift + (offsets ? 0 : lane)) * size;
  double *sums = to.sums + target * vsum_cell_size(&to) + lane;
  cell cells[CELL_VECTORS];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v)
    cells[v] = from.fresh ? (cell){0} : load_cell(sums + v * WIDTH, to.pitch, to.has_tails);
  for (const vsum_tap *tap = from.taps + span.first, *end = tap + span.count; tap < end; ++tap) {
    const char *row = data + (tap->source - from.first_source) * from.step * size;
    const doubles weight = (doubles)((longs){0} + (int64_t)vsum_bits_of(tap->weight)),
                  negated = weight * minus_one;
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      const char *at = row + v * WIDTH * size;
      if (from.dtype == OF_CELLS) {
        add_cell(&cells[v], (const double *)at, to.pitch, to.has_tails, tap->weight);
        continue;
      }
      if (v * WIDTH * size % 64 == 0 && from.ahead) {
        __builtin_prefetch(at + (tap[from.ahead].source - tap->source) * from.step * size);
      } else if (v * WIDTH * size % 64 == 0 && !offsets) {
        prefetch(at, VSUM_PREFETCH_BYTES / 4);
      }
      const doubles x = offsets ? load_apart(at, offsets, from.dtype) : load_floats(at, from.dtype);
      add_to_part(&cells[v], VSUM_PLUS, to.has_tails, weight, x);
      add_to_part(&cells[v], VSUM_MINUS, to.has_tails, negated, x);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
#pragma GCC unroll 4
    for (int part = 0; part < VSUM_MOST_PARTS; ++part) {
      if (part < VSUM_TAILS || to.has_tails)
        store(sums + part * to.pitch + v * WIDTH, cells[v].parts[part]);
    }
  }
}

VECTOR void add_taps_as(vsum_taps from, vsum_cells to, vsum_dtype dtype, bool has_tails) {
  /* A compiler that could see a negation might move it past a rounding. */
  static const volatile double hidden = -1;
  const double minus_one = hidden;
  from.dtype = dtype;
  to.has_tails = has_tails;
  const int64_t adjacent = dtype == OF_CELLS ? to.pitch : from.stride == 1 ? to.lanes : 0;
  const int64_t blocks = has_tails ? 0 : adjacent / (CELL_VECTORS * WIDTH) * CELL_VECTORS * WIDTH;
  for (int64_t t = 0; t < to.targets && blocks; ++t) {
    for (int64_t lane = 0; lane < blocks; lane += CELL_VECTORS * WIDTH)
      add_taps_to(from, to, t, lane, CELL_VECTORS, NULL, minus_one);
  }
  int64_t lane = blocks;
  for (; lane + WIDTH <= adjacent; lane += WIDTH) {
    for (int64_t t = 0; t < to.targets; ++t) add_taps_to(from, to, t, lane, 1, NULL, minus_one);
  }
  for (; lane < to.pitch && dtype != OF_CELLS; lane += WIDTH) {
    int64_t offsets[WIDTH]; /* the last lane repeats */
    for (int i = 0; i < WIDTH; ++i)
      offsets[i] = vsum_clamp(lane + i, 0, to.lanes - 1) * from.stride * vsum_format_of(dtype).size;
    for (int64_t t = 0; t < to.targets; ++t) add_taps_to(from, to, t, lane, 1, offsets, minus_one);
  }
}

TARGET static void add_taps(const vsum_taps *from, const vsum_cells *to) {
  if (from->dtype == OF_CELLS && to->has_tails) add_taps_as(*from, *to, OF_CELLS, true);
  if (from->dtype == OF_CELLS && !to->has_tails) add_taps_as(*from, *to, OF_CELLS, false);
  if (from->dtype == VSUM_F64) add_taps_as(*from, *to, VSUM_F64, true);
  if (from->dtype == VSUM_F32) add_taps_as(*from, *to, VSUM_F32, false);
  if (from->dtype == VSUM_BF16) add_taps_as(*from, *to, VSUM_BF16, false);
  if (from->dtype == VSUM_F16) add_taps_as(*from, *to, VSUM_F16, false);
}

VECTOR longs is_tiny(doubles x) {
  return (longs)(magnitude(x) < TINY) & (longs)(x != 0);
}

/* The true value is below the first bound by at most the sum of both. */
VECTOR interval interval_of_cell(cell sum, bool has_tails) {
  doubles high = sum.parts[VSUM_PLUS], heads = high, tails = sum.parts[VSUM_TAILS];
  if (!has_tails) return (interval){high, all(0), 2 * magnitude(high + sum.parts[VSUM_MINUS])};
  const doubles low = add_exactly(&high, tails);
  const doubles lost = magnitude(add_exactly(&heads, sum.parts[VSUM_MINUS])) +
                       magnitude(add_exactly(&tails, sum.parts[VSUM_TAILS + VSUM_MINUS]));
  const doubles error = 2 * (magnitude(heads + tails) + lost);
  return (interval){high, low,
                    error + where(is_tiny(high) | is_tiny(low) | is_tiny(error), all(TINY))};
}

/* A sum of a few bf16 terms is usually exact, and fits fp32, from which it rounds in a few steps.
 * Returns false if any lane is not like that. */
VECTOR bool round_exactly_to_bf16(doubles plus, doubles minus, char *out) {
  const VECTOR_OF(float) sums = __builtin_convertvector(plus + 0.0, VECTOR_OF(float));
  if (any((longs)(plus != -minus) | (longs)(plus != load_narrow((const char *)&sums, VSUM_F32))))
    return false;
  const VECTOR_OF(uint32_t) bits = (VECTOR_OF(uint32_t))sums;
  const VECTOR_OF(uint16_t) tops =
      __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16, VECTOR_OF(uint16_t));
  memcpy(out, &tops, sizeof tops);
  return true;
}

/* For a narrow sum that is not divided. Its bounds are the ends of its interval as they are. */
VECTOR longs round_bounds(doubles plus, doubles minus, vsum_format format, char *out) {
  if (format.fraction_bits == 7 && round_exactly_to_bf16(plus, minus, out)) return ~(longs){0};
  if (format.size == 2)
    return round_to_half(interval_of_cell((cell){{plus, minus}}, false), format, out);
  return round_ends_to_f32(0 - minus, plus, out) & (longs)(plus >= -minus);
}

/* No sum of narrow products overflows a double, so one that is not finite has a term that is not.
 */
TARGET static __attribute__((noinline)) void write_lanes(const vsum_cells *cells,
                                                         const vsum_cell_outputs *to,
                                                         int64_t target, int64_t first,
                                                         const char *results, const longs *sure) {
  const vsum_format format = vsum_format_of(to->dtype);
  for (int64_t i = 0; i < WIDTH && first + i < cells->lanes; ++i) {
    char *out = to->out + (target * to->step + (first + i) * to->stride) * format.size;
    const double sum = cells->sums[target * vsum_cell_size(cells) + first + i];
    if ((*sure)[i]) {
      vsum_store_bits(vsum_load_bits(results + i * format.size, format.size), out, format.size);
    } else if (!cells->has_tails && !isfinite(sum)) {
      write_special(sum, format, out);
    } else {
      to->redo(to->owner, target, first + i, out);
    }
  }
}

VECTOR void round_target(const vsum_cells *given, const vsum_cell_outputs *outputs,
                         vsum_cells cells, vsum_cell_outputs to, int64_t t, vsum_result result) {
  const vsum_format format = vsum_format_of(result.dtype);
  const bool narrow = result.dtype != VSUM_F64;
  const int64_t stride = to.stride * format.size;
  const double *sums = cells.sums + t * vsum_cell_size(&cells);
  char *out = to.out + t * to.step * format.size;
  for (int64_t lane = 0; lane < cells.lanes; lane += WIDTH, out += WIDTH * stride) {
    _Alignas(64) char results[sizeof(doubles)];
    const cell sum = load_cell(sums + lane, cells.pitch, !narrow);
    const interval v = ended(interval_of_cell(sum, !narrow), result, narrow);
    const longs sure =
        !narrow ? round_to_f64(v, results)
        : result.ending == VSUM_ENDING_DIVIDE
            ? round_narrow(v, format, results)
            : round_bounds(sum.parts[VSUM_PLUS], sum.parts[VSUM_MINUS], format, results);
    if (__builtin_expect(any(~sure), 0)) {
      const longs copy = sure;
      write_lanes(given, outputs, t, lane, results, &copy);
    } else if (to.stride == 1 && lane + WIDTH <= cells.lanes) {
      prefetch(out, VSUM_PREFETCH_BYTES / 4);
      memcpy(out, results, (size_t)format.size * WIDTH);
    } else {
#pragma GCC unroll 8
      for (int i = 0; i < WIDTH; ++i) {
        if (lane + i >= cells.lanes) break;
        memcpy(out + i * stride, results + i * format.size, (size_t)format.size);
      }
    }
  }
}

VECTOR void round_cells_as(const vsum_cells *given, const vsum_cell_outputs *outputs,
                           vsum_dtype dtype) {
  const vsum_cells cells = *given;
  const vsum_cell_outputs to = *outputs;
  for (int64_t t = 0; t < cells.targets; ++t) {
    const int64_t divisor = to.divisors[t];
    if (divisor == 1) {
      round_target(given, outputs, cells, to, t, (vsum_result){VSUM_ENDING_NONE, dtype, 1});
    } else if (divisor) {
      round_target(given, outputs, cells, to, t, (vsum_result){VSUM_ENDING_DIVIDE, dtype, divisor});
    }
  }
}

TARGET static void round_cells(const vsum_cells *cells, const vsum_cell_outputs *to) {
  if (to->dtype == VSUM_F64) round_cells_as(cells, to, VSUM_F64);
  if (to->dtype == VSUM_F32) round_cells_as(cells, to, VSUM_F32);
  if (to->dtype == VSUM_BF16) round_cells_as(cells, to, VSUM_BF16);
  if (to->dtype == VSUM_F16) round_cells_as(cells, to, VSUM_F16);
}
