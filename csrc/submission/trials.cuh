// Times launch shapes as the leaderboard would. The best is sharp, and differs even between cards
// of one model, so the submission looks for it when it is imported, and `make sweep` for the table.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "submission/launch.cuh"

namespace vsum {

constexpr unsigned kFillerVectors = 1 << 24;  // 256 MiB

static __global__ void fill_kernel(uint4 *filler) {
  filler[blockIdx.x * blockDim.x + threadIdx.x] = make_uint4(42, 0, 42, 0);
}

// Keeps the first error, and after that times nothing.
class Stopwatch {
 public:
  explicit Stopwatch(uint4 *filler) : filler_(filler) {
    check(cudaEventCreate(&start_)) && check(cudaEventCreate(&end_));
  }
  Stopwatch(const Stopwatch &) = delete;
  Stopwatch &operator=(const Stopwatch &) = delete;
  ~Stopwatch() {
    if (start_) cudaEventDestroy(start_);
    if (end_) cudaEventDestroy(end_);
  }

  // Microseconds for work(), which returns an error, queued behind whatever is running.
  template <class Work>
  float time(Work work) {
    float ms = 0;
    check(cudaEventRecord(start_)) && check(work()) && check(cudaEventRecord(end_)) &&
        check(cudaEventSynchronize(end_)) && check(cudaEventElapsedTime(&ms, start_, end_));
    return 1e3F * ms;
  }

  // The same behind a fill, which leaves L2 full of dirty lines.
  template <class Work>
  float time_cold(Work work) {
    fill_kernel<<<kFillerVectors / kThreads, kThreads>>>(filler_);
    return time(work);
  }

  cudaError_t error() const {
    return error_;
  }

 private:
  bool check(cudaError_t error) {
    if (!error_) error_ = error;
    return !error_;
  }

  uint4 *const filler_;
  cudaEvent_t start_ = nullptr, end_ = nullptr;
  cudaError_t error_ = cudaSuccess;
};

// The mean of all but the slowest fifth, where the host's stalls end up.
inline float typical(std::vector<float> times) {
  std::sort(times.begin(), times.end());
  const size_t count = times.size() - times.size() / 5;
  float sum = 0;
  for (size_t i = 0; i < count; ++i) sum += times[i];
  return sum / static_cast<float>(count);
}

// The card with the table's shape first, and then every other shape that fits the card.
inline std::vector<vsum_card> candidates(vsum_card card) {
  std::vector<vsum_card> all = {card};
  for (int loads = card.slow_fp64 ? 4 : 2; loads <= 4; loads *= 2) {
    const int block_kib = loads * kThreads * static_cast<int>(sizeof(uint4)) / 1024;
    for (int kib = block_kib * card.blocks_per_sm; kib >= 4 * loads + 4;
         kib -= kib > 32 ? 4 : loads / 2) {
      if (loads == card.loads && kib == card.kib_per_sm) continue;
      all.push_back(card);
      all.back().loads = loads;
      all.back().kib_per_sm = kib;
    }
  }
  return all;
}

// Races the candidates in turns for 0.6 s. After each fifth of that, the slower half drops out.
inline vsum_card with_fastest_shape(Stopwatch &stopwatch, const uint32_t *data, uint64_t count,
                                    uint32_t *out, vsum_card card, vsum_tile_workspace *workspace) {
  struct Runner {
    vsum_card card;
    std::vector<float> times;
  };
  std::vector<Runner> field;
  for (const vsum_card candidate : candidates(card)) field.push_back({candidate, {}});
  const auto began = std::chrono::steady_clock::now();
  for (int round = 1; round <= 5 && field.size() > 1; ++round) {
    do {
      for (Runner &runner : field) {
        runner.times.push_back(
            stopwatch.time_cold([&] { return launch(data, count, out, runner.card, workspace); }));
      }
      if (stopwatch.error()) return card;
    } while (std::chrono::steady_clock::now() - began < round * std::chrono::milliseconds(120));
    std::stable_sort(field.begin(), field.end(), [](const Runner &a, const Runner &b) {
      return typical(a.times) < typical(b.times);
    });
    field.resize((field.size() + 1) / 2);
  }
  return field[0].card;
}

}  // namespace vsum
