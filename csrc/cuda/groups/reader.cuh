// How a thread of the first pass reads its terms.
//
// A thread loads a whole slot (sources/walk.cuh) before it adds any of it, so that many loads are
// in flight. For a matrix of floats whose rows are 4,096 long:
//
//   rows      Output 9 is row 9, of 1,024 vectors. Its team has 128 members, and member 5 loads
//             vectors 5, 133, ... 901 in 8 steps, all for its one sum.
//   columns   The team at place 3 has outputs 12 to 15. Each of its members loads the vector of
//             those columns from 4 rows at a time, and keeps four sums.
#pragma once

#include "cuda/groups/counted.cuh"
#include "cuda/groups/selection.cuh"

namespace vsum {

enum class Mode {
  kRows,     // vectors along the terms of one output
  kColumns,  // vectors across neighbouring outputs
  kScalars,  // elements one by one, for one output: any layout
  // The short modes are for a few terms in one dimension. A thread has them all, and needs no team.
  kShortColumns,
  kShortScalars,  // for several outputs at once, as one would not keep memory busy
  kPackedRows,    // packed.cuh has a kernel of its own for these
  kTiles          // and moments.cu one for a whole variance
};

constexpr const char *kModeNames[] = {"rows",          "columns",     "scalars", "short_columns",
                                      "short_scalars", "packed_rows", "tiles"};

constexpr bool is_short(Mode mode) {
  return mode == Mode::kShortColumns || mode == Mode::kShortScalars;
}

// Lets kRows take any alignment. Every row has the same number of whole vectors, from its first
// boundary on, and the same number of elements around them, which the first split's team shares.
struct RowEnds {
  int count;
  int64_t body;  // the elements in the vectors
};

// With kSelecting, elements may be left out, and there may be a mask in the place of y.
template <class InputElements, int kInputs, Mode kMode, bool kLongSlots = false,
          bool kSelecting = false>
struct Reader {
  using Elements = InputElements;
  static constexpr int kOperands = kInputs, kArrays = kInputs + kSelecting;
  static constexpr bool kLong = kLongSlots, kSelects = kSelecting;
  static constexpr bool kAlone = is_short(kMode), kRows = kMode == Mode::kRows,
                        kColumns = kMode == Mode::kColumns || kMode == Mode::kShortColumns;
  // A team's member has registers for only so many outputs, so 16-bit columns take half vectors.
  static constexpr int kPerLoad = kMode == Mode::kColumns
                                      ? std::min(Elements::kPerVector, kMostTeamOutputs)
                                  : kRows || kColumns ? Elements::kPerVector
                                                      : 1;
  // The loads of each operand that fill the registers which library_tuning.cuh allows.
  static constexpr int kRegisters =
      kRows || (kColumns && kLongSlots) ? kLongLoadRegisters : kLoadRegisters;
  static constexpr int kRegistersPerLoad = kPerLoad > 1 ? 4 * kPerLoad / Elements::kPerVector : 1;
  static constexpr int kLoads = kPerLoad == 1 && Elements::kDoubles
                                    ? kDoublesAtOnce
                                    : kRegisters / (kRegistersPerLoad * kOperands);
  static constexpr int kSteps = kAlone ? kShortSteps : kLoads;
  // Where one output has too few terms for those loads, a thread starts on several outputs.
  static constexpr int kStarts = kMode != Mode::kShortScalars ? 1
                                 : kSelects                   ? kCountedStarts
                                                              : kLoads / kShortSteps;
  static constexpr int kOutputs = kColumns ? kPerLoad : kStarts;

  // The calling thread has this output, and the others kOutputGap apart.
  static constexpr unsigned kOutputGap = kColumns ? 1 : kThreads;
  static __device__ __forceinline__ uint64_t first_output(const Groups &groups) {
    const unsigned places = kAlone ? kThreads : groups.teams.places(),
                   place = kAlone ? threadIdx.x : groups.teams.place();
    return uint64_t{kAlone ? blockIdx.x : groups.group()} * (places * kOutputs) +
           place * (kColumns ? kOutputs : 1);
  }

