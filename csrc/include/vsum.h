/* vsum: reductions, running sums, scatter sums, weighted sums and products, exactly rounded.
 *
 * A result is the true value, rounded once to nearest, ties to even. Its bits depend on the values
 * alone: not on their order or layout, the device, or how the work was split.
 *
 *   no elements, or a true value of zero   +0.0, but the mean of no elements is NaN
 *   a nonzero value that rounds to zero    a zero of its sign
 *   a NaN, both infinities, infinity * 0   NaN, with the sign clear and the top fraction bit alone
 *   otherwise an infinity                  that infinity; in a norm, +infinity
 *   a value that rounds out of range       an infinity; nothing overflows on the way
 *   subnormals, in or out                  kept, whatever the thread's floating-point mode
 *
 * A variance is NaN if it has no elements, or a NaN or an infinity among them. If its correction is
 * at least their number, it is NaN if they are all equal, and otherwise +infinity.
 *
 * Every function is thread-safe, provided that nothing else uses a state or workspace that it
 * writes. A call that refuses its arguments has written nothing. */
#ifndef VSUM_H
#define VSUM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VSUM_API __attribute__((visibility("default")))

/* The most elements that one tensor may have. */
#define VSUM_MAX_ELEMENTS (INT64_C(1) << 40)
/* The most elements that moments can count, and the greatest magnitude of a correction. */
#define VSUM_MAX_COUNT (INT64_C(1) << 61)

typedef int32_t vsum_status;
enum {
  VSUM_OK = 0,
  VSUM_ERROR_POINTER = 1,
  VSUM_ERROR_INPUT_TYPE = 2,
  VSUM_ERROR_RESULT_TYPE = 3,
  VSUM_ERROR_SHAPE = 4,
  VSUM_ERROR_TOO_LARGE = 5,
  VSUM_ERROR_STATE = 6,
  VSUM_ERROR_WORKSPACE = 7,
  VSUM_ERROR_NO_CUDA = 8,
  VSUM_ERROR_REDUCTION = 9,
  VSUM_ERROR_SCRATCH = 10,
  VSUM_ERROR_SCATTER = 11,
  VSUM_ERROR_INDEX = 12,
  VSUM_ERROR_MEMORY = 13,
  VSUM_ERROR_OPTION = 14,
  VSUM_ERROR_NO_NVRTC = 15,
  VSUM_ERROR_COMPILE = 16,
  VSUM_ERROR_MAP = 17,
  VSUM_ERROR_CUMSUM = 18,
  VSUM_ERROR_PRODUCT = 19,
  VSUM_ERROR_WEIGHTED = 20,
  VSUM_ERROR_CUDA = 1000 /* plus the driver's CUresult, whose numbers cudaError_t shares */
};

/* What a status means and what to do about it. The text is static and never null. */
VSUM_API const char *vsum_status_message(vsum_status status);

/* The library's version, such as "0.2.0". */
VSUM_API const char *vsum_version(void);

typedef int32_t vsum_dtype;
enum {
  VSUM_F32 = 1,
  VSUM_F64 = 2,
  VSUM_BF16 = 3,
  VSUM_F16 = 4,
  VSUM_F8_E4M3FN = 5,
  VSUM_F8_E5M2 = 6,
  VSUM_F8_E4M3FNUZ = 7,
  VSUM_F8_E5M2FNUZ = 8,
  VSUM_F8_E8M0FNU = 9,
  VSUM_BOOL = 10, /* a byte: 0, or else it counts as 1 */
  VSUM_U8 = 11,
  VSUM_I8 = 12,
  VSUM_U16 = 13,
  VSUM_I16 = 14,
  VSUM_U32 = 15,
  VSUM_I32 = 16,
  VSUM_U64 = 17,
  VSUM_I64 = 18,
  /* Exact totals, for vsum_reduction. One element is that many int64 words: limbs k, which count
   * multiples of 2^(32 k - 150), and then three flags. All else is as for vsum_state. Each type
   * holds 2^82 of the terms named, and whatever the types before it hold. */
  VSUM_TOTAL_F32 = 32,          /* 14 words, k = 0 to 10: any values but fp64. A vsum_state. */
  VSUM_TOTAL_F32_PRODUCTS = 33, /* 23 words, k = -5 to 14: their products */
  VSUM_TOTAL_F64 = 34,          /* 71 words, k = -29 to 38: fp64 values */
  VSUM_TOTAL_F64_PRODUCTS = 35, /* 137 words, k = -63 to 70: their products */
  /* Exact moments: the total of some elements, the total of their squares, and one word that counts
   * them. They start as zero bytes and can be added word by word, as totals can. */
  VSUM_MOMENTS_F32 = 36, /* 38 words: VSUM_TOTAL_F32, VSUM_TOTAL_F32_PRODUCTS and the count */
  VSUM_MOMENTS_F64 = 37  /* 209 words: VSUM_TOTAL_F64, VSUM_TOTAL_F64_PRODUCTS and the count */
};

