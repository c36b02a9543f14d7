/* Seeded shapes, strides and memory for the tensors of a random case. */
#pragma once

#include <inttypes.h>

#include "seams.h"

enum { DIMS = 6, MARGIN = 48 /* bytes around the outputs */ };

/* A tensor's memory, on the host and on the back end. An input's ends with its last element, so
 * that a sanitizer sees any read past it. The gaps hold bytes that are NaN in most types. */
typedef struct buffer {
  int64_t sizes[DIMS], strides[DIMS];
  char *host, *memory;
  size_t bytes, first; /* the tensor's `data` is `first` bytes in */
} buffer;

static inline void print_tensor(const char *role, const vsum_tensor *tensor, const buffer *b) {
  fprintf(stderr, "  %s: %s%s at byte %zu, (size:stride)", role, tensor->negated ? "negated " : "",
          facts[tensor->dtype].name, b->first);
  for (int d = 0; d < tensor->ndim; ++d) {
    fprintf(stderr, " %" PRId64 ":%" PRId64, b->sizes[d], b->strides[d]);
  }
  fputs(tensor->strides ? "\n" : ", strides null\n", stderr);
}

/* Often a multiple of a power of two, or beside one, as the edges of vectors and tiles are. */
static inline int64_t any_length(int64_t most) {
  int64_t length = any_size(most);
  if (one_in(2)) {
    const int64_t unit = any_size(length), power = INT64_C(1)
                                                   << (63 - __builtin_clzll((uint64_t)unit));
    length = length / power * power + (one_in(4) ? between(-1, 1) : 0);
  }
  return length < 1 ? 1 : length;
}

static inline void shuffle(int64_t items[DIMS], int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    for (int64_t j = 0; j < i; ++j) {
      if (!one_in(2)) continue;
      const int64_t item = items[i];
      items[i] = items[j];
      items[j] = item;
    }
  }
}

/* Returns the number of dimensions. */
static inline int any_shape(int64_t *sizes, int64_t elements) {
  const int ndim = one_in(40)  ? 0
                   : one_in(4) ? between(1, DIMS)
                   : one_in(4) ? 3
                   : one_in(5) ? 1
                               : 2;
  for (int d = 0; d < ndim; ++d) {
    sizes[d] = d < ndim - 1 || one_in(8) ? any_length(elements) : elements;
    if (d == ndim - 1 && sizes[d] >= 32 && one_in(2)) sizes[d] -= sizes[d] % 16;
    elements = elements < sizes[d] ? 1 : elements / sizes[d];
  }
  if (ndim && one_in(40)) sizes[below(ndim)] = 0;
  shuffle(sizes, ndim);
  return ndim;
}

typedef enum style { PLAIN, PERMUTED, ANY_STRIDES } style;

/* Gives a tensor strides and memory. Only the elements of an input may overlap. */
static inline void place(vsum_tensor *tensor, buffer *b, style how, bool is_out) {
  const int64_t size = facts[tensor->dtype].size;

  int64_t order[DIMS] = {0}, step = 1, behind = 0, ahead = 0;
  for (int d = 0; d < tensor->ndim; ++d) order[d] = tensor->ndim - 1 - d;
  if (how == PERMUTED || (how == ANY_STRIDES && one_in(2))) shuffle(order, tensor->ndim);
  for (int i = 0; i < tensor->ndim; ++i) {
    const int64_t d = order[i];
    if (how == ANY_STRIDES && one_in(3))
      step = one_in(2) && i < 2 ? 2 * step : step + any_size(i ? 16 : 2);
    b->strides[d] = step;
    step *= b->sizes[d] ? b->sizes[d] : 1;
    if (how == ANY_STRIDES && one_in(5)) b->strides[d] *= -1;
    if (how == ANY_STRIDES && !is_out && one_in(8)) b->strides[d] = one_in(4);
    if (b->sizes[d])
      *(b->strides[d] < 0 ? &behind : &ahead) += llabs(b->strides[d]) * (b->sizes[d] - 1);
  }
  const int64_t margin = is_out ? MARGIN : 0;
  const int64_t skew = one_in(how == ANY_STRIDES ? 2 : 6) ? between(1, 7) : 0;
  b->first = (size_t)(margin + (skew + behind) * size);
  b->bytes = b->first + (size_t)((ahead + 1) * size + margin);
  b->host = allocate(b->bytes);
  memset(b->host, 0xff, b->bytes);
  tensor->data = b->host + b->first;
  tensor->sizes = b->sizes;
  tensor->strides = how == PLAIN && one_in(2) ? NULL : b->strides;
}

static inline style any_style(void) {
  return one_in(2) ? PLAIN : one_in(4) ? PERMUTED : ANY_STRIDES;
}

static inline int64_t setting(const char *name, int64_t otherwise) {
  const char *text = getenv(name);
  return text ? strtoll(text, NULL, 10) : otherwise;
}
