// Times the fp32 kernel in every launch shape on this card, under the leaderboard's protocol, and
// prints the card's row for csrc/cuda/plan/card.h. Then measures the kernel's own ceiling.
#include <cstdio>
#include <cstdlib>

#include "submission/trials.cuh"

namespace vsum {
namespace {

constexpr uint64_t kRanked = 52428800;
constexpr int kTurns = 10, kRunsPerTurn = 10;

void check(cudaError_t error) {
  if (!error) return;
  std::fprintf(stderr, "vsum: the sweep failed: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

template <class T>
T *allocate(uint64_t count) {
  T *memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, count * sizeof(T)));
  return memory;
}

// Random signs and fractions, over this many binades.
__global__ void generate(uint32_t *data, unsigned binades) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  uint64_t hash = (i + uint64_t{1}) * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
  data[i] = (hash >> 8 & 0x807fffff) | (127 - binades / 2 + (hash >> 40) % binades) << 23;
}

// Timing this gives the SMs' clock rate.
__global__ void spin(long long clocks) {
  for (const long long start = clock64(); clock64() - start < clocks;) {
  }
}

struct Bench {
  Stopwatch stopwatch{allocate<uint4>(kFillerVectors)};
  uint32_t *out = allocate<uint32_t>(1);
  vsum_tile_workspace *workspace = allocate<vsum_tile_workspace>(1);

  // The typical time of each shape. They take turns, so that drift falls on all alike.
  std::vector<float> time_sums(const std::vector<vsum_card> &cards, const uint32_t *data,
                               uint64_t count) {
    std::vector<std::vector<float>> times(cards.size());
    for (size_t i = 0; i < cards.size() * kTurns * kRunsPerTurn; ++i) {
      const size_t p = i / kRunsPerTurn % cards.size();
      times[p].push_back(
          stopwatch.time_cold([&] { return launch(data, count, out, cards[p], workspace); }));
    }
    check(stopwatch.error());
    std::vector<float> typicals(cards.size());
    std::transform(times.begin(), times.end(), typicals.begin(), typical);
    return typicals;
  }

  // With L2 as the last run left it.
  template <class Work>
  float time_warm(Work work) {
    std::vector<float> times(kTurns * kRunsPerTurn);
    for (float &us : times) {
      spin<<<1, 1>>>(50000);  // hides the host
      us = stopwatch.time([&] {
        work();
        return cudaGetLastError();
      });
    }
    check(stopwatch.error());
    return typical(times);
  }
};

void sweep(Bench &bench, const uint32_t *narrow, const uint32_t *wide, vsum_card card) {
  const std::vector<vsum_card> cards = candidates(card);
  const std::vector<float> columns[] = {
      bench.time_sums(cards, narrow, kRanked / 32), bench.time_sums(cards, narrow, kRanked / 4),
      bench.time_sums(cards, narrow, kRanked), bench.time_sums(cards, wide, kRanked)};
  const auto score = [&](size_t p) {
    return std::max(columns[2][p], columns[3][p] / 1.03F);  // wide data may cost 3% more
  };
  std::printf("loads  KiB/SM   1.6M    13M    52M  52M, 200 binades (µs)\n");
  size_t best = 0;
  for (size_t p = 0; p < cards.size(); ++p) {
    std::printf("%5d %7d", cards[p].loads, cards[p].kib_per_sm);
    for (const std::vector<float> &column : columns) std::printf(" %6.2f", column[p]);
    std::printf("\n");
    if (score(p) < score(best)) best = p;
  }
  std::printf("Best for this card: loads = %d, kib_per_sm = %d\n", cards[best].loads,
              cards[best].kib_per_sm);
}

// Takes memory out of the measurement: every tile is the same one, which stays in cache. Running
// a few SMs from L2 would do the same, but a launch cannot pack several blocks onto each.
template <int kLoads>
struct Repeated : Dense<F32, kLoads> {
  __device__ Batch<F32, kLoads> load(unsigned tile) const {
    return Dense<F32, kLoads>::load(tile ? 1 : 2);
  }
};

template <int kLoads, bool kSlowFp64>
void ceiling(Bench &bench, const uint32_t *data, const char *kind, vsum_card card) {
  constexpr long long kClocks = 200000;
  const float idle_us = bench.time_warm([] { spin<<<1, 1>>>(0); });
  const float clocks_per_us =
      kClocks / (bench.time_warm([] { spin<<<1, 1>>>(kClocks); }) - idle_us);
  const Repeated<kLoads> source = {Dense<F32, kLoads>::of(data, 4 * kRanked)};
  const unsigned tiles = vsum_tiles_in(source);
  const unsigned blocks =
      vsum_blocks_for(&card, {kLoads, 16 * kLoads, true}, card.sms * card.blocks_per_sm, tiles);
  const float us = bench.time_warm([&] {
    sum_kernel<Repeated<kLoads>, RoundInto, kSlowFp64>
        <<<blocks, kThreads>>>(source, tiles, {bench.out}, bench.workspace);
  });
  std::printf("Ceiling with %d loads, %s fp64, %s data: %.1f elements per SM per clock\n", kLoads,
              kSlowFp64 ? "slow" : "fast", kind,
              4.0 * kRanked / card.sms / ((us - idle_us) * clocks_per_us));
}

}  // namespace
}  // namespace vsum

int main() {
  using namespace vsum;
  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, 0));
  const vsum_card card = read_card(0);
  std::printf("%s, capability %d%d, %s fp64. Now: loads = %d, kib_per_sm = %d\n", properties.name,
              properties.major, properties.minor, card.slow_fp64 ? "slow" : "fast", card.loads,
              card.kib_per_sm);
  auto *narrow = allocate<uint32_t>(kRanked);
  auto *wide = allocate<uint32_t>(kRanked);
  generate<<<kRanked / 256, 256>>>(narrow, 4);
  generate<<<kRanked / 256, 256>>>(wide, 200);
  Bench bench;
  sweep(bench, narrow, wide, card);
  if (!card.slow_fp64) {
    vsum_card slow = card;
    slow.slow_fp64 = true;
    const std::vector<float> us = bench.time_sums({card, slow}, narrow, kRanked);
    std::printf("52M in the table's shape: %.2f µs, or %.2f by the path for slow fp64\n", us[0],
                us[1]);
  }
  ceiling<2, false>(bench, narrow, "narrow", card);
  ceiling<4, false>(bench, narrow, "narrow", card);
  ceiling<4, true>(bench, narrow, "narrow", card);
  ceiling<4, false>(bench, wide, "wide", card);
}
