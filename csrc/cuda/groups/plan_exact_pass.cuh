// Plans the exact pass: which kernel, and how its threads share the outputs. It runs on the host.
#pragma once

#include <cstdlib>

#include "cuda/groups/exact_pass.cuh"
#include "cuda/groups/sharing.cuh"

namespace vsum {

// A block's cells form a row for each word of a total. A row has room for 2^this of them: with 14
// words that is 512, or two copies for each of 256 outputs, and with 137 words it is 64.
inline int cell_row_bits(const Task &task) {
  return bits_for(kExactCells / exact_words(task) + 1) - 1;
}

// Smaller teams would make more places than a row has pairs of cells for.
inline int least_exact_team_bits(const Task &task) {
  return std::max(kThreadBits + 1 - cell_row_bits(task), 0);
}

inline Walk exact_walk(const Task &task, Axes *axes) {
  vsum_dims reduced = task.layout.reduced;
  return make_folded_walk(&reduced, best_fold(reduced, kExactSteps), axes);
}

inline Sharing one_thread_each(const Task &task, const Walk &walk) {
  return {
      {0, 0, 0}, divide_up(task.layout.kept.count, kThreads), 1, static_cast<int64_t>(walk.slots)};
}

inline Exact exact_for(const Context &context, const Task &task, const Walk &walk, Teams teams,
                       bool alone) {
  const vsum_layout &layout = task.layout;
  const int bits_for_copies = cell_row_bits(task) - (kThreadBits - teams.bits);
  const vsum_dtype dtype =
      layout.masked || layout.dtypes[VSUM_X] == layout.dtypes[VSUM_Y] ? layout.dtypes[VSUM_X] : 0;
  return {task.result,
          vsum_test_for(task.result, layout.times),
          walk,
          layout.times,
          dtype,
          task.total,
          vsum_format_of(task.total).first,
          std::clamp(std::min(teams.bits, bits_for_copies), 1, kLaneBits),
          !vsum_is_total(task.result.dtype),
          alone,
          layout.term == VSUM_TERM_VALUE && vsum_is_f32_or_half(dtype),
          context.redone};
}

// The exact pass as a launch of its own.
class ExactPass {
 public:
  ExactPass(const Context &context, const Task &task)
      : context_(context), task_(task), redo_(!vsum_is_total(task.result.dtype)) {
    const vsum_layout &layout = task.layout;
    describe(context, task, &groups_);
    walk_ = exact_walk(task, &groups_.axes);
    const auto slots = static_cast<int64_t>(walk_.slots);
    // A lone thread reads its terms again for each span of limbs. Terms of one sign cannot cancel,
    // and narrow values reach few limbs, so both kinds take only one span or two.
    const bool quick = !vsum_traits_of(layout.term).has_signs || task.total == VSUM_TOTAL_F32;
    alone_ = redo_ && !task.is_counted() && std::abs(layout.times) == 1 &&
             layout.reduced.count <= kMostTermsAlone * (quick ? 2 : 1);
    kernel_ = task.is_counted()      ? counted_exact_kernel(vsum_is_moments(task.result.dtype))
              : layout.operands == 1 ? kernel_for<1>()
                                     : kernel_for<2>();
    wave_ = context.wave(kernel_, exact_blocks_per_sm(alone_, task.is_counted()));
    // Along rows, a team is wide enough to read whole sectors.
    const int reading_bits = lies_across(layout) ? 0 : std::min(bits_for(slots), 2);
    const int least_bits = std::max(least_exact_team_bits(task), reading_bits);
    const auto choose = [&](int strip_bits) {
      return choose_sharing(context, layout, slots,
                            {1, strip_bits, kExactSlotsPerThread, least_bits, wave_, 0});
    };
    sharing_ = alone_ ? one_thread_each(task, walk_) : choose(kLaneBits);
    if (static_cast<int64_t>(scratch_size()) <= kScratchPerKernel) return;
    sharing_ = choose(kUnsplitStripBits);
    sharing_.splits = 1;
  }

  // For the totals in which splits meet. It is a multiple of 16.
  size_t scratch_size() const {
    const int64_t outputs = task_.layout.kept.count;
    return sharing_.splits == 1 || outputs == 1 ? 0 : divide_up(outputs * groups_.words, 2) * 16;
  }

  void add_to(Plan *plan) {
    share(sharing_, false, scratch_size(), &groups_);
    const int64_t across = sharing_.splits > 1 ? sharing_.groups : std::min(sharing_.groups, wave_);
    const bool early =
        redo_ && context_.facts_of(reinterpret_cast<const void *>(kernel_)).can_start_early;
    plan->add({"exact", "scalars", alone_ ? "spans" : "cells",
               dim3(static_cast<unsigned>(across), groups_.splits), sharing_.teams.size(), early},
              kernel_, groups_, exact_for(context_, task_, walk_, sharing_.teams, alone_));
  }

 private:
  template <int kOperands>
  ExactKernel kernel_for() const {
    return alone_ ? exact_kernel<kOperands, true> : exact_kernel<kOperands, false>;
  }

  const Context &context_;
  const Task &task_;
  const bool redo_;
  bool alone_;
  ExactKernel kernel_;
  int64_t wave_;
  Walk walk_;
  Sharing sharing_;
  Groups groups_;
};

}  // namespace vsum