  // Sets the sums of the calling thread's share of its outputs' terms. Without kLines, there is a
  // walk.
  template <class Adder, bool kLines = true>
  static __device__ __forceinline__ void read(const Groups &groups, RowEnds ends, uint64_t first,
                                              typename Adder::Sum (&sums)[kOutputs]) {
    Addresses start;
#pragma unroll
    for (int s = 0; s < kStarts; ++s) {
      // Past the last output, the first is read again, and that sum is never used.
      const uint64_t output =
          first + s * kOutputGap < groups.outputs() ? first + s * kOutputGap : first;
      const Offsets at = groups.kept.locate<kInputArrays<kArrays>>(groups.axes, output);
#pragma unroll
      for (int a = 0; a < kArrays; ++a)
        start.of[s][a] = groups.data[a] + at.of[a] * size(groups, a);
    }
    int head = 0;
    if (kRows && ends.count) {
      const auto address = static_cast<unsigned>(reinterpret_cast<uintptr_t>(start.of[0][VSUM_X]));
      head = static_cast<int>((0 - address) / size(groups, VSUM_X) % kPerLoad);
      start = moved(groups, start, along_row(groups, head));
    }

    Adder adders[kOutputs] = {};
    if constexpr (kAlone) {
      read_short(groups, start, adders);
    } else {
      read_slots<kLines>(groups, start, adders);
    }
    // The ends come last, since a load before the loop would have to arrive before that could
    // start.
    if constexpr (kRows) {
      if (__builtin_expect(ends.count, 0) && !groups.split()) {
        std::remove_reference_t<decltype(adders[0].plain())> plain[1] = {adders[0].plain()};
#pragma unroll 1
        for (int end = groups.teams.member(); end < ends.count; end += groups.teams.size()) {
          const int64_t offset = end - head + (end < head ? 0 : ends.body);
          read_slot<1, 1>(groups, moved(groups, start, along_row(groups, offset)), {}, 1, false,
                          plain);
        }
        adders[0].plain() = plain[0];
      }
    }
#pragma unroll
    for (int v = 0; v < kOutputs; ++v) sums[v] = adders[v].finished();
  }

 private:
  struct Addresses {
    const char *of[kStarts][kArrays];
  };

  static __device__ __forceinline__ int size(const Groups &groups, int operand) {
    return operand == kOperands ? 1 : Elements::size(groups.formats[operand]);
  }

  static __device__ __forceinline__ Offsets along_row(const Groups &groups, int64_t elements) {
    return {{elements, kSelects ? elements * groups.mask_stride : elements, 0}};
  }

  static __device__ __forceinline__ Addresses moved(const Groups &groups, Addresses from,
                                                    const Offsets &by) {
#pragma unroll
    for (int i = 0; i < kStarts * kArrays; ++i)
      from.of[i / kArrays][i % kArrays] += by.of[i % kArrays] * size(groups, i % kArrays);
    return from;
  }

  template <class Adder>
  static __device__ __forceinline__ void read_short(const Groups &groups, Addresses next,
                                                    Adder (&adders)[kOutputs]) {
    const Line &line = groups.line;
#pragma unroll 1
    for (int left = line.count; left > 0; left -= kSteps) {
      read_slot<kSteps, kPerLoad>(groups, next, line.step, left, false, adders);
      next = moved(groups, next, line.turn);
    }
  }

