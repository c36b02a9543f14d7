/* Checks a product, and sorts its dimensions into lines, a batch and terms. */
#include "core/product.h"

#include <stdlib.h>

#include "api/checks.h"
#include "vsum.h"

enum { MOST_DIMS = 64 };

/* A tensor is checked as the input of a sum. */
static vsum_status check_input(const vsum_tensor *tensor) {
  double nowhere = 0;
  const vsum_reduction sum = {.size = sizeof sum,
                              .function = VSUM_SUM,
                              .inputs = tensor,
                              .count = 1,
                              .out = &nowhere,
                              .out_dtype = VSUM_F64};
  vsum_job unused;
  return vsum_check_reduction(&sum, &unused);
}

/* The outputs are checked as those of a sum that keeps every dimension. */
static vsum_status check_outputs(const vsum_product *product, int ndim, const int64_t *sizes) {
  static const int64_t zeros[MOST_DIMS];
  const vsum_reduction sum = {.size = sizeof sum,
                              .function = VSUM_SUM,
                              .inputs = &(vsum_tensor){zeros, VSUM_F32, 0, ndim, sizes, zeros},
                              .count = 1,
                              .kept = (UINT64_C(1) << ndim) - 1,
                              .out = product->out,
                              .out_dtype = product->out_dtype,
                              .out_strides = product->out_strides};
  vsum_job unused;
  return vsum_check_reduction(&sum, &unused);
}

static vsum_status check_bias(const vsum_product *product, int ndim, const int64_t *sizes) {
  const vsum_tensor *bias = product->bias;
  if (vsum_check_pointer(bias, _Alignof(vsum_tensor))) return VSUM_ERROR_POINTER;
  if (bias->dtype != product->out_dtype || bias->ndim != ndim) return VSUM_ERROR_PRODUCT;
  const vsum_status status = check_input(bias);
  for (int d = 0; d < ndim && !status; ++d) {
    if (bias->sizes[d] != sizes[d]) return VSUM_ERROR_PRODUCT;
  }
  return status;
}

/* Zero where the size is 1, and in an empty tensor, whose strides have not been checked. */
static int64_t stride_of(const vsum_tensor *tensor, int d) {
  for (int i = 0; i < tensor->ndim; ++i) {
    if (tensor->sizes[i] == 0 || tensor->sizes[d] == 1) return 0;
  }
  if (tensor->strides) return tensor->strides[d];
  int64_t stride = 1;
  while (++d < tensor->ndim) stride *= tensor->sizes[d];
  return stride;
}

/* Keeps the axes in the order of one factor's strides. */
static bool insert(vsum_nest *axes, int64_t size, vsum_position stride, int by) {
  if (size == 1) return true;
  if (axes->count == VSUM_PRODUCT_AXES) return false;
  int a = axes->count++;
  for (; a && llabs(axes->strides[a - 1].factors[by]) >= llabs(stride.factors[by]); --a) {
    axes->sizes[a] = axes->sizes[a - 1];
    axes->strides[a] = axes->strides[a - 1];
  }
  axes->sizes[a] = size;
  axes->strides[a] = stride;
  return true;
}

/* Makes one axis of any two that every array steps through as one. */
static void merge(vsum_nest *axes) {
  if (!axes->count) axes->sizes[axes->count++] = 1;
  int last = 0;
  axes->size = axes->sizes[0];
  for (int a = 1; a < axes->count; ++a) {
    const vsum_position end =
        vsum_step_from((vsum_position){0}, axes->strides[last], axes->sizes[last]);
    axes->size *= axes->sizes[a];
    if (memcmp(&end, &axes->strides[a], sizeof end) == 0) {
      axes->sizes[last] *= axes->sizes[a];
    } else {
      axes->sizes[++last] = axes->sizes[a];
      axes->strides[last] = axes->strides[a];
    }
  }
  axes->count = last + 1;
}

