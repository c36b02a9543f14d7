// Chooses a scatter sum's method, lays out its scratch memory, and lists its launches.
//
//   method   serves                     launches
//   scan     little data                scan
//   chains   few rows, large x in place clear, link, add
//   rows     anything                   clear, count, claim, place, gather, redo
//   cells    scalars, to few keys       clear, add, finish
//   bounds   scalars, to many keys      clear, add, finish; then those of rows, for keys in doubt
//
// A narrow row counts as scalars, with a key for each element. Chains and the methods for scalars
// are taken only if their scratch is no larger than the inputs and the result. For few rows and
// keys, one launch clears, counts, claims and places.
#include "cuda/scatter/plan.cuh"

#include <cstdio>

#include "cuda/scatter/chains.cuh"
#include "cuda/scatter/plan_scan.cuh"
#include "cuda/scatter/scalars.cuh"

namespace vsum::scatter {
namespace {

// These were measured on an H100, and none can change a result.
constexpr int kMostNarrowRow = 4;  // elements
constexpr int kMostSlices = 6;     // of keys in cells; each slice reads all the terms
constexpr int kLeastPieceBits = 4, kUsualPieceBits = 6;  // a piece has 2^this rows
constexpr int kFewRowsPerKey = 4;
constexpr int kManyTargetsPerRow = 8;
constexpr int kMostBlocksInWave = 8;     // for each SM
constexpr int kMostTilesInOneBlock = 6;  // that are counted, claimed and placed

enum class Method { kRows, kCells, kBounds, kScan, kChains };

int64_t slots_of(const Walk &walk) {
  return static_cast<int64_t>(walk.slots);
}

class Plan {
 public:
  Plan(const Context &context, const vsum_scatter_job &job, void *scratch)
      : context_(context), job_(job), memory_(reinterpret_cast<uintptr_t>(scratch)) {
    if (!job.targets || (!job.sources && job.in_place)) return;
    if (plan_scan()) return;
    const int64_t size = vsum_format_of(job.dtype).size,
                  index_size = vsum_format_of(job.index_dtype).size;
    const int64_t outputs = job.batch.count * job.targets * job.row.count;
    const size_t allowed =
        job.batch.count * job.sources * (job.row.count * size + index_size) + 2 * outputs * size;
    gather_.outputs.redone = context.redone;
    if (is_sparse()) {
      plan_chains();
      if (scratch_ <= allowed) return;
    }
    if (job.sources && job.row.count <= kMostNarrowRow && outputs < kNoKey<uint32_t>) {
      make_maps(job, true, &sources_, &gather_.outputs);
      scalars_.outputs = gather_.outputs;
      if (plan_cells() && scratch_ <= allowed) return;
      plan_bounds();
      if (scratch_ <= allowed) return;
    }
    make_maps(job, false, &sources_, &gather_.outputs);
    start(Method::kRows);
    plan_grouping(nullptr, nullptr);
    plan_gather();
  }

  size_t scratch() const {
    return scratch_;
  }

  vsum_status run() const {
    vsum_status status = VSUM_OK;
    for (int i = 0; i < count_ && !status; ++i) status = calls_[i].start(*this, calls_[i].launch);
    return status;
  }

  void print(char *text, size_t size) const {
    const char *const methods[] = {"rows", "cells", "bounds", "scan", "chains"};
    size_t used = std::snprintf(text, size, "engine=scatter method=%s scratch=%zu launches=%d\n",
                                methods[static_cast<int>(method_)], scratch_, count_);
    for (int i = 0; i < count_ && used < size; ++i) {
      const Launch &launch = calls_[i].launch;
      used += std::snprintf(text + used, size - used, "kernel=%s reads=%s blocks=%ux%u\n",
                            launch.kernel, launch.reads, launch.blocks.x, launch.blocks.y);
    }
  }

 private:
  struct Call {
    Launch launch;
    vsum_status (*start)(const Plan &, const Launch &);
  };

  int64_t key_count() const {
    return slots_of(gather_.outputs.keys);
  }

  bool is_sparse() const {
    return job_.in_place && job_.targets >= kManyTargetsPerRow * job_.sources &&
           job_.batch.count * job_.sources <= kMostChainedRows;
  }

