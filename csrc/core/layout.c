#include "core/layout.h"

void vsum_insert_sorted(vsum_dims *dims, vsum_dim dim, int by) {
  int i = dims->ndim++;
  for (; i > 0 && vsum_rank_of(dim.strides[by]) < vsum_rank_of(dims->dims[i - 1].strides[by]);
       --i) {
    dims->dims[i] = dims->dims[i - 1];
  }
  dims->dims[i] = dim;
  dims->count *= dim.size;
}

static bool carries_on(const vsum_dim *dim, const vsum_dim *from) {
  for (int a = 0; a < VSUM_ARRAYS; ++a) {
    if ((uint64_t)dim->strides[a] != (uint64_t)from->strides[a] * (uint64_t)from->size)
      return false;
  }
  return true;
}

/* Joins each dimension to the one before it where it just carries on from there. */
static void coalesce(vsum_dims *dims, int operands) {
  if (!dims->ndim) dims->dims[dims->ndim++] = (vsum_dim){dims->count, {1, operands - 1, 0}};
  int left = 1;
  for (int i = 1; i < dims->ndim; ++i) {
    if (carries_on(&dims->dims[i], &dims->dims[left - 1])) {
      dims->dims[left - 1].size *= dims->dims[i].size;
    } else {
      dims->dims[left++] = dims->dims[i];
    }
  }
  dims->ndim = left;
}

static bool is_kept(const vsum_reduction *reduction, int64_t d) {
  return d < 64 && reduction->kept >> d & 1;
}

/* The bytes of a tensor that is not empty, less those that are only repeats. */
static int64_t footprint(const vsum_tensor *tensor) {
  int64_t bytes = vsum_format_of(tensor->dtype).size;
  for (int64_t d = 0; d < tensor->ndim; ++d) {
    if (!tensor->strides || tensor->strides[d]) bytes *= tensor->sizes[d];
  }
  return bytes;
}

/* Walks the dimension from its other end, in every array. */
static void flip(vsum_layout *layout, vsum_dim *dim, vsum_dtype out_dtype) {
  const int64_t last = dim->size - 1;
  for (int a = 0; a < layout->operands; ++a) {
    layout->data[a] += last * dim->strides[a] * vsum_format_of(layout->dtypes[a]).size;
  }
  if (dim->strides[VSUM_OUT]) {
    layout->out += last * dim->strides[VSUM_OUT] * vsum_format_of(out_dtype).size;
  }
  for (int a = 0; a < VSUM_ARRAYS; ++a) dim->strides[a] = -dim->strides[a];
}

void vsum_make_layout(const vsum_reduction *reduction, vsum_term term, int64_t input,
                      vsum_layout *layout) {
  const bool dot = vsum_traits_of(term).operands == 2;
  const vsum_tensor *first = &reduction->inputs[input],
                    *tensors[] = {first, reduction->where ? reduction->where : first + dot};
  layout->kept.count = layout->reduced.count = 1;
  layout->kept.ndim = layout->reduced.ndim = 0;
  for (int64_t d = 0; d < first->ndim; ++d) {
    if (!first->sizes[d]) (is_kept(reduction, d) ? &layout->kept : &layout->reduced)->count = 0;
  }
  const bool has_outputs = layout->kept.count, has_terms = has_outputs && layout->reduced.count;
  if (dot && has_terms && footprint(first + 1) > footprint(first)) {
    tensors[VSUM_X] = first + 1;
    tensors[VSUM_Y] = first;
  }
  layout->term = term;
  layout->masked = reduction->where;
  layout->skips_nan = reduction->skip_nan && !vsum_is_integer(first->dtype);
  layout->operands = 1 + (dot || layout->masked);
  for (int a = 0; a < 2; ++a) {
    layout->data[a] = tensors[a]->data;
    layout->dtypes[a] = tensors[a]->dtype;
  }
  const bool negated = (first->negated != 0) != (dot && first[1].negated != 0);
  layout->times = negated && vsum_traits_of(term).has_signs ? -1 : 1;
  layout->out = reduction->out;

  /* From the last dimension back, as contiguous strides grow. */
  int64_t passed = 1; /* the elements in the dimensions so far */
  int out_d = __builtin_popcountll(reduction->kept);
  for (int64_t d = first->ndim - 1; d >= 0 && has_outputs; --d) {
    const bool kept = is_kept(reduction, d);
    out_d -= kept;
    if (first->sizes[d] == 1 || !(kept || has_terms)) continue;
    vsum_dim dim = {first->sizes[d], {0, 0, 0}};
    for (int a = 0; a < layout->operands && has_terms; ++a) {
      const int64_t *strides = tensors[a]->strides;
      dim.strides[a] = strides ? strides[d] : passed;
    }
    passed *= dim.size;
    if (kept) {
      const int64_t *strides = reduction->out_strides;
      dim.strides[VSUM_OUT] = strides ? strides[out_d] : layout->kept.count;
    }
    if (!kept && !dim.strides[VSUM_X] && !dim.strides[VSUM_Y]) {
      layout->times *= dim.size;
      continue;
    }
    if (dim.strides[VSUM_X] < 0) flip(layout, &dim, reduction->out_dtype);
    vsum_insert_sorted(kept ? &layout->kept : &layout->reduced, dim, VSUM_X);
  }
  coalesce(&layout->kept, layout->operands);
  coalesce(&layout->reduced, layout->operands);
}

void vsum_whole_layout(const vsum_tensor *input, vsum_layout *layout) {
  const vsum_reduction whole = {.inputs = input, .count = 1};
  vsum_make_layout(&whole, VSUM_TERM_VALUE, 0, layout);
}
