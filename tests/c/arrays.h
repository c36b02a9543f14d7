/* Tensors of up to three indices, with a copy on the host and one on the back end. */
#pragma once

#include "suite.h"
#include "tensors.h"

typedef struct array {
  vsum_tensor tensor;
  buffer memory;
} array;

static inline void make_array(array *a, vsum_dtype dtype, int ndim, const int64_t *sizes, style how,
                              bool is_out) {
  *a = (array){.tensor = {.dtype = dtype, .ndim = ndim}};
  memcpy(a->memory.sizes, sizes, (size_t)ndim * sizeof *sizes);
  place(&a->tensor, &a->memory, how, is_out);
}

static inline char *place_in(const array *a, int64_t i, int64_t j, int64_t k) {
  const int64_t *strides = a->memory.strides;
  return a->memory.host + a->memory.first +
         (i * strides[0] + j * strides[1] + k * strides[2]) * facts[a->tensor.dtype].size;
}

static inline void set_bits(char *element, vsum_dtype dtype, uint64_t bits) {
  memcpy(element, &bits, (size_t)facts[dtype].size);
}

/* Kinds 0 and 1 cancel and tie, 2 has every exponent, and 3 some special values. */
static inline void fill(array *a, int kind) {
  const vsum_dtype dtype = a->tensor.dtype;
  for (size_t at = 0; at < a->memory.bytes; at += (size_t)facts[dtype].size) {
    draft value = noise(kind == 2 ? any_exponent(dtype) : 0);
    if (kind < 2)
      value = (draft){.digits = TOP_DIGIT,
                      .exponent = between(-1, 1) * (dtype == VSUM_F16 ? 6
                                                    : kind            ? 24
                                                                      : 60),
                      .negative = one_in(2)};
    if (kind == 3 && one_in(200)) value.exponent = between(DRAFT_INFINITY, DRAFT_NAN);
    set_bits(a->memory.host + at, dtype, encode(value, dtype));
  }
}

static inline vsum_tensor *send(array *a) {
  a->memory.memory = upload(a->memory.host, a->memory.bytes);
  a->tensor.data = a->memory.memory + a->memory.first;
  return &a->tensor;
}

/* The host's copy holds what is right. */
static inline bool has_come_right(const array *a) {
  char *ours = allocate(a->memory.bytes);
  download(ours, a->memory.memory, a->memory.bytes);
  const bool right = memcmp(ours, a->memory.host, a->memory.bytes) == 0;
  free(ours);
  return right;
}

static inline void drop(array *arrays, int count) {
  for (array *a = arrays; a < arrays + count; ++a) {
    if (a->memory.memory) release(a->memory.memory);
    free(a->memory.host);
  }
}

static inline number number_at(const array *a, int64_t i, int64_t j, int64_t k) {
  return read_number(place_in(a, i, j, k), a->tensor.dtype);
}

static inline int64_t index_at(const array *a, int64_t i, int64_t j, int64_t k) {
  return (int64_t)number_at(a, i, j, k).whole;
}

static const number unit = {.whole = 1};
