// The leaderboard's entry points: contiguous fp32 to fp32, through the default launch syntax.
#include <map>
#include <mutex>

#include "submission/trials.cuh"

namespace vsum {
namespace {

// Launches run one after another, so one workspace on each device serves them all.
__device__ __align__(256) vsum_tile_workspace the_workspace;

// Found once for each device, since a fast card does not hide host time.
struct Device {
  vsum_card card;
  vsum_tile_workspace *workspace;
};
std::mutex guard;
std::map<int, Device> devices;

// Runs work(card, workspace) if `device` is current. Returns null, or the text of a CUDA error, or
// else no text. It never changes the device, since changing back would create a context there.
template <class Work>
const char *on_device(int device, Work work) {
  int current = 0;
  cudaError_t error = cudaGetDevice(&current);
  if (error || current != device) return error ? cudaGetErrorString(error) : "";
  const std::scoped_lock lock(guard);
  Device &known = devices[device];
  if (!known.workspace) {
    known.card = read_card(device);
    error = cudaGetSymbolAddress(reinterpret_cast<void **>(&known.workspace), the_workspace);
  }
  if (!error) error = work(known.card, known.workspace);
  return error ? cudaGetErrorString(error) : nullptr;
}

}  // namespace
}  // namespace vsum

extern "C" const char *exact_sum(int device, const uint32_t *data, uint64_t count, uint32_t *out) {
  return vsum::on_device(device, [&](vsum_card &card, vsum_tile_workspace *workspace) {
    return vsum::launch(data, count, out, card, workspace);
  });
}

// From now on, launches on `device` take the shape that sums this scratch data fastest. If anything
// fails they keep the table's. Sets shape[0] and shape[1] to the loads and KiB that they take.
extern "C" const char *choose_shape(int device, const uint32_t *data, uint64_t count, uint32_t *out,
                                    uint4 *filler, int *shape) {
  return vsum::on_device(device, [&](vsum_card &card, vsum_tile_workspace *workspace) {
    vsum::Stopwatch stopwatch(filler);
    const vsum_card best = vsum::with_fastest_shape(stopwatch, data, count, out, card, workspace);
    if (!stopwatch.error()) card = best;
    shape[0] = card.loads;
    shape[1] = card.kib_per_sm;
    return stopwatch.error();
  });
}
