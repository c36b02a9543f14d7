// Packs a list's inputs into few launches. It runs on the host.
#pragma once

#include "cuda/member.cuh"
#include "cuda/sources/types.cuh"

namespace vsum {

// A list's launches each add to one total: the output if it is one, or else the workspace's. A list
// that fits one launch needs neither, as that launch can round.
class ListSum {
 public:
  ListSum(const Launch &launch, const vsum_job &job)
      : launch_(launch),
        job_(job),
        direct_(vsum_is_total(job.result.dtype)),
        total_(direct_ ? job.reduction->out : launch.workspace->list_total),
        adding_{job.result.ending, direct_ ? job.result.dtype : job.total, 0} {
    waiting_.elements = waiting_.size = 0;
  }

  vsum_status run() {
    uint64_t kinds = 0;  // a bit for each that is present
    for (int64_t i = 0; i < job_.layouts; ++i) kinds |= uint64_t{1} << kind_of(i);
    for (; kinds; kinds &= kinds - 1) {
      if (const vsum_status status = add_alike(__builtin_ctzll(kinds))) return status;
    }
    if (waiting_.size && !has_added_) return launch_waiting(job_.reduction->out, job_.result);
    const vsum_status status = add_waiting();
    if (status || direct_) return status;
    const vsum_tensor sum = {total_, job_.total, 0, 0, nullptr, nullptr};
    vsum_layout layout;
    vsum_whole_layout(&sum, &layout);
    layout.out = static_cast<char *>(job_.reduction->out);
    return finish_totals(launch_.stream, layout, job_.result, true);
  }

 private:
  // Twice the input's type, plus one if its terms are negated.
  int kind_of(int64_t i) const {
    const vsum_tensor &input = job_.reduction->inputs[i];
    return 2 * input.dtype + (input.negated && vsum_traits_of(job_.term).has_signs);
  }

  // Dense inputs of this kind wait to share a launch, and the last of them are left waiting.
  vsum_status add_alike(int kind) {
    vsum_status status = add_waiting();
    waiting_.dtype = kind / 2;
    sign_ = kind % 2 ? -1 : 1;
    const bool can_share = has_own_kernels(waiting_.dtype);
    for (int64_t i = 0; i < job_.layouts && !status; ++i) {
      if (kind_of(i) != kind) continue;
      const vsum_tensor &input = job_.reduction->inputs[i];
      // Most are contiguous, and need no layout.
      const int64_t count = can_share ? vsum_count_if_contiguous(&input) : 0;
      status = count ? append({input.data, static_cast<uint64_t>(count)}) : add_any(i);
    }
    return status;
  }

  vsum_status add_any(int64_t i) {
    Member member(job_, i);
    const auto count = static_cast<uint64_t>(member.layout.reduced.count);
    if (!count) return VSUM_OK;
    if (member.can_share_a_launch()) return append({member.layout.data[VSUM_X], count});
    has_added_ = true;
    member.layout.out = static_cast<char *>(total_);
    return member.run(launch_, job_.total, adding_, nullptr);
  }

  vsum_status append(Members::Entry entry) {
    const vsum_status status = waiting_.has_room_for(entry) ? VSUM_OK : add_waiting();
    waiting_.append(entry);
    return status;
  }

  vsum_status add_waiting() {
    if (!waiting_.size) return VSUM_OK;
    has_added_ = true;
    return launch_waiting(total_, adding_);
  }

  vsum_status launch_waiting(void *out, vsum_result result) {
    const Sink sink = {out, result, sign_};
    const vsum_status status = is_for_f32(job_.term, waiting_.dtype)
                                   ? f32_sum(launch_, waiting_, sink)
                                   : wide_sum(launch_, job_.term, waiting_, sink);
    waiting_.elements = waiting_.size = 0;
    return status;
  }

  const Launch &launch_;
  const vsum_job &job_;
  const bool direct_;
  void *const total_;
  const vsum_result adding_;
  bool has_added_ = false;
  int sign_ = 1;  // of those that wait
  Members waiting_;
};

}  // namespace vsum
