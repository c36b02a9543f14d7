// The table of launch shapes by card, and the numbers that go with it. None can change a result.
// library_tuning.cuh has the rest, which the leaderboard's file does not need.
#pragma once

namespace vsum {

// A block's bins then take 32 KiB, which every card grants without an opt-in.
constexpr int kThreads = 256;
// The compiler keeps a kernel that reads tiles to the registers of this many blocks on an SM.
constexpr int kMostBlocksPerSm = 4;

// Too few bytes in flight leave the memory idle; too many push dirty lines out of L2. The best
// amount is a little over bandwidth times latency, and `make sweep` finds it for a card.
struct Tuning {
  int capability;     // this compute capability or later, as major * 10 + minor
  int gb_per_s;       // and at least this memory bandwidth
  int loads;          // 16-byte loads in flight for each thread: 2 or 4. Slow fp64 always takes 4.
  int kib_per_sm;     // bytes in flight for each SM
  int blocks_per_sm;  // the most whose bins fit an SM's shared memory
};

// The first row that matches is used.
constexpr Tuning kTunings[] = {
    {120, 0, 4, 32, 2},    // RTX 50, estimate: the two blocks that fit
    {100, 0, 4, 56, 4},    // B200, estimate: 1.5 times an H200's bandwidth per SM, in long batches
    {90, 3800, 2, 32, 4},  // H200, measured
    {90, 0, 2, 25, 4},     // H100, measured: between the best of several cards
    {86, 0, 4, 32, 2},     // L4, RTX 30 and 40, estimate: the two blocks that fit
    {80, 0, 2, 24, 4},     // A100, estimate: two thirds of an H100's bandwidth per SM
    {0, 0, 4, 16, 1},      // T4, estimate: the one block that fits
};

// fp64 counts as slow where fp32 is more than this many times as fast.
constexpr int kSlowFp64Ratio = 4;

// Evict-first loads spare writing L2 back once, but read 2% slower. So an input of more than this
// many times L2's size takes ordinary loads. Those may use all of L2, so more can be in flight.
constexpr int kLongInputL2s = 16;
constexpr int kLongKibPerSm = 48;

}  // namespace vsum
