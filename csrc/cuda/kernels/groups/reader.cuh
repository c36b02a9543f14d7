// How a thread of the first pass reads its terms.
//
// A thread loads a whole slot (params/walk.h) before it adds any of it, so that many loads are
// in flight. For a matrix of floats whose rows are 4,096 long:
//
//   rows      Output 9 is row 9, of 1,024 vectors. Its team has 128 members, and member 5 loads
//             vectors 5, 133, ... 901 in 8 steps, all for its one sum.
//   columns   The team at place 3 has outputs 12 to 15. Each of its members loads the vector of
//             those columns from 4 rows at a time, and keeps four sums.
#pragma once

#include "cuda/kernels/groups/selection.cuh"
#include "cuda/kernels/sums/counted.cuh"

namespace vsum {

// What a first pass reads: terms of operands whose types are X and Y, by a vsum_reading. With
// kSelecting, elements may be left out, and there may be a mask in the place of y.
template <class InputTerm, class InputX, class InputY, int kReading, bool kSelecting>
struct Input {
  using Term = InputTerm;
  using X = InputX;
  using Y = InputY;
  using Elements = ReadingOf<kReading, X>;
  // The exact pass has loops of its own only for operands of one type that is not bool.
  using Common = std::conditional_t<std::is_same_v<X, Y> && X::kDtype != VSUM_BOOL, X, AnyFormat>;
  static constexpr int kPrecision = Common::kPrecision;
  static constexpr bool kSelects = kSelecting;
};

// In a vsum_mode, a thread has kOutputs outputs. A slot is kSteps loads of kPerLoad elements.
template <class In, int kMode, int kPerLoad, int kSteps, int kThreadOutputs>
struct Reader : In {
  using In::kSelects;
  using typename In::Elements;
  using typename In::Term;
  static constexpr int kOperands = Term::kOperands, kArrays = kOperands + kSelects;
  static constexpr bool kAlone = vsum_is_short(kMode), kAlongRows = kMode == kRows,
                        kAcross = kMode == kColumns || kMode == kShortColumns;
  // Columns share their loads. Other outputs each start at a place of their own.
  static constexpr int kOutputs = kThreadOutputs, kStarts = kAcross ? 1 : kOutputs;

  // The calling thread has this output, and the others kOutputGap apart.
  static constexpr unsigned kOutputGap = kAcross ? 1 : kThreads;
  static __device__ __forceinline__ uint64_t first_output(const Groups &groups) {
    const unsigned places = kAlone ? kThreads : groups.teams().places(),
                   place = kAlone ? threadIdx.x : groups.teams().place();
    return uint64_t{kAlone ? blockIdx.x : groups.group()} * (places * kOutputs) +
           place * (kAcross ? kOutputs : 1);
  }

