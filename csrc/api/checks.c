#include "api/checks.h"

#include <stdlib.h>

vsum_status vsum_check_pointer(const void *pointer, size_t alignment) {
  return pointer && !((uintptr_t)pointer & (alignment - 1)) ? VSUM_OK : VSUM_ERROR_POINTER;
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

/* Whether strides keep every element within the address space. */
static bool stays_in_memory(const vsum_tensor *tensor, int64_t size) {
  int64_t extent = size; /* in bytes, from the lowest element to the end of the highest */
  int64_t behind = 0;    /* the part of it below `data` */
  for (int64_t i = 0; i < tensor->ndim; ++i) {
    if (tensor->sizes[i] == 1) continue;
    const int64_t stride = tensor->strides[i];
    int64_t reach = 0;
    if (stride == INT64_MIN ||
        __builtin_mul_overflow(stride < 0 ? -stride : stride, (tensor->sizes[i] - 1) * size,
                               &reach) ||
        __builtin_add_overflow(extent, reach, &extent)) {
      return false;
    }
    if (stride < 0) behind += reach;
  }
  const uintptr_t address = (uintptr_t)tensor->data;
  return (uintptr_t)behind < address && (uintptr_t)(extent - behind) <= UINTPTR_MAX - address;
}

vsum_status vsum_check_tensor(const vsum_tensor *tensor, int64_t *count) {
  const int size = vsum_format_of(tensor->dtype).size;
  const vsum_status status = count_elements(tensor, count);
  if (status || !*count) return status;
  if (vsum_check_pointer(tensor->data, size < 8 ? (size_t)size : 8)) return VSUM_ERROR_POINTER;
  return *count == 1 || !tensor->strides || stays_in_memory(tensor, size) ? VSUM_OK
                                                                          : VSUM_ERROR_SHAPE;
}

static vsum_status check_list(const vsum_tensor *inputs, int64_t count) {
  if (count < 0) return VSUM_ERROR_SHAPE;
  return count ? vsum_check_pointer(inputs, _Alignof(vsum_tensor)) : VSUM_OK;
}

vsum_status vsum_check_short_inputs(const vsum_tensor *inputs, int64_t count) {
  vsum_status status = check_list(inputs, count);
  for (int64_t i = 0, elements = 0; i < count && !status; ++i) {
    status = vsum_is_f32_or_half(inputs[i].dtype) ? vsum_check_tensor(&inputs[i], &elements)
                                                  : VSUM_ERROR_INPUT_TYPE;
  }
  return status;
}

vsum_status vsum_check_short_out(const void *out, vsum_dtype dtype) {
  if (dtype != VSUM_F32 && dtype != VSUM_F64) return VSUM_ERROR_RESULT_TYPE;
  return vsum_check_pointer(out, (size_t)vsum_format_of(dtype).size);
}

/* Sets the job's total, and counts the inputs' elements. */
static vsum_status check_inputs(const vsum_reduction *reduction, vsum_job *job, int64_t *elements) {
  job->total = vsum_total_for(job->term, false);
  job->of_totals = false;
  vsum_status status = check_list(reduction->inputs, reduction->count);
  for (int64_t i = 0; i < reduction->count && !status; ++i) {
    const vsum_tensor *input = &reduction->inputs[i];
    job->of_totals = vsum_is_total(input->dtype);
    if (!vsum_format_of(input->dtype).size || (job->of_totals && reduction->count > 1)) {
      return VSUM_ERROR_INPUT_TYPE;
    }
    if (job->of_totals) job->total = input->dtype;
    if (input->dtype == VSUM_F64) job->total = vsum_total_for(job->term, true);
    int64_t count = 0;
    status = vsum_check_tensor(input, &count);
    if (!status && (i == 0 || vsum_traits_of(job->term).operands == 1)) *elements += count;
    if (*elements > VSUM_MAX_ELEMENTS) status = VSUM_ERROR_TOO_LARGE;
  }
  return status;
}

static bool have_equal_sizes(const vsum_tensor *x, const vsum_tensor *y) {
  bool equal = x->ndim == y->ndim;
  for (int64_t d = 0; d < x->ndim && equal; ++d) equal = x->sizes[d] == y->sizes[d];
  return equal;
}

static bool may_write(const vsum_reduction *reduction, const vsum_job *job) {
  const vsum_format format = vsum_format_of(reduction->out_dtype);
  if (reduction->out_dtype == VSUM_I64) {
    return reduction->function == VSUM_SUM && reduction->count == 1 &&
           vsum_is_integer(reduction->inputs->dtype);
  }
  const bool same_kind = vsum_is_moments(reduction->out_dtype) == vsum_is_moments(job->total);
  return (same_kind && format.limbs >= vsum_format_of(job->total).limbs) ||
         (format.kind == VSUM_KIND_IEEE && format.size > 1);
}

/* Finds a stride of zero, and any two dimensions that reach one element: with strides 4 and 6,
 * three steps along the first meet two along the second. The tensor stays in memory. */
bool vsum_overlaps_itself(const vsum_tensor *tensor) {
  for (int64_t i = 0; tensor->strides && i < tensor->ndim; ++i) {
    if (tensor->sizes[i] == 1) continue;
    const int64_t stride = llabs(tensor->strides[i]);
    if (!stride) return true;
    for (int64_t j = 0; j < i; ++j) {
      if (tensor->sizes[j] == 1) continue;
      const int64_t other = llabs(tensor->strides[j]), common = vsum_common_factor(stride, other);
      if (other / common < tensor->sizes[i] && stride / common < tensor->sizes[j]) return true;
    }
  }
  return false;
}

/* Counts the job's outputs. */
static vsum_status check_out(const vsum_reduction *reduction, vsum_job *job) {
  if (!may_write(reduction, job)) return VSUM_ERROR_RESULT_TYPE;
  int64_t sizes[64];
  vsum_tensor out = {reduction->out, reduction->out_dtype, 0, 0, sizes, reduction->out_strides};
  for (uint64_t kept = reduction->kept; kept; kept &= kept - 1) {
    const int d = __builtin_ctzll(kept);
    if (job->layouts != 1 || d >= reduction->inputs->ndim) return VSUM_ERROR_REDUCTION;
    sizes[out.ndim++] = reduction->inputs->sizes[d];
  }
  vsum_status status = vsum_check_tensor(&out, &job->outputs);
  out.data = reduction->mean;
  if (!status && out.data) status = vsum_check_tensor(&out, &job->outputs);
  return !status && job->outputs > 1 && vsum_overlaps_itself(&out) ? VSUM_ERROR_SHAPE : status;
}

/* For the fields that leave elements out, or serve a variance. */
static vsum_status check_options(const vsum_job *job) {
  const vsum_reduction *reduction = &job->reduction;
  const vsum_tensor *where = reduction->where;
  const bool varies = job->term == VSUM_TERM_MOMENTS, selects = where || reduction->skip_nan;
  if (((varies || selects) && reduction->count != 1) || (selects && job->of_totals) ||
      (reduction->mean && (!varies || vsum_is_total(reduction->out_dtype))) ||
      reduction->correction < -VSUM_MAX_COUNT || reduction->correction > VSUM_MAX_COUNT) {
    return VSUM_ERROR_OPTION;
  }
  if (!where) return VSUM_OK;
  if (vsum_check_pointer(where, _Alignof(vsum_tensor))) return VSUM_ERROR_POINTER;
  if (where->dtype != VSUM_BOOL || where->negated) return VSUM_ERROR_OPTION;
  int64_t count = 0;
  const vsum_status status = vsum_check_tensor(where, &count);
  return status || have_equal_sizes(where, reduction->inputs) ? status : VSUM_ERROR_OPTION;
}

/* Whether an input of totals has one for each output, or else the two parts of its variance. */
static bool matches_outputs(const vsum_job *job, int64_t elements) {
  const vsum_reduction *reduction = &job->reduction;
  if (elements == job->outputs) return true;
  if (elements != 2 * job->outputs || job->term != VSUM_TERM_MOMENTS || reduction->mean ||
      vsum_is_total(reduction->out_dtype)) {
    return false;
  }
  vsum_layout layout;
  vsum_make_layout(reduction, job->term, 0, &layout);
  return layout.reduced.count == 2; /* and not one part, repeated */
}

vsum_status vsum_check_reduction(const vsum_reduction *given, vsum_job *job) {
  if (vsum_check_pointer(given, _Alignof(vsum_reduction))) return VSUM_ERROR_POINTER;
  if (given->size != sizeof *given) return VSUM_ERROR_REDUCTION;
  job->reduction = *given;
  const vsum_reduction *reduction = &job->reduction;
  const vsum_recipe recipe = vsum_recipe_of(reduction->function);
  if (!recipe.known) return VSUM_ERROR_REDUCTION;
  job->term = recipe.term;
  int64_t elements = 0;
  vsum_status status = check_inputs(reduction, job, &elements);
  if (status) return status;
  const vsum_tensor *inputs = reduction->inputs;
  if (job->of_totals && job->term != VSUM_TERM_MOMENTS) {
    if (vsum_is_moments(job->total) && job->term != VSUM_TERM_VALUE) return VSUM_ERROR_REDUCTION;
    job->term = VSUM_TERM_VALUE;
  }
  if (job->term == VSUM_TERM_MOMENTS && !vsum_is_moments(job->total)) return VSUM_ERROR_INPUT_TYPE;
  const bool dot = vsum_traits_of(job->term).operands == 2;
  if (dot && (reduction->count != 2 || !have_equal_sizes(inputs, inputs + 1))) {
    return VSUM_ERROR_REDUCTION;
  }
  job->layouts = dot ? 1 : reduction->count;
  status = check_options(job);
  if (!status) status = check_out(reduction, job);
  if (status) return status;
  if (job->of_totals && (!matches_outputs(job, elements) || reduction->divisor < 0)) {
    return VSUM_ERROR_REDUCTION;
  }
  const int64_t terms = job->outputs > 1 ? elements / job->outputs : elements;
  job->result = (vsum_result){recipe.ending, reduction->out_dtype,
                              job->of_totals ? reduction->divisor : terms};
  job->variance =
      (vsum_variance){reduction->correction, reduction->mean,
                      (int64_t)((uintptr_t)reduction->mean - (uintptr_t)reduction->out)};
  return VSUM_OK;
}

static bool fit_together(const vsum_scatter *scatter) {
  const vsum_tensor *x = &scatter->x, *source = &scatter->source;
  bool fit = scatter->dim >= 0 && scatter->dim < x->ndim && source->ndim == x->ndim &&
             have_equal_sizes(&scatter->index, source);
  for (int64_t d = 0; d < x->ndim && fit; ++d) {
    fit = d == scatter->dim || source->sizes[d] == x->sizes[d];
  }
  return fit;
}

vsum_status vsum_check_scatter(const vsum_scatter *scatter, vsum_scatter_job *job) {
  if (vsum_check_pointer(scatter, _Alignof(vsum_scatter))) return VSUM_ERROR_POINTER;
  if (scatter->size != sizeof *scatter) return VSUM_ERROR_SCATTER;
  const vsum_tensor *x = &scatter->x, *index = &scatter->index, *source = &scatter->source;
  if ((x->dtype != VSUM_F64 && !vsum_is_f32_or_half(x->dtype)) || source->dtype != x->dtype ||
      (index->dtype != VSUM_I64 && index->dtype != VSUM_I32) || x->negated || index->negated ||
      source->negated) {
    return VSUM_ERROR_SCATTER;
  }
  const vsum_tensor out = {scatter->out, x->dtype, 0, x->ndim, x->sizes, scatter->out_strides};
  int64_t outputs = 0, terms = 0;
  vsum_status status = vsum_check_tensor(x, &outputs);
  if (!status) status = vsum_check_tensor(&out, &outputs);
  if (!status) status = vsum_check_tensor(index, &terms);
  if (!status) status = vsum_check_tensor(source, &terms);
  if (status) return status;
  if (!fit_together(scatter)) return VSUM_ERROR_SCATTER;
  if (outputs > 1 && vsum_overlaps_itself(&out)) return VSUM_ERROR_SHAPE;
  if (terms && !outputs) return VSUM_ERROR_INDEX;
  vsum_make_scatter_job(scatter, job);
  return outputs && job->out == job->x && !job->in_place ? VSUM_ERROR_SCATTER : VSUM_OK;
}

vsum_status vsum_check_map(const vsum_map *map, vsum_map_job *job) {
  if (vsum_check_pointer(map, _Alignof(vsum_map))) return VSUM_ERROR_POINTER;
  if (map->size != sizeof *map) return VSUM_ERROR_MAP;
  const vsum_tensor *source = &map->source;
  const bool typed = source->dtype == VSUM_F64 ? map->out_dtype == VSUM_F64
                                               : vsum_is_f32_or_half(source->dtype) &&
                                                     vsum_is_f32_or_half(map->out_dtype);
  if (!typed || source->negated || source->ndim < 3 || source->ndim > 2 + VSUM_MAP_AXES ||
      map->divisor < 1)
    return VSUM_ERROR_MAP;
  const vsum_tensor out = {map->out,     map->out_dtype, 0,
                           source->ndim, map->out_sizes, map->out_strides};
  const vsum_tensor chosen = {map->chosen,  VSUM_I64,      0,
                              source->ndim, source->sizes, source->strides};
  int64_t terms = 0, outputs = 0;
  vsum_status status = vsum_check_tensor(source, &terms);
  if (!status && map->chosen) status = vsum_check_tensor(&chosen, &terms);
  if (!status) status = vsum_check_tensor(&out, &outputs);
  if (status) return status;
  if (out.sizes[0] != source->sizes[0] || out.sizes[1] != source->sizes[1]) return VSUM_ERROR_MAP;
  return outputs > 1 && vsum_overlaps_itself(&out) ? VSUM_ERROR_SHAPE : vsum_make_map_job(map, job);
}
