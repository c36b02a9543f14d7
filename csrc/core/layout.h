/* Argument checks, and a tensor reduced to the fewest dimensions that visit the same elements. */
#pragma once

#include <stdbool.h>

#include "vsum.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Every dimension kept has two elements or more, and their product is at most 2^40. */
enum { VSUM_MAX_DIMS = 40 };

typedef struct vsum_dim {
  int64_t size, stride;
} vsum_dim;

/* Order does not matter to an exact sum, so strides are made positive and sorted, the least first
 * and zeros last. dims[0] is a row. A dense tensor, however permuted, is one row of stride 1. */
typedef struct vsum_layout {
  const char *data;
  int64_t count;
  vsum_dtype dtype;
  bool negated;
  int ndim; /* at least 1 */
  vsum_dim dims[VSUM_MAX_DIMS];
} vsum_layout;

static inline int64_t vsum_input_size(vsum_dtype dtype) {
  return dtype == VSUM_F32 ? 4 : 2;
}

static inline bool vsum_is_dense(const vsum_layout *layout) {
  return layout->ndim == 1 && layout->dims[0].stride == 1;
}

vsum_status vsum_make_layout(const vsum_tensor *tensor, vsum_layout *layout);
vsum_status vsum_check_inputs(const vsum_tensor *inputs, int64_t count);
vsum_status vsum_check_out(const void *out, vsum_dtype dtype);
vsum_status vsum_check_pointer(const void *pointer, size_t alignment);

#ifdef __cplusplus
}
#endif