  // Sets the sums of the calling thread's share of its outputs' terms. Without kLines, there is a
  // walk.
  template <class Adder, bool kLines = true>
  static __device__ __forceinline__ void read(const Groups &groups, vsum_row_ends ends,
                                              uint64_t first,
                                              typename Adder::Sum (&sums)[kOutputs]) {
    Addresses start;
#pragma unroll
    for (int s = 0; s < kStarts; ++s) {
      // Past the last output, the first is read again, and that sum is never used.
      const uint64_t output =
          first + s * kOutputGap < groups.outputs() ? first + s * kOutputGap : first;
      const vsum_offsets at = locate<kInputArrays<kArrays>>(groups.kept, groups.axes, output);
#pragma unroll
      for (int a = 0; a < kArrays; ++a)
        start.of[s][a] = groups.data[a] + at.of[a] * size(groups, a);
    }
    int head = 0;
    if (kAlongRows && ends.count) {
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
    if constexpr (kAlongRows) {
      if (__builtin_expect(ends.count, 0) && !groups.split()) {
        auto first_plain = adders[0].plain();
        decltype(first_plain) plain[1] = {first_plain};
#pragma unroll 1
        for (int end = groups.teams().member(); end < ends.count; end += groups.teams().size()) {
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
    if (operand == VSUM_X) return format_of<typename In::X>(groups.formats[VSUM_X]).size;
    return kSelects ? 1 : format_of<typename In::Y>(groups.formats[VSUM_Y]).size;
  }

  // Calls visit(its type, its number) for each operand.
  template <class Visit>
  static __device__ __forceinline__ void each_operand(Visit visit) {
    visit(typename In::X{}, VSUM_X);
    if constexpr (kOperands == 2) visit(typename In::Y{}, VSUM_Y);
  }

  static __device__ __forceinline__ vsum_offsets along_row(const Groups &groups, int64_t elements) {
    return {{elements, kSelects ? elements * groups.mask_stride : elements, 0}};
  }

  static __device__ __forceinline__ Addresses moved(const Groups &groups, Addresses from,
                                                    const vsum_offsets &by) {
#pragma unroll
    for (int i = 0; i < kStarts * kArrays; ++i)
      from.of[i / kArrays][i % kArrays] += by.of[i % kArrays] * size(groups, i % kArrays);
    return from;
  }

  template <class Adder>
  static __device__ __forceinline__ void read_short(const Groups &groups, Addresses next,
                                                    Adder (&adders)[kOutputs]) {
    const vsum_line &line = groups.line;
    const auto read_next = [&](int left) {
      read_slot<kSteps, kPerLoad>(groups, next, line.step, left, false, adders);
      next = moved(groups, next, line.turn);
    };
    if constexpr (kAcross) {
#pragma unroll 1
      for (int left = line.count; left > 0; left -= kSteps) read_next(left);
    } else {  // there are two slots at most, and a loop would spill its outputs' addresses
      if (line.count > 0) read_next(line.count);
      if (line.count > kSteps) read_next(line.count - kSteps);
    }
  }

  // Along a line the next slot is a fixed distance away. In a walk it has to be found.
  template <bool kLines, class Adder>
  static __device__ __forceinline__ void read_slots(const Groups &groups, Addresses start,
                                                    Adder (&adders)[kOutputs]) {
    const vsum_line &line = groups.line;
    const vsum_walk &walk = groups.reduced;
    const Teams teams = groups.teams();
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
          const vsum_offsets at = locate<kFoldedArrays<kArrays>>(walk, groups.axes, slot);
          next = moved(groups, start, at);
          steps = steps_in(walk, room_at(walk, at));
          slot += groups.slot_stride();
          if (!steps) continue;
        }
        if (steps <= 0) break;
        read_slot<kSteps, kPerLoad>(groups, next, kLines ? line.step : walk.step, steps,
                                    along_line || kAlongRows, adders);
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
                                                   const vsum_offsets &step, int steps,
                                                   bool often_whole, Adder (&adders)[kOutputs]) {
    Slot<Elements, kOperands, kCount, kStarts, kWidth, kOutputs> slot;
    const auto load_all = [&](int count) {
      each_operand([&](auto type, int a) {
        with_element(type, groups.formats[a], [&](auto element) {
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
      });
    };
    // A slot that is whole, or just half of a row's, needs no test for each load.
    if (often_whole && Elements::kPerVector > 1 && steps == kCount) {
      load_all(kCount);
    } else if (kCount == 8 && kAlongRows && steps == kCount / 2) {
      load_all(kCount / 2);
    } else {
      load_all(steps);
    }
    if constexpr (kSelects) {
      const Selection<kCount, kStarts, kWidth> selection(groups, from.of, step.of[VSUM_MASK],
                                                         steps);
      convert_all(groups, slot);
      selection.apply(slot, adders);
    } else {
      convert_all(groups, slot);
    }
    const bool faithful = Elements::kPerVector > 1 || groups.faithful;
    if constexpr (Term::kId == VSUM_TERM_MOMENTS) {
      add_moments(slot, steps, faithful, adders);
    } else {
      add_slot(Term{}, slot, steps, faithful, adders);
    }
  }

  template <class Loads>
  static __device__ __forceinline__ void convert_all(const Groups &groups, Loads &slot) {
    each_operand([&](auto type, int a) {
      Elements::with_conversion(type, groups.formats[a], [&](auto convert) {
#pragma unroll
        for (auto &step : slot.loads) {
#pragma unroll
          for (auto &operands : step) operands[a] = convert(operands[a]);
        }
      });
    });
  }
};

}  // namespace vsum