/* An input. Element (i, j, ...) is data[i * strides[0] + j * strides[1] + ...]. */
typedef struct vsum_tensor {
  const void *data;       /* aligned to its type; may be null if there are no elements */
  vsum_dtype dtype;       /* the elements' type */
  int32_t negated;        /* nonzero to flip the sign of every element */
  int64_t ndim;           /* 0 is a single element */
  const int64_t *sizes;   /* ndim of them, in host memory */
  const int64_t *strides; /* in elements, of any sign, in host memory; null means contiguous */
} vsum_tensor;

/* An exact running total. All-zero bytes are the empty total.
 *
 *   words[0..10]   the finite total: the sum of words[i] * 2^(32 i - 150)
 *   words[11..13]  nonzero once a NaN, a +infinity, a -infinity has been added
 *
 * vsum writes states in normal form: words 0 to 9 in [0, 2^32), word 10 in [-2^40, 2^40), the flags
 * 0 or 1, and a set flag the only nonzero word. That holds at least 2^82 values; a total that
 * outgrows it becomes NaN.
 *
 * vsum reads any state whose words are in [-2^61, 2^61] and whose flags are not negative, so up to
 * 2^21 normal states may be added word by word:
 *
 *   MPI_Allreduce(MPI_IN_PLACE, state.words, VSUM_STATE_WORDS, MPI_INT64_T, MPI_SUM, comm);
 *
 * Before adding such a sum word by word again, make it normal: merge an empty state into it. */
#define VSUM_STATE_WORDS 14
typedef struct vsum_state {
  int64_t words[VSUM_STATE_WORDS];
} vsum_state;

typedef int32_t vsum_function;
enum {
  VSUM_SUM = 1,    /* of x */
  VSUM_MEAN = 2,   /* the sum of x, over the number of elements */
  VSUM_NORM = 3,   /* the square root of the sum of x * x */
  VSUM_DOT = 4,    /* the sum of x * y */
  VSUM_NORM_1 = 5, /* the sum of |x| */
  VSUM_VAR = 6,    /* the sum of (x - the mean)^2, over the number of elements less `correction` */
  VSUM_STD = 7     /* the square root of that */
};

/* Any reduction. It has one output for each index of the kept dimensions.
 *
 * Inputs are numbers of any type. A dot has two, of equal sizes; a stride of zero broadcasts. The
 * other functions have one. Or, if no dimension is kept, a sum, mean or norm may have a list: any
 * count of tensors, with at most 2^40 elements together, which are reduced as one.
 *
 * `where` and `skip_nan` leave elements out of one input of numbers, as if they were not there.
 *
 * out_dtype is one of these:
 *
 *   VSUM_F64, F32, BF16 or F16   Each output is rounded once.
 *   VSUM_I64                     For the sum of one integer or bool input, which wraps.
 *   a total that holds the terms The sum of x, |x|, x * x or x * y is *added to* each output, which
 *                                is left in normal form. Nothing is divided, rooted or rounded.
 *   moments that hold the terms  The same, for VSUM_VAR or VSUM_STD.
 *
 * One input may instead be of totals, with every dimension kept that is not of size 1. Each stands
 * for its output's sum of terms: it is finished as `function` says, or added to a total at least as
 * wide. So partial totals can be merged, or all-reduced, between two calls.
 *
 * An input of moments is like that, for VSUM_SUM, MEAN, VAR or STD. It has its own count, and is
 * added only to moments. For the rounded variance of complex numbers, with no `mean`, leave one
 * dimension of size 2 not kept: the moments of their two parts, whose variances are added.
 *
 * Outputs and means must not overlap each other. Nor may they overlap an input or `where`, unless
 * there is one output and no mean.
 */
