// How a thread of the first-pass kernel reads its terms.
#pragma once

#include <type_traits>

#include "cuda/groups/elements.cuh"
#include "cuda/groups/groups.cuh"
#include "cuda/groups/sums.cuh"

namespace vsum {

enum class Mode {
  kRows,     // vectors along the terms of one output
  kColumns,  // vectors across neighbouring outputs
  kScalars,  // elements one by one, for one output: any layout
  // A few terms in one dimension. A thread has them all, so it needs no team, and little else.
  kShortColumns,
  kShortScalars,  // for several outputs, as one would not keep memory busy
  kPackedRows     // packed.cuh has a kernel of its own for these
};

constexpr const char *kModeNames[] = {"rows",          "columns",       "scalars",
                                      "short_columns", "short_scalars", "packed_rows"};

constexpr bool is_short(Mode mode) {
  return mode == Mode::kShortColumns || mode == Mode::kShortScalars;
}

constexpr bool has_columns(Mode mode) {
  return mode == Mode::kColumns || mode == Mode::kShortColumns;
}

constexpr bool has_vectors(Mode mode) {
  return mode == Mode::kRows || has_columns(mode);
}

// kRows at any alignment. Every row has the same whole vectors, from its first 16-byte boundary on,
// and the same number of elements around them, which the team of the first split shares.
struct RowEnds {
  int count;
  int64_t body;  // the elements in the vectors
};

constexpr int kMostOutputs = 4;

template <class Elements, int kOperands, Mode kMode>
struct Reader {
  using Word = typename Elements::Word;
  static constexpr bool kVectors = has_vectors(kMode), kColumns = has_columns(kMode),
                        kAlone = is_short(kMode);
  // A thread has registers for four outputs, so it reads 16-bit columns in half vectors.
  static constexpr bool kHalfVectors = kColumns && Elements::kPerVector > kMostOutputs;
  static constexpr int kPerLoad = kHalfVectors ? kMostOutputs : kVectors ? Elements::kPerVector : 1;
  using Loaded = std::conditional_t<kHalfVectors, uint2, std::conditional_t<kVectors, uint4, Word>>;
  // It keeps about 16 registers of loads in flight: kSteps for each operand of each of kStarts.
  static constexpr int kLoads =
      64 / sizeof(Loaded) /
      (Elements::kPerVector > 1 && sizeof(Word) == 4 && !kVectors ? kOperands : 1);
  static constexpr int kStarts = kMode == Mode::kShortScalars ? kLoads / 4 : 1;
  static constexpr int kSteps = kAlone                 ? 4
                                : kMode == Mode::kRows ? kMostRowLoads / kOperands
                                : kVectors             ? kLoads / kOperands
                                                       : kLoads;
  static constexpr int kOutputs = kColumns ? kPerLoad : kStarts;
  // What the compiler must leave registers for.
  static constexpr int kBlocksPerSm =
      sizeof(Word) > 4 && !kVectors && kOperands == 2                       ? 3
      : kMode == Mode::kColumns || kMode == Mode::kRows || sizeof(Word) > 4 ? 4
                                                                            : 5;

  // The calling thread's output v.
  static __device__ __forceinline__ uint64_t output_of(const Groups &groups, int v) {
    const unsigned places = kAlone ? kThreads : groups.teams.places(),
                   place = kAlone ? threadIdx.x : groups.teams.place();
    return uint64_t{kAlone ? blockIdx.x : groups.group()} * (places * kOutputs) +
           (kColumns ? place * kOutputs + v : v * places + place);
  }

  // Adds the calling thread's share of the terms of its outputs.
  template <class Sum>
  static __device__ __forceinline__ void read(const Groups &groups, RowEnds ends,
                                              Sum (&sums)[kOutputs]) {
    const char *starts[kStarts][kOperands];
#pragma unroll
    for (int s = 0; s < kStarts; ++s) {
      const uint64_t output = output_of(groups, s);
      if (s == 0 && output >= groups.outputs()) return;
      // Past the last output, the last is read again, and that sum is never used.
      const Offsets at = groups.kept.locate<kInputArrays<kOperands>>(
          groups.axes, output < groups.outputs() ? output : groups.outputs() - 1);
#pragma unroll
      for (int a = 0; a < kOperands; ++a)
        starts[s][a] = groups.data[a] + at.of[a] * Elements::size(groups.formats[a]);
    }
    const Walk &walk = groups.reduced;
    if constexpr (kAlone) {
      Offsets at = {};
#pragma unroll 1
      for (int room = static_cast<int>(walk.slots); room > 0; room -= kSteps) {
        read_slot(groups, starts, at, walk.strides, [&](int i) { return i < room; }, sums);
        for (int a = 0; a < kOperands; ++a) at.of[a] += kSteps * walk.strides.of[a];
      }
    } else {
      const bool ragged = kMode == Mode::kRows && ends.count;
      const int size = Elements::size(groups.formats[VSUM_X]);
      const int head = ragged
                           ? static_cast<int>((0 - reinterpret_cast<uintptr_t>(starts[0][VSUM_X])) %
                                              sizeof(uint4)) /
                                 size
                           : 0;
#pragma unroll
      for (const char *&start : starts[0]) start += head * size;
#pragma unroll 1
      for (uint64_t slot = groups.first_slot(); slot < walk.slots; slot += groups.slot_stride()) {
        const Offsets at = walk.locate<kFoldedArrays<kOperands>>(groups.axes, slot);
        const int room = walk.room(at);
        read_slot(groups, starts, at, walk.step, [&](int i) { return walk.has(room, i); }, sums);
      }
      // Last, since a load before the loop would have to arrive before that could start.
      if constexpr (kMode == Mode::kRows) {
        if (ragged && !groups.split()) add_ends(groups, ends, head, starts[0], sums[0]);
      }
    }
  }

