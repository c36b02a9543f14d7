// Plans the first pass: which kernel, in which sharing. It runs on the host.
#pragma once

#include "cuda/groups/kernels.cuh"
#include "cuda/groups/packed.cuh"
#include "cuda/groups/sharing.cuh"

namespace vsum {

class FirstPass {
 public:
  FirstPass(const Context &context, const Task &task)
      : context_(context),
        layout_(task.layout),
        size_(vsum_format_of(layout_.dtypes[VSUM_X]).size),
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the job has been checked
        per_vector_(static_cast<int>(sizeof(uint4)) / size_),
        certify_{vsum_test_for(task.result, task.layout.times), {}, 1} {
    const vsum_dtype dtype = layout_.dtypes[VSUM_X];
    // An interval is too coarse for an fp64 result.
    const bool typed = has_own_kernels(dtype) && dtype == layout_.dtypes[VSUM_Y] &&
                       (dtype == VSUM_F64 || task.result.dtype != VSUM_F64);
    const Mode mode = mode_ = typed && layout_.reduced.count ? typed_mode() : scalar_mode();
    kernel_ = !typed ? untyped_kernel(task.result.dtype == VSUM_I64, layout_.operands, mode)
              : layout_.operands == 1 ? typed_kernel(dtype, mode)
                                      : typed_dot_kernel(dtype, mode);
    describe(context, task, &groups_);
    if (is_short(mode) || mode == Mode::kPackedRows) {
      groups_.reduced = make_walk(layout_.reduced, &groups_.axes);
      const int bits = is_short(mode) ? 0 : plan_packing();
      sharing_ = {{0, bits, bits},
                  divide_up(layout_.kept.count,
                            (kThreads >> bits) * kernel_.outputs * certify_.packed_rows),
                  1,
                  1};
      return;
    }
    vsum_dims reduced = layout_.reduced;
    const Fold fold =
        mode == Mode::kRows ? fold_vectors(&reduced) : best_fold(reduced, kernel_.steps);
    groups_.reduced = make_folded_walk(&reduced, fold, &groups_.axes);
    const int end_bits = bits_for(divide_up(certify_.ends.count, kEndsPerThread));
    if (lies_across(layout_)) {
      choose_strip({kernel_.outputs, 0, kColumnSlotsPerThread, end_bits, wave(), 0});
    } else {
      const bool long_slots = mode == Mode::kRows && layout_.reduced.ndim == 1;
      choose({kernel_.outputs, 0, 1, end_bits, wave(), long_slots ? 1 : kTurnsPerSplit});
    }
  }

  // The plan's scratch so far is the exact pass's.
  void add_to(Plan *plan) {
    const bool splits_first =
        sharing_.splits > 1 && layout_.reduced.ndim == 1 && !lies_across(layout_);
    share(sharing_, splits_first, plan->scratch, &groups_);
    if (sharing_.splits > 1)
      plan->scratch += sharing_.groups * sharing_.splits * group_size() * kernel_.sum_size;
    const auto groups = static_cast<unsigned>(sharing_.groups);
    const dim3 blocks = splits_first ? dim3(groups_.splits, groups) : dim3(groups, groups_.splits);
    plan->add({"first_pass", kModeNames[static_cast<int>(mode_)], kernel_.adds_in, blocks,
               sharing_.teams.size()},
              kernel_.function, groups_, certify_);
  }

 private:
  int64_t wave() const {
    return context_.wave(kernel_.function, kernel_.blocks_per_sm);
  }

  int64_t group_size() const {
    return int64_t{sharing_.teams.places()} * kernel_.outputs;
  }

  uintptr_t address(int array) const {
    return reinterpret_cast<uintptr_t>(layout_.data[array]);
  }

  bool is_contiguous(const vsum_dim &dim) const {
    return dim.strides[VSUM_X] == 1 && dim.strides[layout_.operands - 1] == 1;
  }

  bool has_at_most(int terms) const {
    return layout_.reduced.ndim == 1 && layout_.reduced.count <= terms;
  }

