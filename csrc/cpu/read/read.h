/* Copies elements of any strides and type to adjacent memory, where a vector loop can take them. */
#pragma once

#include "cpu/loops/loops.h"
#include "cpu/read/cursor.h"

/* `size` is a constant, so that each copy is one load and one store. */
static inline __attribute__((always_inline)) void vsum_gather(char *to, const char *data,
                                                              vsum_cursor *cursor, int operand,
                                                              int64_t count, int64_t ahead,
                                                              int64_t size) {
  const int64_t step = cursor->dims->strides[operand] * size;
  for (int64_t run = 0; count; count -= run, to += run * size) {
    const char *from = data + cursor->place.offsets[operand] * size;
    run = vsum_run_length(cursor, count);
    if (step == size && run * size > 32) { /* the last copy overlaps the one before */
      for (int64_t at = 0; at < run * size - 32; at += 32) {
        __builtin_prefetch((const void *)((uintptr_t)(from + at) + (uintptr_t)ahead), 0, 2);
        memcpy(to + at, from + at, 32);
      }
      memcpy(to + run * size - 32, from + run * size - 32, 32);
    } else if (size == 1 && !step) {
      memset(to, *from, (size_t)run);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < run; ++i) memcpy(to + i * size, from + i * step, (size_t)size);
    }
    if (run < count) vsum_advance(cursor, run);
  }
}

/* Writes one operand's elements as the type `as`, which is their own, fp64 or int64. `ahead` is how
 * many bytes further on to prefetch. */
static inline void vsum_read(const vsum_loops *loops, const vsum_layout *layout, int operand,
                             vsum_indices indices, int64_t ahead, vsum_dtype as, void *to) {
  const vsum_dtype dtype = layout->dtypes[operand];
  const int64_t size = vsum_format_of(dtype).size, count = indices.end - indices.begin;
  const char *data = layout->data[operand];
  vsum_cursor cursor;
  vsum_seek(&cursor, indices);
  if (vsum_format_of(as).size == 8 && indices.dims->strides[operand] == 1 &&
      vsum_run_length(&cursor, count) == count) {
    loops->widen(data + cursor.place.offsets[operand] * size, dtype, count, ahead, as, to);
    return;
  }
  /* Elements that are still to be widened wait at the end of their room. */
  char *room = (char *)to + (as == dtype ? 0 : count * ((int64_t)sizeof(double) - size));
  if (size == 1) vsum_gather(room, data, &cursor, operand, count, ahead, 1);
  if (size == 2) vsum_gather(room, data, &cursor, operand, count, ahead, 2);
  if (size == 4) vsum_gather(room, data, &cursor, operand, count, ahead, 4);
  if (size == 8) vsum_gather(room, data, &cursor, operand, count, ahead, 8);
  if (as != dtype) loops->widen(room, dtype, count, 0, as, to);
}

/* Writes a byte for each element: 0 if a mask leaves it out. */
static inline void vsum_read_mask(const vsum_loops *loops, const vsum_layout *layout,
                                  vsum_indices indices, int64_t ahead, char *to) {
  if (layout->masked) vsum_read(loops, layout, VSUM_MASK, indices, ahead, VSUM_BOOL, to);
  if (!layout->masked) memset(to, 1, (size_t)(indices.end - indices.begin));
}