 private:
  // `starts` are past the `head` elements before the row's vectors.
  template <class Sum>
  static __device__ __forceinline__ void add_ends(const Groups &groups, RowEnds ends, int head,
                                                  const char *const (&starts)[kOperands],
                                                  Sum &sum) {
#pragma unroll 1
    for (int end = groups.teams.member(); end < ends.count; end += groups.teams.size()) {
      const int64_t offset =
          (end - head + (end < head ? 0 : ends.body)) * Elements::size(groups.formats[VSUM_X]);
      Word words[kOperands];
#pragma unroll
      for (int a = 0; a < kOperands; ++a)
        words[a] = __ldg(reinterpret_cast<const typename Elements::Element *>(starts[a] + offset));
      with_term<kOperands>(groups.term, [&](auto term) { add(term, words, 0, sum); });
    }
  }

  // has(i) says whether there is a step i.
  template <class Has, class Sum>
  static __device__ __forceinline__ void read_slot(const Groups &groups,
                                                   const char *const (&starts)[kStarts][kOperands],
                                                   const Offsets &at, const Offsets &step, Has has,
                                                   Sum (&sums)[kOutputs]) {
    Loaded loaded[kSteps][kStarts][kOperands] = {};
#pragma unroll
    for (int a = 0; a < kOperands; ++a) {
      Elements::with_element(groups.formats[a], [&](auto element) {
        using Element = decltype(element);
#pragma unroll
        for (int s = 0; s < kStarts; ++s) {
          const auto *next = reinterpret_cast<const Element *>(starts[s][a]) + at.of[a];
#pragma unroll
          for (int i = 0; i < kSteps; ++i, next += step.of[a]) {
            if (!has(i)) continue;
            // Scalars are not evict-first, since other warps often want the rest of their sectors.
            if constexpr (kVectors) {
              loaded[i][s][a] = __ldcs(reinterpret_cast<const Loaded *>(next));
            } else {
              loaded[i][s][a] = __ldg(next);
            }
          }
        }
      });
    }
#pragma unroll
    for (int a = 0; a < kOperands; ++a) {
      Elements::with_conversion(groups.formats[a], [&](auto convert) {
#pragma unroll
        for (int i = 0; i < kSteps * kStarts; ++i)
          loaded[i / kStarts][i % kStarts][a] = convert(loaded[i / kStarts][i % kStarts][a]);
      });
    }
    with_term<kOperands>(groups.term, [&](auto term) { add_slot(term, loaded, has, sums); });
  }

  template <vsum_term kTerm, class Has, class Sum>
  static __device__ __forceinline__ void add_slot(
      Term<kTerm> term, const Loaded (&loaded)[kSteps][kStarts][kOperands], Has has,
      Sum (&sums)[kOutputs]) {
    // Zero bits are a zero in every type that has a kernel of its own, so those need no test.
    constexpr bool kAddsPadding = kMode == Mode::kScalars && Elements::kPerVector > 1;
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      if (!kAddsPadding && !has(i)) break;
#pragma unroll
      for (int v = 0; v < kPerLoad * kStarts; ++v) {
        add(term, loaded[i][v % kStarts], v, sums[v % kOutputs]);
      }
    }
  }

  template <vsum_term kTerm, class Raw, class Sum>
  static __device__ __forceinline__ void add(Term<kTerm> term, const Raw (&raw)[kOperands], int i,
                                             Sum &sum) {
    add_term(term, sum, Elements::value(raw[0], i), Elements::value(raw[kOperands - 1], i));
  }
};

}  // namespace vsum
