/* vsum: the sum of an array, exactly rounded.
 *
 * A result is the true sum of the elements, rounded once to nearest, ties to even. Its bits depend
 * on the values alone: not on their order or layout, the device, or how the work was split.
 *
 *   no elements, or a true sum of zero     +0.0
 *   a NaN, or both infinities              NaN: 0x7fc00000, or 0x7ff8000000000000 in fp64
 *   infinities of one sign                 that infinity
 *   a sum that rounds out of range         an infinity; partial sums never overflow
 *   subnormals, in or out                  kept, whatever the thread's floating-point mode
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
  VSUM_ERROR_CUDA = 1000 /* plus the CUDA runtime's cudaError_t */
};

/* What a status means and what to do about it. The text is static and never null. */
VSUM_API const char *vsum_status_message(vsum_status status);

/* Inputs are VSUM_F32, VSUM_BF16 or VSUM_F16. Results are VSUM_F32 or VSUM_F64. */
typedef int32_t vsum_dtype;
enum { VSUM_F32 = 1, VSUM_F64 = 2, VSUM_BF16 = 3, VSUM_F16 = 4 };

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

/* On the CPU. Pointers are to host memory, and the work runs on the calling thread. */

/* *out = the rounded sum of *input. `out` may be one of the input's elements. */
VSUM_API vsum_status vsum_cpu_sum(const vsum_tensor *input, void *out, vsum_dtype out_dtype);
/* *state += every element of inputs[0..count). */
VSUM_API vsum_status vsum_cpu_add(vsum_state *state, const vsum_tensor *inputs, int64_t count);
/* *state += *other. The two may be the same. */
VSUM_API vsum_status vsum_cpu_merge(vsum_state *state, const vsum_state *other);
/* *out = *state, rounded. */
VSUM_API vsum_status vsum_cpu_round(const vsum_state *state, void *out, vsum_dtype out_dtype);

/* On CUDA, the same four steps. Elements, states, `out` and the workspace are in the memory of the
 * current device. Each call queues work on `stream` (a cudaStream_t of that device), returns
 * without waiting, and may be captured in a graph. A state out of range cannot be reported from the
 * device: it counts as NaN.
 *
 * A workspace is vsum_cuda_workspace_size() bytes, aligned to 16 (256 is fastest). Zero it once:
 * each launch leaves it zero. Launches that may overlap need a workspace each. */

VSUM_API size_t vsum_cuda_workspace_size(void);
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
