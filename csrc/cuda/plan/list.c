/* Packs a list's inputs into few plans, and hands each on as soon as it is full.
 *
 * The plans each add to one total: the output if it is one, or else the workspace's. A list that
 * fits one plan needs neither, as that plan can round. */
#include <stdlib.h>

#include "cuda/plan/planner.h"

typedef struct packer {
  const vsum_setting *setting;
  const vsum_job *job;
  vsum_taker taker;
  void *total;
  vsum_result adding; /* to that total */
  bool has_added;
  int sign; /* of the inputs that wait */
  vsum_inputs waiting;
  vsum_plan plan;
} packer;

static vsum_status hand_on(packer *list) {
  return list->taker.take(list->taker.owner, &list->plan);
}

static vsum_status plan_waiting(packer *list, void *out, vsum_result result) {
  vsum_plan_inputs(list->setting, list->job->term, &list->waiting,
                   vsum_sink_for(out, result, list->sign), &list->plan);
  list->waiting.elements = 0;
  list->waiting.size = 0;
  return hand_on(list);
}

static vsum_status add_waiting(packer *list) {
  if (!list->waiting.size) return VSUM_OK;
  list->has_added = true;
  return plan_waiting(list, list->total, list->adding);
}

static vsum_status add_dense(packer *list, const void *data, int64_t count) {
  const vsum_entry entry = {data, (uint64_t)count};
  const vsum_status status = has_room_for(&list->waiting, entry) ? VSUM_OK : add_waiting(list);
  append(&list->waiting, entry);
  return status;
}

static vsum_status add_input(packer *list, int64_t i) {
  const vsum_job *job = list->job;
  const vsum_tensor *input = &job->reduction.inputs[i];
  const bool can_share = is_common(input->dtype);
  /* Most are contiguous, and need no layout. */
  const int64_t count = can_share ? vsum_count_if_contiguous(input) : 0;
  if (count) return add_dense(list, input->data, count);
  vsum_layout layout;
  vsum_make_layout(&job->reduction, job->term, i, &layout);
  if (!layout.reduced.count) return VSUM_OK;
  if (can_share && llabs(layout.times) == 1 && vsum_is_dense(&layout))
    return add_dense(list, layout.data[VSUM_X], layout.reduced.count);
  list->has_added = true;
  layout.out = list->total;
  const vsum_task task = {.layout = &layout, .total = job->total, .result = list->adding};
  vsum_plan_task(list->setting, &task, &list->plan);
  return hand_on(list);
}

/* Twice the input's type, plus one if its terms are negated. */
static int kind_of(const vsum_job *job, int64_t i) {
  const vsum_tensor *input = &job->reduction.inputs[i];
  return 2 * input->dtype + (input->negated && vsum_traits_of(job->term).has_signs);
}

/* Dense inputs of this kind wait to share a launch, and the last of them are left waiting. */
static vsum_status add_alike(packer *list, int kind) {
  vsum_status status = add_waiting(list);
  list->waiting.dtype = kind / 2;
  list->sign = kind % 2 ? -1 : 1;
  for (int64_t i = 0; i < list->job->layouts && !status; ++i) {
    if (kind_of(list->job, i) == kind) status = add_input(list, i);
  }
  return status;
}

/* Moves the workspace's total to the output. */
static vsum_status finish(packer *list) {
  const vsum_job *job = list->job;
  const vsum_tensor sum = {.data = list->setting->workspace->list_total, .dtype = job->total};
  vsum_layout layout;
  vsum_whole_layout(&sum, &layout);
  layout.out = job->reduction.out;
  const vsum_task task = {.layout = &layout, .total = job->total, .result = job->result};
  vsum_plan_totals(&task, true, &list->plan);
  return hand_on(list);
}

vsum_status vsum_plan_list(const vsum_setting *setting, const vsum_job *job, vsum_taker taker) {
  const bool direct = vsum_is_total(job->result.dtype);
  packer list; /* an initializer would clear kilobytes */
  list.setting = setting;
  list.job = job;
  list.taker = taker;
  list.total = direct ? job->reduction.out : setting->workspace->list_total;
  list.adding = (vsum_result){VSUM_ENDING_NONE, direct ? job->result.dtype : job->total, 0};
  list.has_added = false;
  list.waiting.elements = 0;
  list.waiting.size = 0;

  uint64_t kinds = 0; /* a bit for each that is present */
  for (int64_t i = 0; i < job->layouts; ++i) kinds |= UINT64_C(1) << kind_of(job, i);
  for (; kinds; kinds &= kinds - 1) {
    const vsum_status status = add_alike(&list, __builtin_ctzll(kinds));
    if (status) return status;
  }
  if (list.waiting.size && !list.has_added)
    return plan_waiting(&list, job->reduction.out, job->result);
  const vsum_status status = add_waiting(&list);
  /* Even a list with no elements leaves a total in normal form, by adding the workspace's zero. */
  return status || (direct && list.has_added) ? status : finish(&list);
}
