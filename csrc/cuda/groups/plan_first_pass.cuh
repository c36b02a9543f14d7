// Plans the first pass: which kernel, and how its threads share the outputs. It runs on the host.
#pragma once

#include "cuda/groups/kernels.cuh"
#include "cuda/groups/packed.cuh"
#include "cuda/groups/plan_exact_pass.cuh"
#include "cuda/groups/plan_mode.cuh"

namespace vsum {

class FirstPass {
 public:
  FirstPass(const Context &context, const Task &task)
      : context_(context),
        task_(task),
        layout_(task.layout),
        size_(vsum_format_of(layout_.dtypes[VSUM_X]).size),
        busy_threads_(int64_t{context.card.sms} * kBusyThreadsPerSm),
        certify_{{}, 0, 1, false, {}} {
    certify_.exact.test = vsum_test_for(task.result, layout_.times);
    describe(context, task, &groups_);
    if (task.is_counted()) {
      if (plan_tiles()) return;
      choose_counted_kernel();
      is_short(mode_) ? plan_short() : plan_teams();
      plan_own_redo();
      return;
    }
    choose_kernel();
    // The kernels for rows are one launch too, and faster than the small one if the rows are plain.
    const bool plain_rows = mode_ == Mode::kRows && layout_.reduced.ndim == 1 &&
                            layout_.reduced.count >= kLeastPlainRowTerms && !certify_.ends.count;
    if (!plain_rows && plan_small()) return;
    is_short(mode_) || mode_ == Mode::kPackedRows ? plan_short() : plan_teams();
    if (!plan_own_redo() && plain_rows) plan_small();
  }

  // Whether the exact pass must follow. An int64 sum wraps, and is never in doubt.
  bool leaves_doubts() const {
    return !certify_.redoes && task_.result.dtype != VSUM_I64;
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
    plan->add({small_ ? "small" : "first_pass", kModeNames[static_cast<int>(mode_)],
               kernel_.adds_in, blocks, sharing_.teams.size()},
              kernel_.function, groups_, certify_);
  }

 private:
  int64_t wave() const {
    return context_.wave(kernel_.function, kernel_.blocks_per_sm);
  }

  int64_t group_size() const {
    return int64_t{sharing_.teams.places()} * kernel_.outputs;
  }

  void choose_kernel() {
    const vsum_dtype x = layout_.dtypes[VSUM_X], y = layout_.dtypes[VSUM_Y];
    // An interval is too coarse for an fp64 result.
    const bool narrow = vsum_is_f32_or_half(task_.result.dtype);
    const bool typed = x == y && has_own_kernels(x) && (narrow || x == VSUM_F64);
    const bool mixed =
        !typed && layout_.operands == 2 && narrow && AnyFloats::takes(x) && AnyFloats::takes(y);
    if (typed || mixed) {
      per_vector_ =
          mixed ? AnyFloats::kPerVector : static_cast<int>(sizeof(uint4)) >> bits_for(size_);
      mode_ = ModeChoice(layout_, per_vector_, busy_threads_)
                  .choose(&certify_.ends, layout_.operands == 1);
      const vsum_dtype dtype = mixed ? 0 : x;
      if (context_.card.slow_fp64) kernel_ = fp32_kernel(dtype, layout_.operands, mode_);
      in_fp32_ = kernel_.function;
      if (!in_fp32_)
        kernel_ =
            layout_.operands == 1 ? typed_kernel(dtype, mode_) : typed_dot_kernel(dtype, mode_);
    }
    if (kernel_.function) return;
    mode_ = ModeChoice::for_scalars(layout_);
    kernel_ = untyped_kernel(task_.result.dtype == VSUM_I64, layout_.operands, mode_);
  }

  // A whole variance of much dense fp32 is read as a whole norm is, which is faster than as a row.
  bool plan_tiles() {
    const int64_t terms = layout_.reduced.count;
    if (!has_moments() || vsum_selects(&layout_) || layout_.kept.count != 1 ||
        layout_.dtypes[VSUM_X] != VSUM_F32 || !vsum_is_f32_or_half(task_.result.dtype) ||
        !vsum_is_dense(&layout_) || (terms < kLeastBoundedTerms && !context_.forced_blocks)) {
      return false;
    }
    mode_ = Mode::kTiles;
    kernel_ = tiled_moments_kernel();
    certify_.tiled_terms = terms;
    const unsigned blocks =
        context_.grid(kernel_.function, VarianceTiles(layout_.data[VSUM_X], terms),
                      bounded_kib_per_sm(context_.card));
    sharing_ = {{0, kThreadBits, kLaneBits}, 1, blocks, 1};
    return true;
  }

