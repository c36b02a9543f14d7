/* What plans need to know of a card, and the launch shapes of the dense fp32 sum. None can change a
 * result. tuning.h has the numbers that the leaderboard's file does not need. */
#pragma once

#include "cuda/params/block.h"

/* Too few bytes in flight leave the memory idle; too many push dirty lines out of L2. The best
 * amount is a little over bandwidth times latency, and `make sweep` finds it for a card. */
typedef struct vsum_tuning {
  int capability; /* this compute capability or later, as major * 10 + minor */
  int gb_per_s;   /* and at least this memory bandwidth */
  int loads;      /* 16-byte loads in flight for each thread: 2 or 4. Slow fp64 always takes 4. */
  int kib_per_sm; /* bytes in flight for each SM */
  int blocks_per_sm; /* the most whose bins fit an SM's shared memory */
} vsum_tuning;

static inline vsum_tuning vsum_tuning_for(int capability, int64_t gb_per_s) {
  /* The first row that matches is used. */
  static const vsum_tuning rows[] = {
      {120, 0, 4, 32, 2},   /* RTX 50, estimate: the two blocks that fit */
      {100, 0, 4, 56, 4},   /* B200, estimate: 1.5 times an H200's bandwidth per SM */
      {90, 3800, 2, 32, 4}, /* H200, measured */
      {90, 0, 2, 25, 4},    /* H100, measured: between the best of several cards */
      {86, 0, 4, 32, 2},    /* L4, RTX 30 and 40, estimate: the two blocks that fit */
      {80, 0, 2, 24, 4},    /* A100, estimate: two thirds of an H100's bandwidth per SM */
      {0, 0, 4, 16, 1},     /* T4, estimate: the one block that fits */
  };
  const vsum_tuning *row = rows;
  while (capability < row->capability || gb_per_s < row->gb_per_s) ++row;
  return *row;
}

enum {
  kSlowFp64Ratio = 4, /* fp64 counts as slow where fp32 is more than this many times as fast */
  /* Evict-first loads spare writing L2 back once, but read 2% slower. So an input of more than this
   * many times L2's size takes ordinary loads. Those may use all of L2, so more can be in flight.
   */
  kLongInputL2s = 16,
  kLongKibPerSm = 48
};

typedef struct vsum_card {
  int capability;
  int loads, kib_per_sm, blocks_per_sm; /* from its vsum_tuning */
  bool slow_fp64;
  int sms, l2_mib;
  int threads_per_sm, shared_kib_per_sm;
} vsum_card;

/* The numbers that CUDA's driver and its runtime both give to a device's attributes. */
typedef enum vsum_attribute {
  kSms = 16,
  kMemoryKhz = 36,
  kBusBits = 37,
  kL2Bytes = 38,
  kThreadsPerSm = 39,
  kMajor = 75,
  kMinor = 76,
  kSharedBytesPerSm = 81,
  kFp64Ratio = 87
} vsum_attribute;

/* ask(device, attribute) returns the value. */
static inline vsum_card vsum_read_card(int (*ask)(int, vsum_attribute), int device) {
  const int capability = ask(device, kMajor) * 10 + ask(device, kMinor);
  const int64_t gb_per_s = /* at two transfers a clock */
      (int64_t)ask(device, kMemoryKhz) * ask(device, kBusBits) / 4000000;
  const vsum_tuning row = vsum_tuning_for(capability, gb_per_s);
  const vsum_card card = {capability,
                          row.loads,
                          row.kib_per_sm,
                          row.blocks_per_sm,
                          ask(device, kFp64Ratio) > kSlowFp64Ratio,
                          ask(device, kSms),
                          ask(device, kL2Bytes) >> 20,
                          ask(device, kThreadsPerSm),
                          ask(device, kSharedBytesPerSm) >> 10};
  return card;
}

/* How a kernel reads tiles. */
typedef struct vsum_flight {
  int loads;      /* vectors for each thread */
  int kib_per_sm; /* in flight */
  bool evict_first;
} vsum_flight;

/* For a dense sum of fp32 or 16-bit values. A nonzero `loads` overrides the card's. */
static inline vsum_flight vsum_dense_flight(const vsum_card *card, uint64_t bytes, int loads) {
  const uint64_t load_bytes = (uint64_t)kThreads * kVectorBytes;
  vsum_flight flight = {loads ? loads : card->loads, card->kib_per_sm, true};
  if (!loads && bytes >> 20 > (uint64_t)kLongInputL2s * (uint64_t)card->l2_mib) {
    flight.loads = 4;
    flight.evict_first = false;
    if (flight.kib_per_sm < kLongKibPerSm) flight.kib_per_sm = kLongKibPerSm;
  } else if (!loads && bytes <= 4 * load_bytes) {
    /* Where a longer batch makes the input one tile, that saves joining blocks. */
    flight.loads = bytes <= 2 * load_bytes ? 2 : 4;
  }
  /* A batch costs five fp64 instructions even where they are slow, so there it is always long. */
  if (card->slow_fp64) flight.loads = 4;
  return flight;
}

/* The blocks that keep so much in flight, if at most `most` of them run at once. */
static inline unsigned vsum_blocks_for(const vsum_card *card, vsum_flight flight, int64_t most,
                                       unsigned tiles) {
  int64_t blocks = flight.kib_per_sm * card->sms / (flight.loads * kThreads * kVectorBytes / 1024);
  if (blocks > most) blocks = most;
  if (blocks > kMaxBlocks) blocks = kMaxBlocks;
  return tiles < blocks ? tiles : blocks ? (unsigned)blocks : 1;
}