/* The product has outputs, of these sizes. */
static vsum_status sort_dimensions(const vsum_product *product, const vsum_tensor *out,
                                   vsum_product_job *job) {
  const vsum_tensor *x = &product->x, *y = &product->y;
  /* The factor whose own dimensions have the closest outputs goes first. */
  int64_t least = INT64_MAX, lines[2] = {1, 1};
  bool swaps = false, has_terms = true;
  for (int d = 0, kept = 0; d < x->ndim; ++d) {
    has_terms &= x->sizes[d] != 0;
    if (!(product->kept >> d & 1)) continue;
    const int64_t stride = llabs(stride_of(out, kept++));
    if (x->sizes[d] == y->sizes[d]) continue;
    lines[0] *= x->sizes[d];
    lines[1] *= y->sizes[d];
    if (stride < least) least = stride, swaps = x->sizes[d] == 1;
  }
  const vsum_tensor *first = swaps ? y : x, *second = swaps ? x : y;
  const int larger = lines[!swaps] > lines[swaps];
  job->factors[0] = first->data;
  job->factors[1] = second->data;
  bool fits = has_terms || insert(&job->terms, 0, (vsum_position){0}, 0);
  for (int d = 0, kept = 0; d < x->ndim && fits; ++d) {
    vsum_position stride = {{stride_of(first, d), stride_of(second, d)}, 0, 0};
    if (product->kept >> d & 1) {
      const int side = first->sizes[d] == 1;
      stride.out = stride_of(out, kept);
      stride.bias = product->bias ? stride_of(product->bias, kept) : 0;
      fits = insert(x->sizes[d] == y->sizes[d] ? &job->batch : &job->lines[side],
                    out->sizes[kept++], stride, side);
    } else if (has_terms) {
      fits = insert(&job->terms, x->sizes[d], stride, larger);
    }
  }
  merge(&job->lines[0]);
  merge(&job->lines[1]);
  merge(&job->batch);
  merge(&job->terms);
  job->outputs = job->lines[0].size * job->lines[1].size * job->batch.size;
  return fits ? VSUM_OK : VSUM_ERROR_PRODUCT;
}

vsum_status vsum_check_product(const vsum_product *product, vsum_product_job *job) {
  if (vsum_check_pointer(product, _Alignof(vsum_product))) return VSUM_ERROR_POINTER;
  if (product->size != sizeof *product) return VSUM_ERROR_PRODUCT;
  const vsum_tensor *x = &product->x, *y = &product->y;
  const bool narrow = vsum_is_f32_or_half(x->dtype);
  if ((!narrow && x->dtype != VSUM_F64) || y->dtype != x->dtype || y->ndim != x->ndim ||
      (product->out_dtype != x->dtype && !(narrow && product->out_dtype == VSUM_F32)) ||
      x->ndim < 0 || x->ndim >= MOST_DIMS || product->kept >> x->ndim) {
    return VSUM_ERROR_PRODUCT;
  }
  vsum_status status = check_input(x);
  if (!status) status = check_input(y);
  if (status) return status;
  int64_t sizes[MOST_DIMS];
  int ndim = 0;
  bool has_outputs = true;
  for (int d = 0; d < x->ndim; ++d) {
    const bool kept = product->kept >> d & 1;
    if (x->sizes[d] != y->sizes[d] && !(kept && (x->sizes[d] == 1 || y->sizes[d] == 1)))
      return VSUM_ERROR_PRODUCT;
    if (!kept) continue;
    sizes[ndim] = x->sizes[d] == 1 ? y->sizes[d] : x->sizes[d];
    has_outputs &= sizes[ndim++] != 0;
  }
  status = check_outputs(product, ndim, sizes);
  if (!status && product->bias) status = check_bias(product, ndim, sizes);
  if (status) return status;
  *job = (vsum_product_job){.dtype = x->dtype,
                            .out_dtype = product->out_dtype,
                            .negated = !x->negated != !y->negated,
                            .bias_negated = product->bias && product->bias->negated,
                            .bias = product->bias ? product->bias->data : NULL,
                            .out = product->out};
  const vsum_tensor out = {product->out, product->out_dtype, 0, ndim, sizes, product->out_strides};
  return has_outputs ? sort_dimensions(product, &out, job) : VSUM_OK;
}