  // Along a line the next slot is a fixed distance away. In a walk it has to be found.
  template <bool kLines, class Adder>
  static __device__ __forceinline__ void read_slots(const Groups &groups, Addresses start,
                                                    Adder (&adders)[kOutputs]) {
    const Line &line = groups.line;
    const Walk &walk = groups.reduced;
    const Teams teams = groups.teams;
    const int index = static_cast<int>(groups.split() * line.parts << teams.bits) + teams.member();
    Addresses next =
        moved(groups, start, {{index * line.stride.of[VSUM_X], index * line.stride.of[VSUM_Y], 0}});
    int steps_to_end = (line.count - index + teams.size() - 1) >> teams.bits;
    uint64_t slot = groups.first_slot();
    const auto read_all = [&](bool along_line) {
#pragma unroll 1
      for (;;) {
        int steps = min(steps_to_end, line.parts);
        if (!along_line) {
          if (slot >= walk.slots) break;
          const Offsets at = walk.locate<kFoldedArrays<kArrays>>(groups.axes, slot);
          next = moved(groups, start, at);
          steps = walk.steps(walk.room(at));
          slot += groups.slot_stride();
          if (!steps) continue;
        }
        if (steps <= 0) break;
        read_slot<kSteps, kPerLoad>(groups, next, kLines ? line.step : walk.step, steps,
                                    along_line || kRows, adders);
        next = moved(groups, next, line.turn);
        steps_to_end -= line.steps_per_turn;
      }
    };
    // A slot of scalars has few bytes to share the loop's cost, so each way gets a loop of its own.
    // The long code for a slot of vectors is there once.
    if constexpr (!kLines) {
      read_all(false);
    } else if constexpr (kPerLoad == 1) {
      line.parts ? read_all(true) : read_all(false);
    } else {
      read_all(line.parts);
    }
  }

  // Adds the first `steps` of kCount loads, each of kWidth elements.
  template <int kCount, int kWidth, class Adder>
  static __device__ __forceinline__ void read_slot(const Groups &groups, const Addresses &from,
                                                   const Offsets &step, int steps, bool often_whole,
                                                   Adder (&adders)[kOutputs]) {
    Slot<Elements, kOperands, kCount, kStarts, kWidth, kOutputs> slot;
    const auto load_all = [&](int count) {
#pragma unroll
      for (int a = 0; a < kOperands; ++a) {
        Elements::with_element(groups.formats[a], [&](auto element) {
#pragma unroll
          for (int s = 0; s < kStarts; ++s) {
            const auto *next = reinterpret_cast<const decltype(element) *>(from.of[s][a]);
#pragma unroll
            for (int i = 0; i < kCount; ++i, next += step.of[a]) {
              // Scalars are not evict-first, since other warps often want the rest of their
              // sectors.
              slot.loads[i][s][a] =
                  i < count ? load_bytes<kWidth * sizeof element, (kWidth > 1)>(next) : uint4{};
            }
          }
        });
      }
    };
    // A slot that is whole, or just half of a row's, needs no test for each load.
    if (often_whole && Elements::kPerVector > 1 && steps == kCount) {
      load_all(kCount);
    } else if (kCount == 8 && kRows && steps == kCount / 2) {
      load_all(kCount / 2);
    } else {
      load_all(steps);
    }
    if constexpr (kSelects) {
      const Selection<kCount, kStarts, kWidth> selection(groups, from.of, step.of[VSUM_Y], steps);
      convert_all(groups, slot);
      selection.apply(slot, adders);
    } else {
      convert_all(groups, slot);
    }
    const bool faithful = Elements::kPerVector > 1 || groups.faithful;
    if constexpr (kAddsMoments<Adder>) {
      add_moments(slot, steps, faithful, adders);
    } else {
      with_term<kOperands>(groups.term,
                           [&](auto term) { add_slot(term, slot, steps, faithful, adders); });
    }
  }

  template <class Loads>
  static __device__ __forceinline__ void convert_all(const Groups &groups, Loads &slot) {
#pragma unroll
    for (int a = 0; a < kOperands; ++a) {
      Elements::with_conversion(groups.formats[a], [&](auto convert) {
#pragma unroll
        for (auto &step : slot.loads) {
#pragma unroll
          for (auto &operands : step) operands[a] = convert(operands[a]);
        }
      });
    }
  }
};

}  // namespace vsum
