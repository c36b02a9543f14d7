// What launches need to know of a device: its size, and its row of the tuning table.
#pragma once

#include <cuda_runtime.h>
#include <stdint.h>

#include "cuda/join/workspace.cuh"
#include "cuda/tuning.cuh"

namespace vsum {

// Eight bytes, so that threads can share one without a lock.
struct alignas(8) Card {
  uint8_t loads, kib_per_sm, blocks_per_sm;
  bool slow_fp64;
  uint16_t sms, l2_mib;
};

inline cudaError_t read_card(int device, Card *card) {
  cudaError_t error = cudaSuccess;
  const auto ask = [&](cudaDeviceAttr attribute) {
    int value = 0;
    if (!error) error = cudaDeviceGetAttribute(&value, attribute, device);
    return value;
  };
  const int capability =
      ask(cudaDevAttrComputeCapabilityMajor) * 10 + ask(cudaDevAttrComputeCapabilityMinor);
  const int64_t gb_per_s = int64_t{ask(cudaDevAttrMemoryClockRate)} *
                           ask(cudaDevAttrGlobalMemoryBusWidth) / 4000000;  // two transfers a clock
  const Tuning *row = kTunings;
  while (capability < row->capability || gb_per_s < row->gb_per_s) ++row;
  *card = {static_cast<uint8_t>(row->loads),
           static_cast<uint8_t>(row->kib_per_sm),
           static_cast<uint8_t>(row->blocks_per_sm),
           ask(cudaDevAttrSingleToDoublePrecisionPerfRatio) > kSlowFp64Ratio,
           static_cast<uint16_t>(ask(cudaDevAttrMultiProcessorCount)),
           static_cast<uint16_t>(ask(cudaDevAttrL2CacheSize) >> 20)};
  return error;
}

// Asking for the memory clock is slow, so each card is read once.
constexpr int kRememberedCards = 64;
namespace {
Card cards[kRememberedCards];  // NOLINT(misc-definitions-in-headers): one file of a program asks
}

static inline void remember_card(int device, Card card) {
  if (device >= 0 && device < kRememberedCards)
    __atomic_store(&cards[device], &card, __ATOMIC_RELAXED);
}

static inline cudaError_t card_of(int device, Card *card) {
  *card = {};
  if (device >= 0 && device < kRememberedCards)
    __atomic_load(&cards[device], card, __ATOMIC_RELAXED);
  if (card->loads) return cudaSuccess;
  if (const cudaError_t error = read_card(device, card)) return error;
  remember_card(device, *card);
  return cudaSuccess;
}

// The blocks that keep this much of a source in flight on each SM, as far as they fit.
template <class Source>
unsigned grid_size(Card card, int kib_per_sm, const Source &source) {
  const unsigned wanted = kib_per_sm * card.sms / (Source::Loaded::kTileBytes / 1024);
  const unsigned fitting = card.blocks_per_sm * card.sms;
  unsigned blocks = wanted < fitting ? wanted : fitting;
  if (blocks > kMaxBlocks) blocks = kMaxBlocks;
  return source.tiles() < blocks ? source.tiles() : blocks ? blocks : 1;
}

}  // namespace vsum