  // Tests force a shape to reach the other methods with little data.
  bool plan_scan() {
    if (context_.forced_blocks || context_.forced_loads) return false;
    with_type(job_.dtype, [&](auto type) {
      constexpr auto kKernel = scan_kernel<decltype(type)>;
      const int64_t blocks = choose_scan(job_, one_wave(kKernel, INT32_MAX),
                                         is_sparse() ? kTimeOfChains : kTimeOfOtherMethods, &scan_);
      if (!blocks) return;
      start(Method::kScan);
      map_scan(job_, &scan_);
      add<kKernel, &Plan::scan_>("scan", blocks, job_.batch.count);
    });
    return count_;
  }

  void plan_chains() {
    Outputs &outputs = chains_.outputs;
    outputs.redone = context_.redone;
    make_maps(job_, false, &sources_, &outputs);
    const int64_t rows = slots_of(sources_.walk), columns = slots_of(outputs.columns);
    start(Method::kChains);
    chains_.source = sources_.data;
    chains_.entry_bits = bits_for(2 * rows);
    chains_.entries = take<Entry>(uint64_t{1} << chains_.entry_bits);
    chains_.joints_taken = take<unsigned>(1);
    chains_.joint_words = columns * JointBounds::words_for(outputs);
    chains_.joints = take<uint64_t>(rows / (kMostInChain + 1) * chains_.joint_words);
    plan_clear<&Plan::clear_counts_>({reinterpret_cast<uint64_t *>(chains_.entries), used_ / 8, 0});
    chains_.links = take<Link>(rows);
    chains_.threads = walk_of_threads(rows, &outputs);
    add<link_kernel, &Plan::chains_, &Plan::sources_>("link", divide_up(rows, kThreads));
    with_type(job_.dtype, [&](auto type) {
      const int64_t blocks = divide_up(rows * columns, kThreads);
      outputs.unit == 1
          ? add<add_chains_kernel<decltype(type), false>, &Plan::chains_>("add", blocks)
          : add<add_chains_kernel<decltype(type), true>, &Plan::chains_>("add", blocks);
    });
  }

  // Neighbouring threads take neighbouring columns, unless those are far apart and keys are not.
  static Walk walk_of_threads(int64_t units, Outputs *outputs) {
    const int64_t *across = outputs->columns.strides.of, columns = slots_of(outputs->columns);
    const bool keys_first =
        std::abs(across[Outputs::kSource]) > 1 &&
        std::abs(across[Outputs::kOut]) > std::abs(outputs->keys.strides.of[Outputs::kOut]);
    vsum_dims threads = {units * columns, 2, {{columns, {0, 1}}, {units, {1, 0}}}};
    if (keys_first) std::swap(threads.dims[0], threads.dims[1]);
    return make_walk(threads, &outputs->axes);
  }

  bool plan_cells() {
    const int64_t keys = key_count();
    const int words = marked_words(gather_.outputs.total), places = kCells / words;
    const int64_t slices = divide_up(keys, places);
    if (slices > kMostSlices) return false;
    start(Method::kCells);
    scalars_.slice = static_cast<int>(divide_up(keys, slices));
    scalars_.copy_bits = std::min(bits_for(places / scalars_.slice + 1) - 1, kLaneBits);
    scalars_.words = take<uint64_t>(keys * words);
    plan_clear<&Plan::clear_scalars_>({scalars_.words, static_cast<uint64_t>(keys * words), 0});
    with_type(job_.dtype, [&](auto type) {
      plan_adding<add_to_cells_kernel<decltype(type)>>(slices);
      plan_finishing<finish_cells_kernel<decltype(type)>>();
    });
    return true;
  }

  void plan_bounds() {
    const int64_t keys = key_count();
    const uint64_t words = keys * (AtomicBounds::levels_for(job_.dtype) + 1);
    start(Method::kBounds);
    scalars_.doubts = take<unsigned>(divide_up(keys, kWarp));
    const size_t kept = used_;
    // any_doubts outlives the bounds, so it comes first. One launch clears both.
    scalars_.any_doubts = take<Count>(1 + words);
    scalars_.words = reinterpret_cast<uint64_t *>(memory_ + kept + sizeof(Count));
    plan_clear<&Plan::clear_scalars_>({reinterpret_cast<uint64_t *>(scalars_.any_doubts), 1 + words,
                                       static_cast<uint64_t>(keys)});
    with_type(job_.dtype, [&](auto type) { plan_adding<add_to_bounds_kernel<decltype(type)>>(1); });
    plan_finishing<finish_bounds_kernel>();
    used_ = kept + 16;  // the redo takes over the bounds' memory
    gather_.outputs.copies = false;
    plan_grouping(scalars_.any_doubts, scalars_.doubts);
    plan_gather();
  }