  // These kernels are few, and have one short mode for every layout.
  void choose_counted_kernel() {
    const vsum_dtype x = layout_.dtypes[VSUM_X], result = task_.result.dtype;
    const Numbers numbers = result == VSUM_I64 ? Numbers::kIntegers
                            : x == VSUM_F64    ? Numbers::kDoubles
                            : AnyFloats::takes(x) && vsum_is_f32_or_half(result) ? Numbers::kFloats
                                                                                 : Numbers::kAny;
    if (numbers != Numbers::kIntegers && ModeChoice::has_at_most(layout_, kMostShortCountedTerms)) {
      mode_ = Mode::kShortScalars;
    } else if (numbers == Numbers::kFloats || numbers == Numbers::kDoubles) {
      per_vector_ = numbers == Numbers::kFloats ? AnyFloats::kPerVector : F64::kPerVector;
      mode_ = ModeChoice(layout_, per_vector_, busy_threads_).choose(&certify_.ends, false);
      if (is_short(mode_)) mode_ = Mode::kScalars;
    }
    if (layout_.masked && (mode_ == Mode::kRows || mode_ == Mode::kColumns)) {
      const vsum_dims &along = mode_ == Mode::kRows ? layout_.reduced : layout_.kept;
      groups_.mask_stride = static_cast<int>(along.dims[0].strides[VSUM_Y]);
    }
    kernel_ = has_moments() ? moments_kernel(numbers, mode_) : selected_kernel(numbers, mode_);
  }

  bool has_moments() const {
    return layout_.term == VSUM_TERM_MOMENTS;
  }

  // A task is small if the card takes it all at once, and each thread has little to read. A second
  // launch would be much of its time, so it takes the small kernel, which does both passes.
  bool plan_small() {
    const FirstKernel general = small_kernel_for(layout_.operands);
    static_assert(kLeastTurnsToSplit > 2, "a small task has no splits");
    // A thread's second slot takes about as long as a second launch. It pays only in fp64, whose
    // other kernels are slower to finish.
    const int most_turns = layout_.operands == 1 && layout_.dtypes[VSUM_X] == VSUM_F64 ? 2 : 1;
    const int64_t most_terms = busy_threads_ * kExactSteps * most_turns;
    if (context_.forced_blocks || task_.result.dtype == VSUM_I64 ||
        layout_.reduced.count > most_terms / layout_.kept.count || !has_room_for_a_walk()) {
      return false;
    }
    const int axes = groups_.axes.count;
    const Walk walk = exact_walk(task_, &groups_.axes);
    const int64_t blocks = context_.wave(general.function, general.blocks_per_sm);
    const bool alone = walk.slots <= 1 && std::abs(layout_.times) == 1;
    const Sharing sharing =
        alone ? one_thread_each(task_, walk)
              : choose_sharing(context_, layout_, static_cast<int64_t>(walk.slots),
                               {1, kSmallStripBits, 1, least_exact_team_bits(task_), blocks, 0});
    if (sharing.turns > most_turns || sharing.groups > blocks) {
      groups_.axes.count = axes;
      return false;
    }
    small_ = true;
    kernel_ = general;
    mode_ = Mode::kScalars;
    sharing_ = sharing;
    use_walk(walk);
    certify_.redoes = true;
    certify_.exact = exact_for(context_, task_, walk, sharing.teams, alone);
    return true;
  }

  // A block that has all of its outputs' terms can redo them itself.
  bool plan_own_redo() {
    certify_.redoes = kernel_.can_redo && sharing_.splits == 1 &&
                      sharing_.teams.bits >= least_exact_team_bits(task_) && has_room_for_a_walk();
    if (certify_.redoes)
      certify_.exact =
          exact_for(context_, task_, exact_walk(task_, &groups_.axes), sharing_.teams, false);
    return certify_.redoes;
  }

  // A walk has an axis for each dimension but the first, and one more if it is folded.
  bool has_room_for_a_walk() const {
    return groups_.axes.count + layout_.reduced.ndim <= VSUM_MAX_DIMS;
  }

  void plan_short() {
    const int bits = is_short(mode_) ? 0 : plan_packing();
    const int outputs = (kThreads >> bits) * kernel_.outputs * certify_.packed_rows;
    sharing_ = {{0, bits, bits}, divide_up(layout_.kept.count, outputs), 1, 1};
    use_line(layout_.reduced, kernel_.steps);
  }

  void plan_teams() {
    vsum_dims reduced = layout_.reduced;
    const bool across = lies_across(layout_);
    Wants wants = {
        kernel_.outputs, 0, 1, bits_for(divide_up(certify_.ends.count, kEndsPerThread)), wave(),
        kTurnsPerSplit};
    const int parts = mode_ == Mode::kRows ? plan_vectors(&reduced, &wants) : kernel_.steps;
    const bool line = is_line(reduced);
    if (!line) use_walk(make_folded_walk(&reduced, best_fold(reduced, parts), &groups_.axes));
    slots_ = line ? divide_up(reduced.count, parts) : static_cast<int64_t>(groups_.reduced.slots);
    if (across) {
      wants.slots_per_thread =
          in_fp32_ || has_moments() ? kFp32ColumnSlotsPerThread : kColumnSlotsPerThread;
      wants.turns_per_split = 0;
    }
    across ? choose_strip(wants) : choose(wants);
    if (line) use_line(reduced, parts);
  }

