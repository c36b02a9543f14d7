#include "core/layout.h"

vsum_status vsum_check_pointer(const void *pointer, size_t alignment) {
  return pointer && (uintptr_t)pointer % alignment == 0 ? VSUM_OK : VSUM_ERROR_POINTER;
}

vsum_status vsum_check_out(const void *out, vsum_dtype dtype) {
  if (dtype != VSUM_F32 && dtype != VSUM_F64) return VSUM_ERROR_RESULT_TYPE;
  return vsum_check_pointer(out, dtype == VSUM_F32 ? sizeof(float) : sizeof(double));
}

static vsum_status count_elements(const vsum_tensor *tensor, int64_t *count) {
  if (tensor->ndim < 0) return VSUM_ERROR_SHAPE;
  if (tensor->ndim > 0 && vsum_check_pointer(tensor->sizes, sizeof(int64_t))) {
    return VSUM_ERROR_POINTER;
  }
  if ((uintptr_t)tensor->strides % sizeof(int64_t)) return VSUM_ERROR_POINTER;
  *count = 1;
  for (int64_t i = 0; i < tensor->ndim; ++i) {
    if (tensor->sizes[i] < 0) return VSUM_ERROR_SHAPE;
    /* Saturate, as a later size may be zero. */
    if (__builtin_mul_overflow(*count, tensor->sizes[i], count)) *count = INT64_MAX;
  }
  return *count > VSUM_MAX_ELEMENTS ? VSUM_ERROR_TOO_LARGE : VSUM_OK;
}

static void insert_sorted(vsum_layout *layout, vsum_dim dim) {
  int i = layout->ndim++;
  /* Less one and unsigned, a zero stride sorts last. */
  for (; i > 0 && (uint64_t)layout->dims[i - 1].stride - 1 > (uint64_t)dim.stride - 1; --i) {
    layout->dims[i] = layout->dims[i - 1];
  }
  layout->dims[i] = dim;
}

/* Collects the dimensions of two elements or more, and moves `data` to the lowest element. */
static vsum_status collect_dims(const vsum_tensor *tensor, vsum_layout *layout) {
  const int64_t size = vsum_input_size(tensor->dtype);
  int64_t extent = size; /* in bytes, from the lowest element to the end of the highest */
  int64_t behind = 0;    /* the part of it below `data` */
  for (int64_t i = 0; i < tensor->ndim; ++i) {
    if (tensor->sizes[i] == 1) continue;
    const int64_t stride = tensor->strides[i];
    if (stride == INT64_MIN) return VSUM_ERROR_SHAPE;
    const vsum_dim dim = {tensor->sizes[i], stride < 0 ? -stride : stride};
    int64_t reach = 0;
    if (__builtin_mul_overflow(dim.stride, (dim.size - 1) * size, &reach) ||
        __builtin_add_overflow(extent, reach, &extent)) {
      return VSUM_ERROR_SHAPE;
    }
    if (stride < 0) behind += reach;
    insert_sorted(layout, dim);
  }
  const uintptr_t address = (uintptr_t)tensor->data;
  if ((uintptr_t)behind >= address || (uintptr_t)(extent - behind) > UINTPTR_MAX - address) {
    return VSUM_ERROR_SHAPE;
  }
  layout->data -= behind;
  return VSUM_OK;
}

/* Joins each dimension to the one before it where it just carries on from there. */
static void coalesce(vsum_layout *layout) {
  int kept = 1;
  for (int i = 1; i < layout->ndim; ++i) {
    vsum_dim *last = &layout->dims[kept - 1];
    if (layout->dims[i].stride == last->stride * last->size) {
      last->size *= layout->dims[i].size;
    } else {
      layout->dims[kept++] = layout->dims[i];
    }
  }
  layout->ndim = kept;
}

vsum_status vsum_make_layout(const vsum_tensor *tensor, vsum_layout *layout) {
  if (vsum_check_pointer(tensor, _Alignof(vsum_tensor))) return VSUM_ERROR_POINTER;
  if (tensor->dtype != VSUM_F32 && tensor->dtype != VSUM_BF16 && tensor->dtype != VSUM_F16) {
    return VSUM_ERROR_INPUT_TYPE;
  }
  vsum_status status = count_elements(tensor, &layout->count);
  if (status) return status;
  if (layout->count && vsum_check_pointer(tensor->data, (size_t)vsum_input_size(tensor->dtype))) {
    return VSUM_ERROR_POINTER;
  }
  layout->data = tensor->data;
  layout->dtype = tensor->dtype;
  layout->negated = tensor->negated != 0;
  layout->ndim = 0;
  if (layout->count > 1 && tensor->strides) {
    status = collect_dims(tensor, layout);
    if (!status) coalesce(layout);
    return status;
  }
  insert_sorted(layout, (vsum_dim){layout->count, 1});
  return VSUM_OK;
}

vsum_status vsum_check_inputs(const vsum_tensor *inputs, int64_t count) {
  if (count < 0) return VSUM_ERROR_SHAPE;
  vsum_layout layout;
  vsum_status status = VSUM_OK;
  for (int64_t i = 0; i < count && !status; ++i) {
    status = inputs ? vsum_make_layout(inputs + i, &layout) : VSUM_ERROR_POINTER;
  }
  return status;
}