  int64_t most_long_groups() const {
    return std::min(key_count(), slots_of(sources_.walk) / (kMostShortRows + 1));
  }

  void plan_grouping(const Count *any_wanted, const unsigned *wanted) {
    const Outputs &outputs = gather_.outputs;
    const int64_t keys = key_count(), rows = slots_of(sources_.walk),
                  columns = slots_of(outputs.columns), key_tiles = divide_up(keys, kKeysInTile);
    grouping_.any_wanted = any_wanted;
    grouping_.wanted = wanted;
    grouping_.keys = keys;
    // Longer pieces have less to join, but a small job needs more of them to keep the card busy.
    grouping_.least_piece_bits =
        std::clamp(bits_for(rows * columns / busy_threads()), kLeastPieceBits, kUsualPieceBits);
    const size_t before = used_;
    grouping_.counters = take<Counters>(1);
    grouping_.ends = take_numbers(keys, rows);
    clear_counts_ = {reinterpret_cast<uint64_t *>(grouping_.counters), (used_ - before) / 8, 0};
    grouping_.list = take_numbers(rows, sources_.last_offset);
    grouping_.tile_starts = take<uint64_t>(key_tiles);
    grouping_.long_groups = take<LongGroup>(most_long_groups());
    grouping_.joint_words = columns * Joint::words_for(outputs);
    grouping_.joints = take<uint64_t>(most_long_groups() * grouping_.joint_words);
    const auto tiles = static_cast<int64_t>(sources_.tiles(kGroupingAtOnce));
    if (2 * tiles + key_tiles <= kMostTilesInOneBlock && !context_.forced_blocks)
      return add<group_kernel, &Plan::clear_counts_, &Plan::grouping_, &Plan::sources_>("group", 1);
    plan_clear<&Plan::clear_counts_>(clear_counts_);
    add<count_kernel<false>, &Plan::grouping_, &Plan::sources_>(
        "count", one_wave(count_kernel<false>, tiles));
    add<claim_kernel, &Plan::grouping_>("claim", one_wave(claim_kernel, key_tiles));
    add<count_kernel<true>, &Plan::grouping_, &Plan::sources_>("place",
                                                               one_wave(count_kernel<true>, tiles));
  }

  void plan_gather() {
    Outputs &outputs = gather_.outputs;
    const int64_t keys = key_count(), rows = slots_of(sources_.walk),
                  columns = slots_of(outputs.columns), long_groups = most_long_groups();
    const int64_t pieces = long_groups ? (rows >> grouping_.least_piece_bits) + long_groups : 0;
    gather_.source = sources_.data;
    gather_.grouping = grouping_;
    gather_.totals =
        take<Count>(long_groups * columns * outputs.per_vector * vsum_words_in(outputs.total));
    gather_.threads = walk_of_threads(keys + pieces, &outputs);
    with_type(job_.dtype, [&](auto type) { plan_gather_of<decltype(type)>(); });
    if (pieces)
      add<redo_kernel, &Plan::gather_>(
          "redo", one_wave(redo_kernel, divide_up(pieces * columns, kThreads)));
  }

  template <class Type>
  void plan_gather_of() {
    constexpr auto kAligned = gather_kernel<Type, true>;
    constexpr auto kUnaligned = gather_kernel<Type, false>;
    // Groups differ in length, so it is best that the card deals out a block for each 256 threads.
    // One wave of blocks that loop is quicker if each has little to do, or usually nothing.
    const int64_t blocks = divide_up(slots_of(gather_.threads), kThreads);
    if (gather_.outputs.unit == 1)
      return add<kUnaligned, &Plan::gather_>(
          "gather", grouping_.wanted ? one_wave(kUnaligned, blocks) : blocks);
    const bool brief = sources_.walk.slots <= kFewRowsPerKey * grouping_.keys;
    add<kAligned, &Plan::gather_>("gather", brief ? one_wave(kAligned, blocks) : blocks);
    calls_[count_ - 1].launch.reads = "vectors";
  }