  // Whether combine(x's stride, y's) is a multiple of `count` in these dimensions, from `first` on.
  template <class Combine>
  bool strides_divide(const vsum_dims &dims, int first, int count, Combine combine) const {
    int64_t bits = 0;
    for (int d = first; d < dims.ndim && dims.count > 1; ++d) {
      bits |= combine(dims.dims[d].strides[VSUM_X], dims.dims[d].strides[layout_.operands - 1]);
    }
    return bits % count == 0;
  }

  // Whether the first of these dimensions is all aligned loads of `count` elements.
  bool has_loads_along(const vsum_dims &along, const vsum_dims &other, int count) const {
    return (address(VSUM_X) | address(VSUM_Y)) % (count * size_) == 0 &&
           is_contiguous(along.dims[0]) && along.dims[0].size % count == 0 &&
           strides_divide(along, 1, count, std::bit_or<>()) &&
           strides_divide(other, 0, count, std::bit_or<>());
  }

  Mode scalar_mode() const {
    return has_at_most(kMostShortTerms) ? Mode::kShortScalars : Mode::kScalars;
  }

  // Also sets the rows' ends.
  Mode typed_mode() {
    const vsum_dims &kept = layout_.kept, &reduced = layout_.reduced;
    const bool alone = layout_.operands == 1;
    if (has_loads_along(kept, reduced, std::min(per_vector_, kMostOutputs))) {
      // With more terms, a thread takes them all only if that leaves threads enough.
      const bool many = kept.count / kMostOutputs >= int64_t{context_.card.sms} * kBusyThreadsPerSm;
      return alone && has_at_most(many ? kMostShortColumnTerms : kMostShortTerms)
                 ? Mode::kShortColumns
                 : Mode::kColumns;
    }
    if (has_at_most(kMostShortTerms - 1)) return Mode::kShortScalars;
    const bool aligned = has_loads_along(reduced, kept, per_vector_);
    const bool rows = reduced.ndim == 1 && is_contiguous(reduced.dims[0]);
    if (rows && alone && kept.ndim == 1 && kept.dims[0].strides[VSUM_X] == reduced.count &&
        address(VSUM_X) % sizeof(uint4) == 0 &&
        reduced.count * size_ <= (aligned ? kMostPackedAlignedBytes : kMostPackedRaggedBytes)) {
      return Mode::kPackedRows;
    }
    if (aligned) return Mode::kRows;
    if (!rows || reduced.count < int64_t{kLeastRaggedVectors} * per_vector_ ||
        (address(VSUM_X) - address(VSUM_Y)) % sizeof(uint4) ||
        !strides_divide(kept, 0, per_vector_, std::minus<>())) {
      return scalar_mode();
    }
    const int64_t body = (reduced.count - (per_vector_ - 1)) / per_vector_ * per_vector_;
    certify_.ends = {static_cast<int>(reduced.count - body), body};
    return Mode::kRows;
  }

  // Sets the rows for each team: as many as fit, unless that leaves too few blocks. Returns the
  // teams' bits. A block has a multiple of 8 rows, so each starts on a 16-byte boundary.
  int plan_packing() {
    static_assert(kMostPackedAlignedBytes <= kMostPackedRaggedBytes &&
                      kMostPackedRaggedBytes <= kPackedBytesPerThread * kWarp,
                  "a team is at most a warp");
    const int64_t row_bytes = layout_.reduced.count * size_;
    const int64_t threads = int64_t{context_.card.sms} * kBusyThreadsPerSm;
    const int spread = std::min(
        {bits_for(threads / layout_.kept.count), bits_for(layout_.reduced.count / 4), kLaneBits});
    const int bits = std::max(bits_for(divide_up(row_bytes, kPackedBytesPerThread)), spread);
    certify_.packed_rows = static_cast<int>(std::clamp<int64_t>(
        (layout_.kept.count << bits) / threads, 1, (kPackedBytesPerThread << bits) / row_bytes));
    return bits;
  }

