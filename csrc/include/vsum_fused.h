/* Work that the binding could compose from several calls. Each is one call, because its steps'
 * launches and temporaries would take longer than the work. Like vsum_pool.h, this is only for
 * vsum's own binding, which has checked the arguments. Indices are checked on their device.
 * Floats are VSUM_F64, F32, BF16 or F16, and strides count elements. */
#pragma once

#include "vsum_pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A matrix, and a contiguous array that picks one of its rows for each dot. */
typedef struct vsum_picked_rows {
  const char *data, *picks;
  vsum_dtype pick_dtype;
  int64_t rows, row_stride, column_stride;
} vsum_picked_rows;

/* out[i] is the dot of x's and y's ith picks, rounded once. All three have one type. */
typedef struct vsum_row_dots {
  vsum_picked_rows x, y;
  vsum_dtype dtype;
  int64_t count, width;
  char *out;
} vsum_row_dots;

/* Elements side by side, at least one, and the place for their result. */
typedef struct vsum_normed {
  const void *data;
  int64_t count;
  void *out;
} vsum_normed;

/* The norm of each of some small arrays. One block reads each. */
typedef struct vsum_norms {
  const vsum_normed *arrays;
  int64_t count;
  vsum_dtype dtype, out_dtype;
  int32_t squares, roots; /* whether it adds squares or magnitudes, and takes the sum's root */
} vsum_norms;

/* The sum or mean of -x[sample][class][place] * weights[class], at each place's own class. */
typedef struct vsum_loss {
  const char *x;
  const char *weights;    /* contiguous; null is all ones */
  const int64_t *classes; /* contiguous: [sample][place] */
  int64_t sizes[3], strides[3];
  int64_t ignored; /* a class that is left out */
  vsum_dtype dtype;
  int32_t averages;
  void *out, *total_weight;
} vsum_loss;

/* What torch's bags return besides their sums. The arrays are contiguous, of one type of index. */
typedef struct vsum_bags {
  const char *indices, *starts;
  int64_t terms, count;
  int64_t padding; /* an index that is left out, unless this is negative */
  vsum_dtype dtype;
  int32_t averages;
  char *bags;    /* each term's bag */
  char *targets; /* null, or the same with -1 for padding */
  char *sizes;   /* each bag's terms for a mean, and otherwise zeros */
  int64_t size_count;
} vsum_bags;

typedef enum vsum_penalty {
  VSUM_PENALTY_NONE,
  VSUM_PENALTY_SQUARE,
  VSUM_PENALTY_HUBER,
  VSUM_PENALTY_SMOOTH /* Huber's, over the knee */
} vsum_penalty;

/* out[i] is the penalty for x[i] - y[i]. Those two are VSUM_BF16 or F16. */
typedef struct vsum_differences {
  const char *x, *y;
  float *out;
  int64_t count;
  vsum_dtype dtype;
  vsum_penalty penalty;
  float knee; /* from which it grows in a straight line */
} vsum_differences;

VSUM_API vsum_status vsum_private_cuda_differences(const vsum_differences *job,
                                                   const vsum_memory *memory, void *stream);
VSUM_API vsum_status vsum_private_cuda_row_dots(const vsum_row_dots *dots,
                                                const vsum_memory *memory, void *stream);
VSUM_API vsum_status vsum_private_cuda_norms(const vsum_norms *norms, const vsum_memory *memory,
                                             void *stream);
VSUM_API vsum_status vsum_private_cuda_loss(const vsum_loss *loss, const vsum_memory *memory,
                                            void *stream);
/* VSUM_ERROR_INDEX means that a class is out of range. */
VSUM_API vsum_status vsum_private_cpu_loss(const vsum_loss *loss, const vsum_memory *memory,
                                           const vsum_threads *threads);
VSUM_API vsum_status vsum_private_cuda_bags(const vsum_bags *bags, const vsum_memory *memory,
                                            void *stream);
/* The rounded variance of complex numbers, or its root, with no mask or mean. The input is their
 * real parts, each of which has its imaginary part next. At most a warp reads an output's terms. */
VSUM_API vsum_status vsum_private_cuda_vary_complex(const vsum_reduction *reduction,
                                                    const vsum_memory *memory, void *stream);

#ifdef __cplusplus
}
#endif
