// The leaderboard's entry points: contiguous fp32 to fp32, through the default launch syntax.
#include "submission/trials.cuh"

namespace vsum {
namespace {

// Launches run one after another, so one workspace on each device serves them all.
__device__ __align__(256) Workspace the_workspace;

// `device` is current. Its workspace is looked up once, since a fast card does not hide host time.
cudaError_t prepare(int device, Card *card, Workspace **workspace) {
  thread_local int known_device = -1;
  thread_local void *address;
  if (device != known_device) {
    known_device = -1;
    if (const cudaError_t error = cudaGetSymbolAddress(&address, the_workspace)) return error;
    known_device = device;
  }
  *workspace = static_cast<Workspace *>(address);
  return card_of(device, card);
}

// Runs work(card, workspace) if `device` is current. Returns null, or the text of a CUDA error, or
// else no text. It never changes the device, since changing back would create a context there.
template <class Work>
const char *on_device(int device, Work work) {
  int current = 0;
  Card card;
  Workspace *workspace = nullptr;
  cudaError_t error = cudaGetDevice(&current);
  if (!error && current != device) return "";
  if (!error) error = prepare(device, &card, &workspace);
  if (!error) error = work(card, workspace);
  return error ? cudaGetErrorString(error) : nullptr;
}

}  // namespace
}  // namespace vsum

extern "C" const char *exact_sum(int device, const uint32_t *data, uint64_t count, uint32_t *out) {
  return vsum::on_device(device, [&](vsum::Card card, vsum::Workspace *workspace) {
    return vsum::launch(data, count, out, card, workspace);
  });
}

// From now on, launches on `device` take the shape that sums this scratch data fastest. If anything
// fails they keep the table's. Sets shape[0] and shape[1] to the loads and KiB that they take.
extern "C" const char *choose_shape(int device, const uint32_t *data, uint64_t count, uint32_t *out,
                                    uint4 *filler, int *shape) {
  return vsum::on_device(device, [&](vsum::Card card, vsum::Workspace *workspace) {
    vsum::Stopwatch stopwatch(filler);
    const vsum::Card best = vsum::with_fastest_shape(stopwatch, data, count, out, card, workspace);
    if (!stopwatch.error()) vsum::remember_card(device, card = best);
    shape[0] = card.loads;
    shape[1] = card.kib_per_sm;
    return stopwatch.error();
  });
}
