/* Adds groups of elements to their outputs, a strip of groups at a time.
 *
 * Short groups are added side by side, one in each column of a stage. For outputs 5 and 7 with the
 * groups (1, 2) and (3), its lines are (5, 7), (1, 3) and (2, 0). A long group is added as a row.
 */
#include "cpu/scatter/groups.h"

enum { STRIP = VSUM_GROUPS_AT_ONCE, SHORT = VSUM_SHORT_GROUP };

static_assert(SHORT >= (int)VSUM_WIDEST, "a long group fills a vector");
static_assert(STRIP <= (int)VSUM_STRIP && STRIP % VSUM_WIDEST == 0, "a strip has its estimates");

static vsum_scattered_terms terms_of(const vsum_groups *groups, int64_t slot, int64_t size) {
  const int64_t *bounds = groups->bounds + slot;
  return (vsum_scattered_terms){groups->items + bounds[0] * size, NULL, bounds[1] - bounds[0]};
}

/* `size` is a constant, so that each copy is one load and one store. */
static inline __attribute__((always_inline)) void add_strip(const vsum_groups *groups,
                                                            const int64_t *slots, int64_t count,
                                                            int64_t size) {
  const vsum_scatter_plan *plan = groups->plan;
  const vsum_dtype dtype = plan->job->dtype;
  const int64_t pitch = STRIP * size, length = count < VSUM_WIDEST ? VSUM_WIDEST : count;
  _Alignas(64) char stage[(SHORT + 1) * STRIP * sizeof(double)];
  char *outputs[STRIP];
  vsum_estimates estimates;
  plan->loops->clear(&estimates, length);
  memset(stage, 0, (size_t)pitch);
  int64_t lines = 1;
  for (int64_t g = 0; g < count; ++g) {
    outputs[g] = vsum_output_of_slot(groups, slots[g]);
    vsum_copy_element(stage + g * size, outputs[g], size);
    const vsum_scattered_terms terms = terms_of(groups, slots[g], size);
    if (terms.count > SHORT) {
      const vsum_lines row = {VSUM_TERM_VALUE,
                              dtype,
                              1,
                              terms.count,
                              .data = {terms.first},
                              .ahead = {VSUM_PREFETCH_BYTES}};
      plan->loops->add_rows(&row, &estimates, g);
      continue;
    }
    for (; lines <= terms.count; ++lines) memset(stage + lines * pitch, 0, (size_t)pitch);
    for (int64_t i = 0; i < terms.count; ++i) {
      vsum_copy_element(stage + (i + 1) * pitch + g * size, terms.first + i * size, size);
    }
  }
  const vsum_lines columns = {VSUM_TERM_VALUE, dtype,           lines,
                              length,          .data = {stage}, .pitch = {pitch}};
  plan->loops->add_columns(&columns, &estimates, 0);

  /* The results replace the first line, in which an output in doubt keeps its old value. */
  int16_t doubts[STRIP];
  const vsum_outputs to = vsum_scatter_outputs(plan, stage, 1, doubts);
  for (int64_t i = plan->loops->certify(&estimates, count, &to); i-- > 0;) {
    vsum_add_exactly(plan, terms_of(groups, slots[doubts[i]], size), stage + doubts[i] * size);
  }
  for (int64_t g = 0; g < count; ++g) vsum_copy_element(outputs[g], stage + g * size, size);
}

static void add_share_of_slots(vsum_parts *parts, int32_t part) {
  const vsum_groups *groups = parts->work;
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t end = vsum_share(plan->slots, 1, part + 1, parts->count);
  for (int64_t slot = vsum_share(plan->slots, 1, part, parts->count); slot < end;) {
    int64_t slots[STRIP] = {0}, count = 0;
    for (; slot < end && count < STRIP; ++slot) {
      slots[count] = slot;
      count += groups->bounds[slot] != groups->bounds[slot + 1];
    }
    if (!count) return;
    if (plan->size == 2) add_strip(groups, slots, count, 2);
    if (plan->size == 4) add_strip(groups, slots, count, 4);
    if (plan->size == 8) add_strip(groups, slots, count, 8);
  }
}

void vsum_add_groups_of_elements(const vsum_groups *groups, const vsum_threads *threads) {
  const int32_t parts = vsum_parts_for(threads, groups->lanes * groups->plan->along.size);
  vsum_run_parts(threads, parts, add_share_of_slots, (void *)groups);
}