  template <auto kMember>
  void plan_clear(Clear clear) {
    this->*kMember = clear;
    add<clear_kernel, kMember>(
        "clear", one_wave(clear_kernel, divide_up(static_cast<int64_t>(clear.count), kKeysInTile)));
  }

  template <auto kKernel>
  void plan_adding(int64_t slices) {
    const int64_t blocks = std::min(static_cast<int64_t>(sources_.tiles(kScalarsAtOnce)),
                                    divide_up(one_wave(kKernel, INT32_MAX), slices));
    add<kKernel, &Plan::scalars_, &Plan::sources_>("add", blocks, slices);
  }

  template <auto kKernel>
  void plan_finishing() {
    add<kKernel, &Plan::scalars_>("finish", divide_up(key_count(), kThreads));
  }

  // Adds a launch whose arguments are these members. Every kernel but the scan loops until its work
  // is done, so any number of blocks will do.
  template <auto kKernel, auto... kArguments>
  void add(const char *name, int64_t blocks, int64_t slices = 1) {
    const int64_t most = context_.forced_blocks ? context_.forced_blocks : INT32_MAX;
    Launch launch = {name, "elements", "",
                     dim3(static_cast<unsigned>(std::clamp<int64_t>(blocks, 1, most)),
                          static_cast<unsigned>(slices))};
    launch.early =
        count_ && context_.facts_of(reinterpret_cast<const void *>(kKernel)).can_start_early;
    calls_[count_++] = {launch, [](const Plan &plan, const Launch &how) {
                          return launch_kernel(plan.context_, how, kKernel, plan.*kArguments...);
                        }};
  }

  int64_t busy_threads() const {
    return int64_t{context_.card.sms} * kBusyThreadsPerSm;
  }

  template <class Kernel>
  int64_t one_wave(Kernel *kernel, int64_t blocks) const {
    return std::min(blocks, context_.wave(kernel, kMostBlocksInWave));
  }

  void start(Method method) {
    method_ = method;
    count_ = 0;
    used_ = scratch_ = 0;
  }

  template <class Item>
  Item *take(uint64_t count) {
    const uintptr_t address = memory_ + used_;
    used_ += (count * sizeof(Item) + 15) / 16 * 16;
    scratch_ = std::max(scratch_, used_);
    return reinterpret_cast<Item *>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  // For numbers up to `most`. Tests force wide ones, as they force four loads elsewhere.
  Numbers take_numbers(uint64_t count, uint64_t most) {
    const bool wide = most > UINT32_MAX || context_.forced_loads == 4;
    return {take<uint32_t>(count << wide), wide};
  }

  const Context &context_;
  const vsum_scatter_job &job_;
  const uintptr_t memory_;
  size_t used_ = 0, scratch_ = 0;
  Method method_ = Method::kRows;
  int count_ = 0;
  Call calls_[9];
  // The kernels' arguments.
  Scan scan_;
  Sources sources_;
  Grouping grouping_;
  Gather gather_;
  Scalars scalars_;
  Chains chains_;
  Clear clear_scalars_, clear_counts_;
};

}  // namespace

size_t scratch_size(const Context &context, const vsum_scatter_job &job) {
  return Plan(context, job, nullptr).scratch();
}

vsum_status run(const Context &context, const vsum_scatter_job &job, void *scratch, size_t size) {
  const Plan plan(context, job, scratch);
  return plan.scratch() > size ? VSUM_ERROR_SCRATCH : plan.run();
}

vsum_status run(const Context &context, const vsum_scatter_job &job) {
  const Plan sized(context, job, nullptr);
  if (!sized.scratch()) return sized.run();
  void *scratch = context.memory.scratch(context.memory.owner, sized.scratch());
  return run(context, job, scratch, scratch ? sized.scratch() : 0);
}

void print_plan(const Context &context, const vsum_scatter_job &job, char *text, size_t size) {
  Plan(context, job, nullptr).print(text, size);
}

}  // namespace vsum::scatter