typedef struct vsum_reduction {
  uint32_t size; /* sizeof(vsum_reduction), so that later versions can add fields */
  vsum_function function;
  const vsum_tensor *inputs; /* in host memory */
  int64_t count;             /* of inputs */
  uint64_t kept;             /* bit d is set to keep dimension d; the others are reduced */
  void *out;                 /* may be null if there are no outputs */
  vsum_dtype out_dtype;
  const int64_t *out_strides; /* one for each kept dimension, in host memory; null is contiguous */
  int64_t divisor;            /* for the mean of totals: how many elements each holds */
  const vsum_tensor *where;   /* null, or VSUM_BOOL of the input's sizes: 0 leaves an element out */
  int64_t skip_nan;           /* nonzero to leave out each element that is NaN */
  int64_t correction;         /* for VSUM_VAR and VSUM_STD: 1 for a sample, or 0 for a population */
  void *mean; /* null; or, if those are rounded, a place like `out` that gets the means too */
} vsum_reduction;

/* A running sum. In two dimensions with dim = 1, out[i][j] is the true sum of x[i][0] to x[i][j],
 * rounded once.
 *
 * out_dtype is VSUM_F64, F32, BF16 or F16; or for integers and bool VSUM_I64, which wraps. `out` is
 * either x itself, with the same type and strides, or does not overlap it. */
typedef struct vsum_cumsum {
  uint32_t size; /* sizeof(vsum_cumsum), so that later versions can add fields */
  int32_t dim;
  vsum_tensor x; /* numbers of any type, not negated, in 1 to 64 dimensions */
  void *out;     /* of x's sizes; may be null if there are no elements */
  vsum_dtype out_dtype;
  const int64_t *out_strides; /* in host memory; null is contiguous */
} vsum_cumsum;

/* A scatter sum: out = x, plus each element of `source` at the place that `index` names for it. In
 * three dimensions with dim = 1, source[i][j][k] is a term of out[i][index[i][j][k]][k].
 *
 * An element of x and all its terms are one sum, rounded once to x's type. An element that has no
 * terms keeps its bits, even those of -0.0 or a NaN.
 *
 * The three tensors have the same ndim, at least 1, and none is negated. index and source have
 * equal sizes, which are x's in every dimension but `dim`. To add whole slices, as index_add does,
 * give index a stride of zero in the other dimensions; that is also the fastest case. Complex
 * numbers are a last dimension of size 2, in which index has a stride of zero.
 *
 * `out` is either x itself, with the same strides, or overlaps none of the three. */
typedef struct vsum_scatter {
  uint32_t size; /* sizeof(vsum_scatter), so that later versions can add fields */
  int32_t dim;
  vsum_tensor x;              /* VSUM_F64, F32, BF16 or F16 */
  vsum_tensor index;          /* VSUM_I64 or VSUM_I32, each in [0, x.sizes[dim]) */
  vsum_tensor source;         /* of x's type */
  void *out;                  /* of x's type and sizes; may be null if there are no elements */
  const int64_t *out_strides; /* in host memory; null is contiguous */
} vsum_scatter;

/* What becomes of an element of x that has terms. */
typedef int32_t vsum_start;
enum {
  VSUM_START_ADDED = 0,   /* it is added, and a mean does not count it */
  VSUM_START_COUNTED = 1, /* it is added, and a mean counts it */
  VSUM_START_IGNORED = 2
};

/* A weighted scatter sum. It is a vsum_scatter whose terms are products. Along dim,
 *
 *   out[index[e]] = x[index[e]] + weights[e] * source[picks[e]] + ...
 *
 * So a sparse matrix's rows, columns and values make its product with `source`. Each output is one
 * sum of exact products, divided by their number if `averages` is set, and rounded once. An element
 * that has no terms keeps x's bits.
 *
 * `picks`, `weights` and `offsets` have one dimension. With any of them, the index may vary only
 * along dim, unless there is only a weight with a stride of zero. No tensor is negated. */