  // A line's indices, and those of a turn past its end, fit an int.
  static bool is_line(const vsum_dims &reduced) {
    return reduced.ndim == 1 && reduced.count <= 1 << 30;
  }

  void use_walk(const Walk &walk) {
    groups_.reduced = walk;
    groups_.line = {0, 0, 0, {}, walk.step, {}};
  }

  // The sharing must have been chosen.
  void use_line(const vsum_dims &reduced, int parts) {
    Line &line = groups_.line;
    line = {static_cast<int>(reduced.count),
            parts,
            static_cast<int>(sharing_.splits * parts),
            {},
            {},
            {}};
    for (int a = 0; a < layout_.operands; ++a) {
      line.stride.of[a] = reduced.dims[0].strides[a];
      line.step.of[a] = line.stride.of[a] * sharing_.teams.size();
      line.turn.of[a] = line.step.of[a] * line.steps_per_turn;
    }
  }

  // Sets the rows for each team: as many as fit, unless that leaves too few blocks. Returns the
  // teams' bits. A block has a multiple of 8 rows, so each starts on a 16-byte boundary.
  int plan_packing() {
    static_assert(kMostPackedAlignedBytes <= kMostPackedRaggedBytes &&
                      kMostPackedRaggedBytes <= kPackedBytesPerThread * kWarp,
                  "a team is at most a warp");
    const int64_t row_bytes = layout_.reduced.count * size_;
    const int64_t threads = busy_threads_;
    const int spread = std::min(
        {bits_for(threads / layout_.kept.count), bits_for(layout_.reduced.count / 4), kLaneBits});
    const int bits = std::max(bits_for(divide_up(row_bytes, kPackedBytesPerThread)), spread);
    certify_.packed_rows = static_cast<int>(std::clamp<int64_t>(
        (layout_.kept.count << bits) / threads, 1, (kPackedBytesPerThread << bits) / row_bytes));
    return bits;
  }

  // Makes the first dimension count vectors, and returns how many a thread loads at once.
  //
  // Short blocks read memory in order and end together, so a member takes one slot. Adding in
  // fp32, and counting, have too few instructions to spare for that. Teams are powers of two, so a
  // row of 600 vectors gets a team of 128, whose members make 5 loads or 4.
  int plan_vectors(vsum_dims *reduced, Wants *wants) const {
    vsum_dim &row = reduced->dims[0];
    const int64_t vectors = (row.size - certify_.ends.count) >> bits_for(per_vector_);
    reduced->count = reduced->count / row.size * vectors;
    row = {vectors, {per_vector_, per_vector_ * row.strides[VSUM_Y], 0}};
    // Where memory is slow beside the SMs, fewer bytes in flight are faster, and worth more
    // threads.
    const bool gentle =
        context_.card.kib_per_sm <= kMostGentleKibPerSm && !in_fp32_ && !task_.is_counted();
    const bool plenty =
        layout_.kept.count * reduced->count >= kLeastLoadsForLongSlots * busy_threads_;
    if (reduced->ndim > 1)
      return plenty && !(gentle && size_ <= 4) ? kernel_.steps
                                               : std::min(kernel_.steps, kFewRowLoads);
    if (plenty && in_fp32_) wants->slots_per_thread = kFp32RowSlotsPerThread;
    if (plenty && task_.is_counted())
      wants->slots_per_thread = kCountedRowSlotsPerThread * (size_ <= 2 ? 2 : 1);
    // Splits would need a second launch, so rows that fill the card anyway may run longer.
    const bool whole = 2 * layout_.kept.count >= 3 * wants->wave &&
                       vectors <= int64_t{kMostTurnsUnsplit} * kThreads * kernel_.steps;
    wants->turns_per_split = whole ? 0 : wants->slots_per_thread;
    const int line_bits = std::min(gentle && vectors > kShortRowVectors ? 3 : 2, bits_for(vectors));
    wants->least_team_bits = std::max(wants->least_team_bits, line_bits);
    const bool light = gentle && size_ <= 4 && layout_.operands == 1 && !certify_.ends.count &&
                       vectors <= kMostLightRowLoads * kThreads;
    return std::min(kernel_.steps, !plenty ? kFewRowLoads
                                   : light ? kMostLightRowLoads
                                           : kernel_.steps);
  }

  void choose(Wants wants) {
    sharing_ = choose_sharing(context_, layout_, slots_, wants);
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
    const bool ragged = (reinterpret_cast<uintptr_t>(layout_.data[VSUM_X]) |
                         layout_.reduced.dims[0].strides[VSUM_X] * size_) %
                        64;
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
          int64_t{sharing_.teams.size()} * splits_joined_at_once(kernel_.outputs, kernel_.sum_size);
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
  const Task &task_;
  const vsum_layout &layout_;
  const int size_;  // of x's elements
  const int64_t busy_threads_;
  int64_t slots_ = 0;  // of each output
  int per_vector_ = 1;
  bool in_fp32_ = false, small_ = false;
  Certify certify_;
  Mode mode_ = Mode::kScalars;
  FirstKernel kernel_ = {};
  Sharing sharing_;
  Groups groups_;
};

}  // namespace vsum
