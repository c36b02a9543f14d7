// Plans the kernels that make exact totals. It runs on the host.
#pragma once

#include <cstdlib>

#include "cuda/groups/shape.cuh"
#include "cuda/groups/small.cuh"

namespace vsum {

// A thread's second slot takes about as long as a second launch. It pays only in fp64, whose other
// kernels are slower to finish.
inline int most_small_turns(const vsum_layout &layout) {
  return layout.operands == 1 && layout.dtypes[VSUM_X] == VSUM_F64 ? 2 : 1;
}

class ExactPass {
 public:
  ExactPass(const Launch &launch, const GroupJob &job)
      : launch_(launch), job_(job), redo_(!vsum_is_total(job.result.dtype)) {
    const vsum_layout &layout = job.layout;
    vsum_dims reduced = layout.reduced;
    describe(job, &groups_);
    groups_.reduced = make_folded_walk(&reduced, best_fold(reduced, kExactSteps), &groups_.axes);
    const auto slots = static_cast<int64_t>(groups_.reduced.slots);
    const Shape one_thread_each = {{0, 0, 0}, divide_up(layout.kept.count, kThreads), 1, slots};
    const bool may_be_alone = redo_ && std::abs(job.times) == 1;

    // A job is small if the card takes it all at once, and each thread has little to read.
    static_assert(kLeastTurnsToSplit > 2, "a small job has no splits");
    if (redo_ && !launch.forced_blocks) {
      alone_ = may_be_alone && slots <= 1;
      shape_ = alone_
                   ? one_thread_each
                   : choose_shape(launch, layout, slots,
                                  {1, kSmallStripBits, 1, least_team_bits(), kSmallBlocksPerSm, 0});
      small_ = shape_.turns <= most_small_turns(layout) &&
               shape_.groups <= launch.wave(kSmallBlocksPerSm);
      if (small_) return;
    }
    // Squares cannot cancel and narrow values span few limbs, so these are read only once or twice.
    const bool quick = layout.term == VSUM_TERM_SQUARE || job.total == VSUM_TOTAL_F32;
    alone_ = may_be_alone && layout.reduced.count <= kMostTermsAlone * (quick ? 2 : 1);
    // Along rows, a team is wide enough to read whole sectors.
    const int reading_bits = lies_across(layout) ? 0 : std::min(bits_for(slots), 2);
    shape_ = alone_
                 ? one_thread_each
                 : choose_shape(launch, layout, slots,
                                {1, kLaneBits, kExactSlotsPerThread,
                                 std::max(least_team_bits(), reading_bits), kExactBlocksPerSm, 0});
    if (static_cast<int64_t>(scratch_size()) > kScratchPerKernel) shape_.splits = 1;
  }

  // If not, this is the only launch: the job is small, or its outputs are totals.
  bool needs_first_pass() const {
    return redo_ && !small_;
  }

  // A multiple of 16.
  size_t scratch_size() const {
    const int64_t outputs = job_.layout.kept.count;
    return shape_.splits == 1 || outputs == 1 ? 0 : divide_up(outputs * groups_.words, 2) * 16;
  }

  vsum_status run(unsigned long long *joined) {
    complete(launch_, shape_, false, joined, &groups_);
    const int64_t resident = launch_.wave(alone_ ? kAloneBlocksPerSm : kExactBlocksPerSm);
    const bool all = small_ || shape_.splits > 1;
    const dim3 blocks(
        static_cast<unsigned>(all ? shape_.groups : std::min(shape_.groups, resident)),
        groups_.splits);
    return launch_kernel(job_.layout.operands == 1 ? kernel<1>() : kernel<2>(),
                         {blocks, kThreads, needs_first_pass() && can_start_early()},
                         launch_.stream, groups_, exact());
  }

 private:
  using Kernel = void (*)(Groups, Exact);

  template <int kOperands>
  Kernel kernel() const {
    return small_   ? small_kernel<kOperands>
           : alone_ ? exact_kernel<kOperands, true>
                    : exact_kernel<kOperands, false>;
  }

  // Whether the exact kernel was compiled to wait for the one before it, on this device, and the
  // driver can put such a launch in a graph.
  bool can_start_early() const {
    thread_local int known_device = -1;
    thread_local bool can = false;
    if (launch_.device != known_device) {
      cudaFuncAttributes attributes = {};
      int driver = 0;
      can = !cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(kernel<1>())) &&
            attributes.ptxVersion >= 90 && !cudaDriverGetVersion(&driver) && driver >= 12030;
      known_device = launch_.device;
    }
    return can;
  }

  // Each word has up to 2^this cells.
  int row_bits() const {
    return bits_for(kExactCells / groups_.words + 1) - 1;
  }

  // Teams this large leave two copies of the cells for each place.
  int least_team_bits() const {
    return std::max(kThreadBits + 1 - row_bits(), 0);
  }

  Exact exact() const {
    const vsum_layout &layout = job_.layout;
    const int bits = shape_.teams.bits;
    const vsum_dtype dtype =
        layout.dtypes[VSUM_X] == layout.dtypes[VSUM_Y] ? layout.dtypes[VSUM_X] : 0;
    static_assert(2 * kMostTermsAlone <= VSUM_BATCH_TERMS, "a window takes them all");
    return {job_.result,
            vsum_test_for(job_.result, job_.times),
            job_.times,
            dtype,
            vsum_format_of(job_.total).first,
            std::clamp(std::min(bits, row_bits() - (kThreadBits - bits)), 1, kLaneBits),
            redo_,
            alone_,
            job_.total == VSUM_TOTAL_F32 && vsum_is_f32_or_half(dtype)};
  }

  const Launch &launch_;
  const GroupJob &job_;
  const bool redo_;
  bool small_ = false, alone_ = false;
  Shape shape_;
  Groups groups_;
};

}  // namespace vsum