typedef struct vsum_weighted {
  uint32_t size; /* sizeof(vsum_weighted), so that later versions can add fields */
  int32_t dim;
  vsum_tensor x;      /* as in vsum_scatter; null data stands for zeros */
  vsum_tensor source; /* of x's type, and of its sizes in every dimension but dim */
  /* Give one of these two, of VSUM_I64 or VSUM_I32. The index is as in vsum_scatter, with a place
   * along dim for each term. Or target t has terms offsets[t] up to offsets[t + 1], or if there is
   * no such offset, up to the last term. */
  const vsum_tensor *index, *offsets;
  const vsum_tensor *picks;   /* VSUM_I64 or VSUM_I32; with null, term e is slice e of source */
  const vsum_tensor *weights; /* of x's type, or VSUM_F32 for 16-bit x; null is all ones */
  int32_t averages;
  vsum_start start;
  void *out;                  /* as in vsum_scatter */
  const int64_t *out_strides; /* in host memory; null is contiguous */
} vsum_weighted;

enum { VSUM_SAMPLE_LINEAR = 0, VSUM_SAMPLE_NEAREST = 1, VSUM_SAMPLE_CUBIC = 2 };
enum { VSUM_OUTSIDE_ZEROS = 0, VSUM_OUTSIDE_BORDER = 1, VSUM_OUTSIDE_REFLECTED = 2 };

/* The gradients of sampling an image at the points of a grid. The formulas are PyTorch's.
 *
 * The image's gradient is a weighted scatter sum. A sample's weight for a pixel is what its formula
 * gives in fp32, or fp64 for fp64. The grid's gradient is not exact: it adds the channels in their
 * order, in fp64, and so has the same bits on every device.
 *
 * All five arrays have one type: VSUM_F64, F32, BF16 or F16. No tensor is negated. */
typedef struct vsum_sampling {
  uint32_t size;   /* sizeof(vsum_sampling), so that later versions can add fields */
  int32_t mode;    /* VSUM_SAMPLE_*; the cubic needs two axes */
  int32_t outside; /* VSUM_OUTSIDE_* */
  int32_t align_corners;
  vsum_tensor image;    /* [batch, channel, two or three axes], each of 1 to 2^30 places */
  vsum_tensor grid;     /* [batch, sample, axis]: coordinates in [-1, 1], the last axis's first */
  vsum_tensor gradient; /* [batch, channel, sample] */
  /* Each is contiguous and overlaps no other array, or is null if it is not wanted. */
  void *image_gradient, *grid_gradient;
} vsum_sampling;

/* How one axis of an image is resized, pooled or padded. The formulas are PyTorch's. */
typedef int32_t vsum_map_kind;
enum {
  VSUM_MAP_NEAREST = 1,
  VSUM_MAP_NEAREST_EXACT = 2,
  VSUM_MAP_LINEAR = 3,
  VSUM_MAP_CUBIC = 4,
  VSUM_MAP_LINEAR_ANTIALIASED = 5,
  VSUM_MAP_CUBIC_ANTIALIASED = 6,
  VSUM_MAP_WINDOWS = 7,          /* of `window` places, `stride` apart, from -`padding` on */
  VSUM_MAP_ADAPTIVE_WINDOWS = 8, /* that cover the axis evenly */
  VSUM_MAP_REFLECTED = 9,        /* after `padding` places, which may be negative */
  VSUM_MAP_REPLICATED = 10
};

/* What a window's sum is divided by. */
enum { VSUM_COUNT_NOTHING = 0, VSUM_COUNT_INSIDE = 1, VSUM_COUNT_PADDING_TOO = 2 };

typedef struct vsum_map_axis {
  vsum_map_kind kind;
  int32_t align_corners; /* for the linear and cubic kinds */
  double factor;         /* by which the axis was resized; 0 is the ratio of the sizes */
  int32_t window, stride, padding;
  int32_t counts; /* for the two kinds of windows */
} vsum_map_axis;

/* A separable map: the gradient of resizing, pooling or padding an image of the sizes of `out`.
 *
 * Each element of `source` goes back to the places that it was made from, times one weight for each
 * axis. An output is the true sum of those products, over `divisor`, rounded once. A weight of
 * resizing is what its formula gives in fp32, or fp64 for fp64. That of a window is the true
 * reciprocal of its count, unless an output's counts along an axis have no common multiple within
 * 2^31, 2^26 or 2^17, for 1, 2 or 3 axes; it is then rounded likewise.
 *
 * The tensors are [batch, channel, one to three axes], and an axis has fewer than 2^30 places. */
