// Picks a source for the fp32 kernel.
#include "cuda/plan.cuh"

#include "cuda/f32/dense.cuh"
#include "cuda/f32/kernel.cuh"
#include "cuda/sources/gathered.cuh"
#include "cuda/sources/masked.cuh"
#include "cuda/sources/types.cuh"

namespace vsum {
namespace {

// Beside finding addresses, a test of the rate costs nothing, and it halves the number of kernels.
struct Fp64Rate {
  bool slow;
};

template <class Source, class Fp64>
void add(const Context &context, const char *reads, const Source &source, int kib_per_sm, Fp64 fp64,
         Sink sink, Plan *plan) {
  const auto kernel = sum_kernel<Source, F32Sink, Fp64>;
  plan->add(
      {"sum", reads, fp64.slow ? "fixed_point" : "fp64", context.grid(kernel, source, kib_per_sm)},
      kernel, source, source.tiles(), F32Sink(sink), static_cast<Workspace *>(context.workspace),
      fp64);
}

}  // namespace

void plan_f32(const Context &context, const Task &task, Plan *plan) {
  const vsum_layout &layout = task.layout;
  const Fp64Rate rate = {context.card.slow_fp64};
  with_narrow_type(layout.dtypes[VSUM_X], [&](auto type) {
    using Type = decltype(type);
    if (vsum_is_dense(&layout)) {
      run_dense<Type>(context.card, layout.data[VSUM_X], layout.reduced.count, context.forced_loads,
                      [&](const auto &source, int kib_per_sm, auto fp64) {
                        add(context, "dense", source, kib_per_sm, fp64, task.sink(), plan);
                      });
    } else if (Masked<Type>::suits(layout)) {
      add(context, "masked", Masked<Type>(layout), kBusyKibPerSm, rate, task.sink(), plan);
    } else {
      add(context, "gathered", Gathered<Type>(layout), kBusyKibPerSm, rate, task.sink(), plan);
    }
  });
}

void plan_f32(const Context &context, const Inputs &inputs, Sink sink, Plan *plan) {
  with_narrow_type(inputs.dtype, [&](auto type) {
    add(context, "list", List<decltype(type), 4>(inputs), kBusyKibPerSm,
        Fp64Rate{context.card.slow_fp64}, sink, plan);
  });
}

}  // namespace vsum
