// Launch shapes by architecture.
#pragma once

#include <cuda_runtime.h>

#include "cuda/grid.cuh"

namespace vsum {

// Too few bytes in flight leave the memory idle; too many push dirty lines out of L2. The best
// amount is a little over bandwidth times latency, and `make sweep` finds it for a card.
struct Shape {
  int capability;  // this compute capability or later, as major * 10 + minor
  int gb_per_s;    // and at least this memory bandwidth
  int loads;       // 16-byte loads in flight for each thread: 2 or 4
  int kib_per_sm;  // bytes in flight for each SM
};

// The first row that matches is used.
constexpr Shape kShapes[] = {
    {120, 0, 4, 32},    // RTX 50, estimate: the two blocks that fit
    {100, 0, 4, 64},    // B200, estimate: an H200's row, scaled by bandwidth per SM
    {90, 3800, 2, 32},  // H200, measured
    {90, 0, 2, 25},     // H100, measured
    {86, 0, 4, 32},     // L4, RTX 30 and 40, estimate: slow fp64 wants the longer batch
    {80, 0, 2, 24},     // A100, estimate: two thirds of an H100's bandwidth per SM, a slower clock
    {0, 0, 4, 16},      // T4, estimate: the one block that fits
};

// A shape fitted to one device.
struct alignas(8) Plan {
  int16_t loads, sms;
  int32_t kib_in_flight;
};

// Where a longer batch makes the input one tile, that saves joining blocks.
inline int dense_loads(Plan plan, uint64_t bytes) {
  constexpr uint64_t kLoadBytes = kThreads * sizeof(uint4);
  return bytes <= 2 * kLoadBytes ? 2 : bytes <= 4 * kLoadBytes ? 4 : plan.loads;
}

// The grid for a source of `tiles` tiles, each of `loads` vectors a thread.
inline unsigned grid_size(int kib_in_flight, int loads, unsigned tiles) {
  const int tile_kib = kThreads * loads * static_cast<int>(sizeof(uint4)) / 1024;
  unsigned blocks = kib_in_flight > tile_kib ? kib_in_flight / tile_kib : 1;
  if (blocks > kMaxBlocks) blocks = kMaxBlocks;
  return tiles < blocks ? tiles : blocks;
}

inline cudaError_t make_plan(int device, Plan *plan) {
  int major = 0, minor = 0, sms = 0, memory_khz = 0, bus_bits = 0;
  cudaError_t error = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  if (!error) error = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  if (!error) error = cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device);
  if (!error) error = cudaDeviceGetAttribute(&memory_khz, cudaDevAttrMemoryClockRate, device);
  if (!error) error = cudaDeviceGetAttribute(&bus_bits, cudaDevAttrGlobalMemoryBusWidth, device);
  const int64_t gb_per_s = int64_t{memory_khz} * bus_bits / 4000000;  // two transfers a clock
  const Shape *shape = kShapes;
  while (major * 10 + minor < shape->capability || gb_per_s < shape->gb_per_s) ++shape;
  *plan = {static_cast<int16_t>(shape->loads), static_cast<int16_t>(sms), shape->kib_per_sm * sms};
  return error;
}

// The current device's plan. Asking for the memory clock is slow, so it is made once.
inline cudaError_t current_plan(Plan *plan) {
  constexpr int kRemembered = 64;
  static Plan plans[kRemembered];
  int device = 0;
  if (const cudaError_t error = cudaGetDevice(&device)) return error;
  if (device >= kRemembered) return make_plan(device, plan);
  __atomic_load(&plans[device], plan, __ATOMIC_RELAXED);
  if (plan->loads) return cudaSuccess;
  if (const cudaError_t error = make_plan(device, plan)) return error;
  __atomic_store(&plans[device], plan, __ATOMIC_RELAXED);
  return cudaSuccess;
}

}  // namespace vsum