typedef struct vsum_map {
  uint32_t size;         /* sizeof(vsum_map), so that later versions can add fields */
  vsum_dtype out_dtype;  /* VSUM_F64 if the source is, or else VSUM_F32, BF16 or F16 */
  vsum_tensor source;    /* of one of those types, and not negated */
  vsum_map_axis axes[3]; /* in the tensors' order */
  int64_t divisor;       /* at least 1 */
  /* Null; or for max pooling, an array laid out as the source is. A term then counts only for the
   * place of its image that this names, in row-major order. The axes are windows with no counts. */
  const int64_t *chosen;
  void *out;                  /* it overlaps neither array; may be null if it has no elements */
  const int64_t *out_sizes;   /* in host memory; the first two are the source's */
  const int64_t *out_strides; /* in host memory; null is contiguous */
} vsum_map;

/* A product: each output is the true sum of x * y over the dimensions that are not kept, plus its
 * bias, rounded once.
 *
 * x and y have one type and the same ndim. In a kept dimension their sizes are equal, or one is 1
 * and is broadcast; in the others they are equal. So a matrix product has x of sizes [m, 1, k], y
 * of [1, n, k] and kept = 3. Strides may overlap, which makes a convolution of a padded image.
 *
 * There may be four dimensions of each kind, not counting those of size 1: kept ones of x alone, of
 * y alone and of both, and those that are summed. */
typedef struct vsum_product {
  uint32_t size;           /* sizeof(vsum_product), so that later versions can add fields */
  vsum_dtype out_dtype;    /* the inputs' type, or VSUM_F32 for 16-bit inputs */
  vsum_tensor x, y;        /* VSUM_F64, F32, BF16 or F16 */
  uint64_t kept;           /* bit d is set to keep dimension d */
  const vsum_tensor *bias; /* null, or of the outputs' type and sizes; a stride of 0 broadcasts */
  void *out;               /* it overlaps no input; may be null if there are no outputs */
  const int64_t *out_strides; /* one for each kept dimension, in host memory; null is contiguous */
} vsum_product;

/* Your threads, for the CPU's calls. run(pool, tasks, task, argument) must call task(argument, i)
 * once for each i in [0, tasks), on any threads, and return when all are done. */
typedef struct vsum_threads {
  int32_t count; /* the most tasks that can run at once */
  void (*run)(void *pool, int32_t tasks, void (*task)(void *argument, int32_t i), void *argument);
  void *pool;
} vsum_threads;

/* On the CPU. Pointers are to host memory, and the library starts no threads. */

/* With null `threads`, all the work is done on the calling thread. */
VSUM_API vsum_status vsum_cpu_reduce(const vsum_reduction *reduction, const vsum_threads *threads);
VSUM_API vsum_status vsum_cpu_cumsum(const vsum_cumsum *cumsum, const vsum_threads *threads);
/* An index out of range gives VSUM_ERROR_INDEX. The call takes memory from malloc, and frees it. */
VSUM_API vsum_status vsum_cpu_scatter_add(const vsum_scatter *scatter, const vsum_threads *threads);
/* The same holds here, and for picks, and for offsets that fall or are out of range. */
VSUM_API vsum_status vsum_cpu_weighted_add(const vsum_weighted *sum, const vsum_threads *threads);
/* These three also take memory from malloc, and free it. */
VSUM_API vsum_status vsum_cpu_sampling(const vsum_sampling *sampling, const vsum_threads *threads);
VSUM_API vsum_status vsum_cpu_map(const vsum_map *map, const vsum_threads *threads);
VSUM_API vsum_status vsum_cpu_product(const vsum_product *product, const vsum_threads *threads);

/* Four short forms, for VSUM_F32, VSUM_BF16 or VSUM_F16 input and VSUM_F32 or VSUM_F64 results. */

/* *out = the rounded sum of *input. `out` may be one of the input's elements. */
VSUM_API vsum_status vsum_cpu_sum(const vsum_tensor *input, void *out, vsum_dtype out_dtype);
/* *state += every element of inputs[0..count). */
VSUM_API vsum_status vsum_cpu_add(vsum_state *state, const vsum_tensor *inputs, int64_t count);
/* *state += *other. The two may be the same. */
VSUM_API vsum_status vsum_cpu_merge(vsum_state *state, const vsum_state *other);
/* *out = *state, rounded. */
VSUM_API vsum_status vsum_cpu_round(const vsum_state *state, void *out, vsum_dtype out_dtype);

