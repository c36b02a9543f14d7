/* A negative log likelihood. It copies out the terms that count, and reduces those. */
#include "core/quotient.h"
#include "cpu/plan/threads.h"
#include "vsum_fused.h"

typedef struct picked {
  char *terms, *weights;
  int64_t count;
} picked;

/* Returns false if a class is out of range. */
static inline __attribute__((always_inline)) bool pick(vsum_loss loss, int64_t size, picked *to) {
  picked own = *to;
  for (int64_t sample = 0; sample < loss.sizes[0]; ++sample) {
    for (int64_t place = 0; place < loss.sizes[2]; ++place) {
      const int64_t label = *loss.classes++;
      if (label == loss.ignored) continue;
      if (label < 0 || label >= loss.sizes[1]) return false;
      const int64_t at =
          sample * loss.strides[0] + label * loss.strides[1] + place * loss.strides[2];
      memcpy(own.terms + own.count * size, loss.x + at * size, (size_t)size);
      if (loss.weights)
        memcpy(own.weights + own.count * size, loss.weights + label * size, (size_t)size);
      ++own.count;
    }
  }
  *to = own;
  return true;
}

static void reduce(vsum_function function, const vsum_tensor *inputs, void *out, vsum_dtype dtype,
                   const vsum_threads *threads) {
  vsum_cpu_reduce(&(vsum_reduction){sizeof(vsum_reduction), function, inputs,
                                    function == VSUM_DOT ? 2 : 1, .out = out, .out_dtype = dtype},
                  threads);
}

typedef struct quotient {
  const vsum_loss *loss;
  double sum, weight;
} quotient;

static void divide(vsum_parts *alone, int32_t unused) {
  (void)unused;
  const quotient *q = alone->work;
  vsum_store_quotient(q->sum, q->weight, q->loss->dtype, q->loss->out);
}

vsum_status vsum_private_cpu_loss(const vsum_loss *loss, const vsum_memory *memory,
                                  const vsum_threads *threads) {
  const vsum_dtype dtype = loss->dtype;
  const int64_t size = vsum_format_of(dtype).size, bytes = loss->sizes[0] * loss->sizes[2] * size;
  picked all = {memory->scratch(memory->owner, (size_t)bytes << (loss->weights != NULL)), NULL, 0};
  if (!all.terms) return VSUM_ERROR_MEMORY;
  all.weights = all.terms + bytes;
  const bool fits = size == 2   ? pick(*loss, 2, &all)
                    : size == 4 ? pick(*loss, 4, &all)
                                : pick(*loss, 8, &all);
  if (!fits) return VSUM_ERROR_INDEX;
  const vsum_tensor factors[] = {{all.terms, dtype, true, 1, &all.count, NULL},
                                 {all.weights, dtype, false, 1, &all.count, NULL}},
                    count = {&all.count, VSUM_I64, false, 0, NULL, NULL};
  reduce(VSUM_SUM, loss->weights ? &factors[1] : &count, loss->total_weight, dtype, threads);
  if (loss->weights && loss->averages) {
    quotient q = {.loss = loss};
    reduce(VSUM_DOT, factors, &q.sum, VSUM_F64, threads);
    reduce(VSUM_SUM, &factors[1], &q.weight, VSUM_F64, threads);
    vsum_run_parts(NULL, 1, divide, &q);
  } else {
    reduce(loss->weights    ? VSUM_DOT
           : loss->averages ? VSUM_MEAN
                            : VSUM_SUM,
           factors, loss->out, dtype, threads);
  }
  return VSUM_OK;
}
