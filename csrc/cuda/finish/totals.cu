// Finishes or merges input that is already totals, with a warp for each.
#include "cuda/plan.cuh"
#include "cuda/sources/walk.cuh"

namespace vsum {
namespace {

struct Totals {
  char *data;
  vsum_dtype dtype;
  bool clear;
  Sink sink;  // for the first output
  Walk walk;
  Axes axes;
};

__global__ void __launch_bounds__(kWarp) totals_kernel(const __grid_constant__ Totals totals) {
  __shared__ int64_t words[VSUM_MOST_WORDS];
  const int lane = static_cast<int>(threadIdx.x);
  for (uint64_t i = blockIdx.x; i < totals.walk.slots; i += gridDim.x) {
    const Offsets at = totals.walk.locate<1 << VSUM_X | 1 << VSUM_OUT>(totals.axes, i);
    auto *from = reinterpret_cast<int64_t *>(totals.data +
                                             at.of[VSUM_X] * vsum_format_of(totals.dtype).size);
    const vsum_total total = Sink::fetch(words, from, totals.dtype, lane);
    for (int w = lane; totals.clear && w < total.limbs + VSUM_FLAGS; w += kWarp) from[w] = 0;
    Sink sink = totals.sink;
    sink.out =
        static_cast<char *>(sink.out) + at.of[VSUM_OUT] * vsum_format_of(sink.result.dtype).size;
    sink.take(total, lane);
    __syncwarp();
  }
}

}  // namespace

void plan_totals(const Task &task, bool clear, Plan *plan) {
  const vsum_layout &layout = task.layout;
  Totals totals = {
      const_cast<char *>(layout.data[VSUM_X]), layout.dtypes[VSUM_X], clear, task.sink(), {}, {}};
  totals.walk = make_walk(layout.kept, &totals.axes);
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(layout.kept.count, 1 << 20));
  plan->add({"totals", "totals", "limbs", blocks, kWarp, false, kWarp}, totals_kernel, totals);
}

}  // namespace vsum
