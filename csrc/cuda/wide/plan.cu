// Picks a source for the wide kernel.
#include "cuda/plan.cuh"

#include "cuda/wide/kernel.cuh"

namespace vsum {
namespace {

template <bool kProducts, class Source>
void add(const Context &context, const char *reads, const Source &source, int kib_per_sm, Sink sink,
         Plan *plan) {
  const auto kernel = wide_kernel<Source, kProducts>;
  const unsigned blocks =
      source.tiles() <= kMostTilesForOneBlock ? 1 : context.grid(kernel, source, kib_per_sm);
  plan->add({"wide", reads, "windows", blocks}, kernel, source, source.tiles(), sink,
            context.workspace);
}

// Squares of any type, or else fp64 values. make(type) returns the source.
template <class Make>
void add_one_operand(const Context &context, const char *reads, vsum_dtype dtype, int kib_per_sm,
                     Sink sink, Plan *plan, Make make) {
  if (plan->term == VSUM_TERM_VALUE)
    return add<false>(context, reads, make(F64{}), kib_per_sm, sink, plan);
  with_type(dtype,
            [&](auto type) { add<true>(context, reads, make(type), kib_per_sm, sink, plan); });
}

}  // namespace

void plan_wide(const Context &context, const Task &task, Plan *plan) {
  const vsum_layout &layout = task.layout;
  const void *x = layout.data[VSUM_X], *y = layout.data[VSUM_Y];
  const vsum_dtype dtype = layout.dtypes[VSUM_X];
  const uint64_t count = layout.reduced.count;
  const int kib_per_sm = context.card.kib_per_sm / 8 * 8;  // whole blocks, the same on each SM
  if (layout.operands == 2) {
    with_type(dtype, [&](auto type) {
      add<true>(context, "paired", Paired<decltype(type), 1>(x, y, count), kib_per_sm, task.sink(),
                plan);
    });
    return;
  }
  add_one_operand(context, "dense", dtype,
                  vsum_format_of(dtype).size == 2 ? kBusyKibPerSm : kib_per_sm, task.sink(), plan,
                  [&](auto type) { return Dense<decltype(type), 2>(x, count); });
}

void plan_wide(const Context &context, const Inputs &inputs, Sink sink, Plan *plan) {
  add_one_operand(context, "list", inputs.dtype, kBusyKibPerSm, sink, plan,
                  [&](auto type) { return List<decltype(type), 4>(inputs); });
}

}  // namespace vsum
