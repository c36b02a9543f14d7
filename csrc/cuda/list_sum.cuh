// Packs a list's inputs into few plans, and runs each as soon as it is full.
#pragma once

#include <cstdlib>

#include "cuda/plan.cuh"

namespace vsum {

// A list's plans each add to one total: the output if it is one, or else the workspace's. A list
// that fits one plan needs neither, as that plan can round.
class ListSum {
 public:
  ListSum(const Context &context, const vsum_job &job)
      : context_(context),
        job_(job),
        direct_(vsum_is_total(job.result.dtype)),
        total_(direct_ ? job.reduction.out : context.workspace->list_total),
        adding_{VSUM_ENDING_NONE, direct_ ? job.result.dtype : job.total, 0} {
    waiting_.elements = waiting_.size = 0;
  }

  vsum_status run() {
    uint64_t kinds = 0;  // a bit for each that is present
    for (int64_t i = 0; i < job_.layouts; ++i) kinds |= uint64_t{1} << kind_of(i);
    for (; kinds; kinds &= kinds - 1) {
      if (const vsum_status status = add_alike(__builtin_ctzll(kinds))) return status;
    }
    if (waiting_.size && !has_added_) return run_waiting(job_.reduction.out, job_.result);
    const vsum_status status = add_waiting();
    if (status || (direct_ && has_added_)) return status;
    // Even a list with no elements leaves a total in normal form, by adding the workspace's zero.
    const vsum_tensor sum = {context_.workspace->list_total, job_.total, 0, 0, nullptr, nullptr};
    vsum_layout layout;
    vsum_whole_layout(&sum, &layout);
    layout.out = static_cast<char *>(job_.reduction.out);
    Plan plan;
    plan_totals({layout, job_.total, job_.result}, true, &plan);
    return plan.run(context_);
  }

 private:
  // Twice the input's type, plus one if its terms are negated.
  int kind_of(int64_t i) const {
    const vsum_tensor &input = job_.reduction.inputs[i];
    return 2 * input.dtype + (input.negated && vsum_traits_of(job_.term).has_signs);
  }

  // Dense inputs of this kind wait to share a launch, and the last of them are left waiting.
  vsum_status add_alike(int kind) {
    vsum_status status = add_waiting();
    waiting_.dtype = kind / 2;
    sign_ = kind % 2 ? -1 : 1;
    const bool can_share = engine_for_dense(job_.term, waiting_.dtype) != Engine::kGroups;
    for (int64_t i = 0; i < job_.layouts && !status; ++i) {
      if (kind_of(i) != kind) continue;
      const vsum_tensor &input = job_.reduction.inputs[i];
      // Most are contiguous, and need no layout.
      const int64_t count = can_share ? vsum_count_if_contiguous(&input) : 0;
      status = count ? append({input.data, static_cast<uint64_t>(count)}) : add_any(i, can_share);
    }
    return status;
  }

  vsum_status add_any(int64_t i, bool can_share) {
    vsum_layout layout;
    vsum_make_layout(&job_.reduction, job_.term, i, &layout);
    const auto count = static_cast<uint64_t>(layout.reduced.count);
    if (!count) return VSUM_OK;
    if (can_share && std::abs(layout.times) == 1 && vsum_is_dense(&layout))
      return append({layout.data[VSUM_X], count});
    has_added_ = true;
    layout.out = static_cast<char *>(total_);
    Plan plan;
    make_plan(context_, Task{layout, job_.total, adding_}, &plan);
    return plan.run(context_);
  }

  vsum_status append(Inputs::Entry entry) {
    const vsum_status status = waiting_.has_room_for(entry) ? VSUM_OK : add_waiting();
    waiting_.append(entry);
    return status;
  }

  vsum_status add_waiting() {
    if (!waiting_.size) return VSUM_OK;
    has_added_ = true;
    return run_waiting(total_, adding_);
  }

  vsum_status run_waiting(void *out, vsum_result result) {
    Plan plan;
    make_plan(context_, job_.term, waiting_, {out, result, sign_}, &plan);
    waiting_.elements = waiting_.size = 0;
    return plan.run(context_);
  }

  const Context &context_;
  const vsum_job &job_;
  const bool direct_;
  void *const total_;
  const vsum_result adding_;
  bool has_added_ = false;
  int sign_ = 1;  // of the inputs that wait
  Inputs waiting_;
};

}  // namespace vsum