  // Makes the first dimension count vectors. A row that a team can read at once is folded to that
  // team's width. Teams are powers of two, so a member has from half of its most loads to all of
  // them.
  Fold fold_vectors(vsum_dims *reduced) const {
    vsum_dim &row = reduced->dims[0];
    const int64_t vectors = (row.size - certify_.ends.count) / per_vector_;
    reduced->count = reduced->count / row.size * vectors;
    row = {vectors, {per_vector_, per_vector_, 0}};
    if (reduced->ndim > 1) return best_fold(*reduced, (kernel_.steps + 1) / 2);
    const int64_t width = int64_t{1} << bits_for(divide_up(vectors, kernel_.steps));
    if (width > kThreads) return best_fold(*reduced, kernel_.steps);
    return {0, static_cast<int>(divide_up(vectors, width)), width, 1, 0};
  }

  void choose(Wants wants) {
    sharing_ =
        choose_sharing(context_, layout_, static_cast<int64_t>(groups_.reduced.slots), wants);
    // One block joins a group's splits, so they are kept few, unless the card would be left idle.
    const int64_t to_join = std::max<int64_t>(
        kMostPartialsToJoin / group_size(),
        divide_up(context_.wave(kernel_.function, kMostBlocksPerSm - 1), sharing_.groups));
    const int64_t to_store =
        kScratchPerKernel / (sharing_.groups * group_size() * kernel_.sum_size);
    sharing_.splits = std::max<int64_t>(std::min({sharing_.splits, to_join, to_store}), 1);
  }

  // Blocks that read columns run long, so a last wave of only a few would leave memory idle. A
  // wider or a narrower strip changes their number.
  void choose_strip(Wants wants) {
    const int64_t row_bytes = layout_.kept.dims[0].size * size_;
    // A strip that does not start on a line shares one with its neighbour, which may have to be
    // read twice.
    const bool ragged = (address(VSUM_X) | layout_.reduced.dims[0].strides[VSUM_X] * size_) % 64;
    const int strip_bytes = row_bytes <= kFewColumnBytes ? kStripBytes / 2
                            : ragged                     ? 4 * kStripBytes
                                                         : kStripBytes;
    const int usual = std::min(bits_for(strip_bytes / (kernel_.outputs * size_)), kLaneBits + 1);
    for (const int change : {0, 1, -1, 0}) {
      wants.strip_bits = usual + change;
      choose(wants);
      const int64_t blocks = wants.wave,
                    last_wave = (sharing_.groups * sharing_.splits - 1) % blocks + 1;
      if (sharing_.turns <= kLeastTurnsToSplit * sharing_.splits ||
          100 * last_wave >= kLeastLastWavePercent * blocks)
        break;
    }
    shorten_join(wants);
  }

  // In a task of middling size, the last block may wait longer for the splits' sums than each block
  // did for its terms. A narrower strip has fewer splits and more threads to join them.
  void shorten_join(Wants wants) {
    const auto is_long = [&] {
      const int64_t at_once =
          int64_t{sharing_.teams.size()} * splits_joined_at_once(kernel_.outputs);
      return divide_up(sharing_.splits, at_once) > divide_up(sharing_.turns, sharing_.splits);
    };
    if (context_.forced_blocks || sharing_.splits == 1) return;
    while (is_long() && (kernel_.outputs * size_ << sharing_.teams.first_bit) > kStripBytes / 2) {
      wants.strip_bits = sharing_.teams.first_bit - 1;
      choose(wants);
    }
    while (sharing_.splits > 1 && is_long()) sharing_.splits -= divide_up(sharing_.splits, 8);
  }

  const Context &context_;
  const vsum_layout &layout_;
  const int size_, per_vector_;  // of x's elements
  Certify certify_;
  Mode mode_;
  FirstKernel kernel_;
  Sharing sharing_;
  Groups groups_;
};

}  // namespace vsum
