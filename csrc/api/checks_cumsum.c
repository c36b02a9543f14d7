#include "api/checks.h"
#include "api/cumsum.h"

enum { kMostDims = 64 }; /* the bits of vsum_reduction::kept */

/* Of a tensor that has elements. */
static void fill_in_strides(const vsum_tensor *x, const int64_t *given, int64_t *strides) {
  int64_t passed = 1;
  for (int64_t d = x->ndim - 1; d >= 0; passed *= x->sizes[d--])
    strides[d] = x->sizes[d] == 1 ? 0 : given ? given[d] : passed;
}

vsum_status vsum_check_cumsum(const vsum_cumsum *cumsum, vsum_cumsum_job *job) {
  if (vsum_check_pointer(cumsum, _Alignof(vsum_cumsum))) return VSUM_ERROR_POINTER;
  if (cumsum->size != sizeof *cumsum) return VSUM_ERROR_CUMSUM;
  const vsum_tensor x = cumsum->x;
  if (cumsum->dim < 0 || cumsum->dim >= x.ndim || x.ndim > kMostDims || x.negated ||
      vsum_is_total(x.dtype) || vsum_is_total(cumsum->out_dtype)) {
    return VSUM_ERROR_CUMSUM;
  }
  /* The tensors are those of a sum that keeps every dimension. */
  vsum_reduction sum = {.size = sizeof sum,
                        .function = VSUM_SUM,
                        .inputs = &x,
                        .count = 1,
                        .kept = UINT64_MAX >> (kMostDims - x.ndim),
                        .out = cumsum->out,
                        .out_dtype = cumsum->out_dtype,
                        .out_strides = cumsum->out_strides};
  vsum_job checked;
  const vsum_status status = vsum_check_reduction(&sum, &checked);
  job->lines.count = 0;
  if (status || !checked.outputs) return status;

  int64_t sizes[kMostDims], strides[kMostDims], out_strides[kMostDims];
  const size_t bytes = (size_t)x.ndim * sizeof *sizes;
  fill_in_strides(&x, x.strides, strides);
  fill_in_strides(&x, cumsum->out_strides, out_strides);
  if (cumsum->out == x.data &&
      (cumsum->out_dtype != x.dtype || memcmp(strides, out_strides, bytes) != 0)) {
    return VSUM_ERROR_CUMSUM;
  }
  const int dim = cumsum->dim;
  job->along = (vsum_dim){x.sizes[dim], {strides[dim], 0, out_strides[dim]}};
  if (job->along.size == 1) job->along = (vsum_dim){1, {1, 0, 1}};
  /* The lines are the outputs of that sum, for the first slice along `dim`. A layout is sorted by
   * its input's strides, so the two arrays change places for it. */
  memcpy(sizes, x.sizes, bytes);
  sizes[dim] = 1;
  sum.inputs = &(vsum_tensor){cumsum->out, cumsum->out_dtype, 0, x.ndim, sizes, out_strides};
  sum.out = (void *)x.data;
  sum.out_dtype = x.dtype;
  sum.out_strides = strides;
  vsum_layout layout;
  vsum_make_layout(&sum, VSUM_TERM_VALUE, 0, &layout);
  job->x = layout.out;
  job->out = (char *)layout.data[VSUM_X];
  job->dtype = x.dtype;
  job->out_dtype = cumsum->out_dtype;
  job->lines.count = layout.kept.count;
  job->lines.ndim = layout.kept.ndim;
  for (int d = 0; d < layout.kept.ndim; ++d) {
    const vsum_dim *kept = &layout.kept.dims[d];
    job->lines.dims[d] =
        (vsum_dim){kept->size, {kept->strides[VSUM_OUT], 0, kept->strides[VSUM_X]}};
  }
  return VSUM_OK;
}
