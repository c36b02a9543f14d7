// Scales gradients in place, many to a launch. The kernel makes the factor from the norm, so the
// host never waits to learn that there is nothing to do: one wave of blocks starts, and ends.
#include "core/clip.h"
#include "cuda/context.cuh"
#include "cuda/sources/list.cuh"
#include "cuda/sources/types.cuh"

namespace vsum {
namespace {

constexpr int kClipLoads = 4;  // 16-byte vectors for each thread, at once

template <class Type, vsum_dtype kDtype, class Number>
__global__ void __launch_bounds__(kThreads, kMostBlocksPerSm)
    clip_kernel(const __grid_constant__ List<Type, kClipLoads> list, vsum_factor of) {
  const double factor = vsum_factor_for(of, kDtype);
  if (factor == 1) return;
  constexpr int kTileVectors = kClipLoads * kThreads;
  const int thread = static_cast<int>(threadIdx.x);
  for (unsigned tile = blockIdx.x; tile < list.first_tiles[list.inputs.size]; tile += gridDim.x) {
    const int index = list.input_of(tile);
    const Inputs::Entry &entry = list.inputs.entries[index];
    const Dense<Type, kClipLoads> input(entry.data, entry.count);
    const unsigned own = tile - list.first_tiles[index];
    uint4 *start = const_cast<uint4 *>(input.body) + uint64_t{own} * kTileVectors;
    const int vectors = own < input.full_tiles ? kTileVectors : input.last_vectors;
    uint4 batch[kClipLoads] = {};
#pragma unroll
    for (int i = 0; i < kClipLoads; ++i) {
      if (thread + i * kThreads < vectors) batch[i] = start[thread + i * kThreads];
    }
#pragma unroll
    for (int i = 0; i < kClipLoads; ++i) {
      Number numbers[Type::kPerVector];
      memcpy(numbers, &batch[i], sizeof numbers);
      vsum_apply_factor(numbers, Type::kPerVector, kDtype, factor);
      memcpy(&batch[i], numbers, sizeof numbers);
      if (thread + i * kThreads < vectors) start[thread + i * kThreads] = batch[i];
    }
    // The first tile takes the head, and the tile after the full ones takes the tail.
    if (own == 0 && thread < input.head)
      vsum_apply_factor(reinterpret_cast<Number *>(start) - 1 - thread, 1, kDtype, factor);
    if (own == input.full_tiles && thread < input.tail)
      vsum_apply_factor(reinterpret_cast<Number *>(start + vectors) + thread, 1, kDtype, factor);
  }
}

template <class Type, vsum_dtype kDtype, class Number>
vsum_status clip_as(const vsum_clip &clip, Context context) {
  const auto kernel = clip_kernel<Type, kDtype, Number>;
  vsum_status status = context.read_device();
  for (int64_t i = 0; i < clip.count && !status;) {
    Inputs inputs = {};
    for (; i < clip.count; ++i) {
      const Inputs::Entry next = {clip.gradients[i].data, uint64_t(clip.gradients[i].count)};
      // Blocks would race over memory that two gradients share, so the second takes a new launch.
      const auto overlaps = [&](const Inputs::Entry &other) {
        const auto a = uintptr_t(next.data), b = uintptr_t(other.data);
        return a - b < other.count * sizeof(Number) || b - a < next.count * sizeof(Number);
      };
      if (!inputs.has_room_for(next) ||
          std::any_of(inputs.entries, inputs.entries + inputs.size, overlaps))
        break;
      inputs.append(next);
    }
    const List<Type, kClipLoads> list(inputs);
    const auto blocks = std::min<int64_t>(list.tiles(), context.wave(kernel, kMostBlocksPerSm));
    status = launch_kernel(context, {"clip", "list", "", static_cast<unsigned>(blocks)}, kernel,
                           list, clip.factor);
  }
  return status;
}

}  // namespace
}  // namespace vsum

vsum_status vsum_private_cuda_clip(const vsum_clip *clip, const vsum_memory *memory, void *stream) {
  using namespace vsum;
  const Context context = {nullptr, stream, *memory};
  if (clip->dtype == VSUM_F64) return clip_as<F64, VSUM_F64, double>(*clip, context);
  if (clip->dtype == VSUM_F32) return clip_as<F32, VSUM_F32, float>(*clip, context);
  if (clip->dtype == VSUM_BF16) return clip_as<BF16, VSUM_BF16, uint16_t>(*clip, context);
  return clip_as<F16, VSUM_F16, uint16_t>(*clip, context);
}