/* On CUDA, the same calls. Elements, states, `out` and the workspace are in the memory of the
 * current device. Each call queues work on `stream` (a cudaStream_t of that device), returns
 * without waiting, and may be captured in a graph. A state out of range cannot be reported from the
 * device: it counts as NaN.
 *
 * The first call that needs a kernel compiles it with NVRTC, which takes about a second, and keeps
 * it on disk for later processes.
 *
 * A workspace is vsum_cuda_workspace_size() bytes, aligned to 16 (256 is fastest). Zero it once:
 * each call leaves it zero. Calls that may overlap need a workspace each, and so do two threads
 * that call vsum_cuda_reduce at once, even on one stream. */

VSUM_API size_t vsum_cuda_workspace_size(void);
/* How much scratch memory the reduction needs on the current device: at most 4 MiB, often none, and
 * always none for a list. */
VSUM_API vsum_status vsum_cuda_scratch_size(const vsum_reduction *reduction, size_t *size);
/* At most two launches, or one more than a list has inputs; dense inputs of one type share
 * launches. `scratch` is aligned to 16, may hold anything, and is in use until the work is done. */
VSUM_API vsum_status vsum_cuda_reduce(const vsum_reduction *reduction, void *workspace,
                                      size_t workspace_size, void *scratch, size_t scratch_size,
                                      void *stream);
/* How much scratch memory the scatter sum needs on the current device. */
VSUM_API vsum_status vsum_cuda_scatter_scratch_size(const vsum_scatter *scatter, size_t *size);
/* Needs no workspace, and `scratch` is as above. An index out of range is never used as an address:
 * it fails an assertion on the device, which a later call to CUDA reports. */
VSUM_API vsum_status vsum_cuda_scatter_add(const vsum_scatter *scatter, void *scratch,
                                           size_t scratch_size, void *stream);
/* These four are like those two. Picks and offsets are checked as an index is. */
VSUM_API vsum_status vsum_cuda_weighted_scratch_size(const vsum_weighted *sum, size_t *size);
VSUM_API vsum_status vsum_cuda_weighted_add(const vsum_weighted *sum, void *scratch,
                                            size_t scratch_size, void *stream);
VSUM_API vsum_status vsum_cuda_sampling_scratch_size(const vsum_sampling *sampling, size_t *size);
VSUM_API vsum_status vsum_cuda_sampling(const vsum_sampling *sampling, void *scratch,
                                        size_t scratch_size, void *stream);
VSUM_API vsum_status vsum_cuda_map_scratch_size(const vsum_map *map, size_t *size);
/* Two launches, or two for each of up to 256 parts of a long signal. Needs no workspace, and
 * `scratch` is as above. One channel of one image must lie within 2^31 elements, and so many
 * outputs in all are sure to be taken. */
VSUM_API vsum_status vsum_cuda_map(const vsum_map *map, void *scratch, size_t scratch_size,
                                   void *stream);
/* At most 2 MiB or a twentieth of the bytes of x and out, whichever is more, and often none. */
VSUM_API vsum_status vsum_cuda_cumsum_scratch_size(const vsum_cumsum *cumsum, size_t *size);
/* At most three launches. Needs no workspace, and `scratch` is as for vsum_cuda_reduce. */
VSUM_API vsum_status vsum_cuda_cumsum(const vsum_cumsum *cumsum, void *scratch, size_t scratch_size,
                                      void *stream);
/* At most 160 MiB, and none unless the outputs are few for their terms. */
VSUM_API vsum_status vsum_cuda_product_scratch_size(const vsum_product *product, size_t *size);
/* At most three launches. Needs no workspace, and `scratch` is as for vsum_cuda_reduce. */
VSUM_API vsum_status vsum_cuda_product(const vsum_product *product, void *scratch,
                                       size_t scratch_size, void *stream);
/* One launch. */
VSUM_API vsum_status vsum_cuda_sum(const vsum_tensor *input, void *out, vsum_dtype out_dtype,
                                   void *workspace, size_t workspace_size, void *stream);
/* At most one launch per input; dense inputs of one type share launches. */
VSUM_API vsum_status vsum_cuda_add(vsum_state *state, const vsum_tensor *inputs, int64_t count,
                                   void *workspace, size_t workspace_size, void *stream);
VSUM_API vsum_status vsum_cuda_merge(vsum_state *state, const vsum_state *other, void *stream);
VSUM_API vsum_status vsum_cuda_round(const vsum_state *state, void *out, vsum_dtype out_dtype,
                                     void *stream);

#ifdef __cplusplus
}
#endif

#endif
