// Picks a source for the wide kernel, and whether bounds go first.
#include "cuda/plan.cuh"

#include "cuda/wide/kernel.cuh"

namespace vsum {
namespace {

template <int kLoads>
using Loads = std::integral_constant<int, kLoads>;

struct Wide {
  const Context &context;
  Plan *plan;
  const char *reads;
  Sink sink;
  bool bounds_first;
  BlockBounds bounds = {};

  template <vsum_term kTerm, class Adder, class Source>
  void add_bounded(const Source &source, int kib_per_sm) {
    const auto kernel = bounded_kernel<Source, kTerm, Adder>;
    bounds.count = context.grid(kernel, source, kib_per_sm);
    plan->scratch = bounds.count * sizeof(IntervalSum);
    plan->add({"bounded", reads, Adder::kName, bounds.count}, kernel, source, source.tiles(),
              bounds, static_cast<Workspace *>(context.workspace));
  }

  // make(Loads<n>{}) returns the source, with n loads for each thread. The wide kernel takes
  // kLoads.
  template <vsum_term kTerm, class Type, int kLoads, class Make>
  void add(Make make) {
    constexpr bool kDoubles = std::is_same_v<Type, F64>;
    const bool busy =
        kLoads > 2 || (sizeof(typename Type::Element) == 2 && kTerm != VSUM_TERM_PRODUCT);
    if constexpr (!kDoubles) {
      using InFp32 = Fp32SumFor<Type, vsum_traits_of(kTerm).operands>;
      if (bounds_first && context.card.slow_fp64) {
        add_bounded<kTerm, InFp32>(make(Loads<kFp32BoundedLoads>{}), kFp32BoundedKibPerSm);
      } else if constexpr (kTerm != VSUM_TERM_VALUE) {
        if (bounds_first)
          add_bounded<kTerm, IntervalSum>(
              make(Loads<kBoundedLoads>{}),
              kLoads > 2 ? kBusyKibPerSm : bounded_kib_per_sm(context.card));
      }
    }
    const auto source = make(Loads<kLoads>{});
    const auto kernel = wide_kernel<std::remove_const_t<decltype(source)>, kTerm>;
    const int kib_per_sm = busy ? kBusyKibPerSm : context.card.kib_per_sm / 8 * 8;  // whole blocks
    const unsigned blocks =
        source.tiles() <= kMostTilesForOneBlock ? 1 : context.grid(kernel, source, kib_per_sm);
    const bool early =
        bounds.count && context.facts_of(reinterpret_cast<const void *>(kernel)).can_start_early;
    plan->add({"wide", reads, "windows", blocks, 0, early}, kernel, source, source.tiles(), sink,
              bounds, context.workspace, context.redone);
  }
};

// Bounds can decide only a narrow result. Their second launch costs no more than joining exact
// totals does, but on a small input the host's time for it would show.
bool gains_by_bounds(const Context &context, vsum_result result, uint64_t terms) {
  const uint64_t least = context.card.slow_fp64 ? kLeastBoundedTermsIfSlow : kLeastBoundedTerms;
  return vsum_is_f32_or_half(result.dtype) && (terms >= least || context.forced_blocks);
}

}  // namespace

void plan_wide(const Context &context, const Task &task, Plan *plan) {
  const vsum_layout &layout = task.layout;
  const void *x = layout.data[VSUM_X], *y = layout.data[VSUM_Y];
  const uint64_t count = layout.reduced.count;
  Wide wide = {context, plan, layout.operands == 2 ? "paired" : "dense", task.sink(),
               gains_by_bounds(context, task.result, count)};
  with_type(layout.dtypes[VSUM_X], [&](auto type) {
    using Type = decltype(type);
    const auto dense = [&](auto loads) { return Dense<Type, decltype(loads)::value>(x, count); };
    const auto paired = [&](auto loads) {
      return Paired<Type, decltype(loads)::value / 2>(x, y, count);
    };
    if (layout.term == VSUM_TERM_PRODUCT) return wide.add<VSUM_TERM_PRODUCT, Type, 2>(paired);
    if (layout.term == VSUM_TERM_SQUARE) return wide.add<VSUM_TERM_SQUARE, Type, 2>(dense);
    if (layout.term == VSUM_TERM_MAGNITUDE) return wide.add<VSUM_TERM_MAGNITUDE, Type, 2>(dense);
    // planner.cu sends no other term here, and no values of fp32.
    if constexpr (!std::is_same_v<Type, F32>) wide.add<VSUM_TERM_VALUE, Type, 2>(dense);
  });
}

void plan_wide(const Context &context, const Inputs &inputs, Sink sink, Plan *plan) {
  // The C ABI promises that a list needs no scratch.
  Wide wide = {context, plan, "list", sink,
               context.memory.on_demand && gains_by_bounds(context, sink.result, inputs.elements)};
  with_type(inputs.dtype, [&](auto type) {
    using Type = decltype(type);
    const auto list = [&](auto loads) { return List<Type, decltype(loads)::value>(inputs); };
    if (plan->term == VSUM_TERM_SQUARE) return wide.add<VSUM_TERM_SQUARE, Type, 4>(list);
    if (plan->term == VSUM_TERM_MAGNITUDE) return wide.add<VSUM_TERM_MAGNITUDE, Type, 4>(list);
    if constexpr (std::is_same_v<Type, F64>) wide.add<VSUM_TERM_VALUE, Type, 4>(list);
  });
}

}  // namespace vsum
