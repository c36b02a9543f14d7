// Finishes or merges input that is already totals or moments, with a warp for each.
#include "cuda/plan.cuh"
#include "cuda/sources/walk.cuh"

namespace vsum {
namespace {

struct Totals {
  char *data;
  vsum_dtype dtype;
  bool clear;
  Sink sink;       // for the first output
  vsum_term term;  // these three are for moments
  vsum_variance variance;
  int64_t part_gap;  // in words, from the real part's to the imaginary part's; or 0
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

__global__ void __launch_bounds__(kWarp) moments_kernel(const __grid_constant__ Totals totals) {
  __shared__ int64_t words[2][VSUM_MOST_MOMENTS_WORDS];
  const int count = totals.part_gap ? 2 : 1, size = vsum_words_in(totals.dtype);
  const Sink &sink = totals.sink;
  for (uint64_t i = blockIdx.x; i < totals.walk.slots; i += gridDim.x) {
    const Offsets at = totals.walk.locate<1 << VSUM_X | 1 << VSUM_OUT>(totals.axes, i);
    const int64_t *from = reinterpret_cast<const int64_t *>(totals.data) + at.of[VSUM_X] * size;
    for (int w = static_cast<int>(threadIdx.x); w < count * size; w += kWarp)
      words[w / size][w % size] = from[w / size * totals.part_gap + w % size];
    __syncwarp();
    if (threadIdx.x == 0) {
      const vsum_moments parts[] = {vsum_moments_at(words[0], 1, totals.dtype),
                                    vsum_moments_at(words[1], 1, totals.dtype)};
      for (int p = 0; p < count; ++p) {
        const vsum_moments part = vsum_moments_at(words[p], 1, totals.dtype);
        if (!vsum_are_readable(part)) vsum_spoil_moments(part);
        if (sink.times != 1) vsum_scale_moments(part, sink.times);
      }
      vsum_finish_moments(
          parts, count, totals.term, sink.result, totals.variance,
          static_cast<char *>(sink.out) + at.of[VSUM_OUT] * vsum_format_of(sink.result.dtype).size);
    }
    __syncwarp();
  }
}

}  // namespace

void plan_totals(const Task &task, bool clear, Plan *plan) {
  const vsum_layout &layout = task.layout;
  const vsum_dtype dtype = layout.dtypes[VSUM_X];
  const int64_t part_gap =
      layout.reduced.count == 2 ? layout.reduced.dims[0].strides[VSUM_X] * vsum_words_in(dtype) : 0;
  Totals totals = {const_cast<char *>(layout.data[VSUM_X]),
                   dtype,
                   clear,
                   task.sink(),
                   layout.term,
                   task.variance,
                   part_gap,
                   {},
                   {}};
  totals.walk = make_walk(layout.kept, &totals.axes);
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(layout.kept.count, 1 << 20));
  plan->add({"totals", "totals", "limbs", blocks, kWarp, false, kWarp},
            vsum_is_moments(dtype) ? moments_kernel : totals_kernel, totals);
}

}  // namespace vsum
