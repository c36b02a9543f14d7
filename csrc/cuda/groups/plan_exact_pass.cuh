// Plans the exact pass: which kernel, and how its threads share the outputs. It runs on the host.
#pragma once

#include <cstdlib>

#include "cuda/groups/sharing.cuh"
#include "cuda/groups/small.cuh"

namespace vsum {

class ExactPass {
 public:
  ExactPass(const Context &context, const Task &task)
      : context_(context), task_(task), redo_(!vsum_is_total(task.result.dtype)) {
    const vsum_layout &layout = task.layout;
    vsum_dims reduced = layout.reduced;
    describe(context, task, &groups_);
    groups_.reduced = make_folded_walk(&reduced, best_fold(reduced, kExactSteps), &groups_.axes);
    const auto slots = static_cast<int64_t>(groups_.reduced.slots);
    const Sharing one_thread_each = {{0, 0, 0}, divide_up(layout.kept.count, kThreads), 1, slots};
    const bool may_be_alone = redo_ && std::abs(task.layout.times) == 1;

    // A task is small if the card takes it all at once, and each thread has little to read.
    static_assert(kLeastTurnsToSplit > 2, "a small task has no splits");
    if (redo_ && !context.forced_blocks) {
      small_ = true;
      alone_ = may_be_alone && slots <= 1;
      sharing_ = alone_ ? one_thread_each
                        : choose_sharing(context, layout, slots,
                                         {1, kSmallStripBits, 1, least_team_bits(), wave(), 0});
      // A thread's second slot takes about as long as a second launch. It pays only in fp64, whose
      // other kernels are slower to finish.
      const bool doubles = layout.operands == 1 && layout.dtypes[VSUM_X] == VSUM_F64;
      small_ = sharing_.turns <= (doubles ? 2 : 1) && sharing_.groups <= wave();
      if (small_) return;
    }
    // A lone thread reads its terms again for each span of limbs. Terms of one sign cannot cancel,
    // and narrow values reach few limbs, so both kinds take only one span or two.
    const bool quick = !vsum_traits_of(layout.term).has_signs || task.total == VSUM_TOTAL_F32;
    alone_ = may_be_alone && layout.reduced.count <= kMostTermsAlone * (quick ? 2 : 1);
    // Along rows, a team is wide enough to read whole sectors.
    const int reading_bits = lies_across(layout) ? 0 : std::min(bits_for(slots), 2);
    sharing_ = alone_ ? one_thread_each
                      : choose_sharing(context, layout, slots,
                                       {1, kLaneBits, kExactSlotsPerThread,
                                        std::max(least_team_bits(), reading_bits), wave(), 0});
    if (static_cast<int64_t>(scratch_size()) > kScratchPerKernel) sharing_.splits = 1;
  }

  // If not, the exact pass is the only launch: the task is small, or the outputs are totals.
  bool needs_first_pass() const {
    return redo_ && !small_;
  }

  // For the totals in which splits meet. It is a multiple of 16.
  size_t scratch_size() const {
    const int64_t outputs = task_.layout.kept.count;
    return sharing_.splits == 1 || outputs == 1 ? 0 : divide_up(outputs * groups_.words, 2) * 16;
  }

  void add_to(Plan *plan) {
    share(sharing_, false, scratch_size(), &groups_);
    const bool all = small_ || sharing_.splits > 1;
    const dim3 blocks(
        static_cast<unsigned>(all ? sharing_.groups : std::min(sharing_.groups, wave())),
        groups_.splits);
    const bool early = needs_first_pass() &&
                       context_.facts_of(reinterpret_cast<const void *>(kernel())).can_start_early;
    plan->add({small_ ? "small" : "exact", "scalars", alone_ ? "spans" : "cells", blocks,
               sharing_.teams.size(), early},
              kernel(), groups_, exact());
  }

 private:
  using Kernel = void (*)(Groups, Exact);

  template <int kOperands>
  Kernel kernel_for() const {
    return small_   ? small_kernel<kOperands>
           : alone_ ? exact_kernel<kOperands, true>
                    : exact_kernel<kOperands, false>;
  }

  Kernel kernel() const {
    return task_.layout.operands == 1 ? kernel_for<1>() : kernel_for<2>();
  }

  int64_t wave() const {
    return context_.wave(kernel(), small_   ? kSmallBlocksPerSm
                                   : alone_ ? kAloneBlocksPerSm
                                            : kExactBlocksPerSm);
  }

  // A block's cells form a row for each word of a total. A row has room for 2^this of them: with 14
  // words that is 512, or two copies for each of 256 outputs, and with 137 words it is 64.
  int row_bits() const {
    return bits_for(kExactCells / groups_.words + 1) - 1;
  }

  // Smaller teams would make more places than a row has pairs of cells for.
  int least_team_bits() const {
    return std::max(kThreadBits + 1 - row_bits(), 0);
  }

  Exact exact() const {
    const vsum_layout &layout = task_.layout;
    const int bits = sharing_.teams.bits;
    const vsum_dtype dtype =
        layout.dtypes[VSUM_X] == layout.dtypes[VSUM_Y] ? layout.dtypes[VSUM_X] : 0;
    return {task_.result,
            vsum_test_for(task_.result, task_.layout.times),
            task_.layout.times,
            dtype,
            vsum_format_of(task_.total).first,
            std::clamp(std::min(bits, row_bits() - (kThreadBits - bits)), 1, kLaneBits),
            redo_,
            alone_,
            context_.redone};
  }

  const Context &context_;
  const Task &task_;
  const bool redo_;
  bool small_ = false, alone_ = false;
  Sharing sharing_;
  Groups groups_;
};

}  // namespace vsum
