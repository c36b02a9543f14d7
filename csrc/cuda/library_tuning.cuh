// The tuned numbers that are the same on every card. All were measured on an H100 or H200, and none
// can change a result. groups/groups.cuh explains teams, splits and slots.
#pragma once

#include "cuda/card.cuh"
#include "cuda/tuning.cuh"

namespace vsum {

// Lists, strided inputs and 16-bit squares spend time on addresses or arithmetic, which more bytes
// in flight hide.
constexpr int kBusyKibPerSm = 48;
// A fold or a masked run is good enough if this many 256ths of what it loads are elements.
constexpr int kWellFilled = 216;

// Up to this many terms, the group engine rounds one output sooner than the wide engine does.
constexpr int kFewNarrowTerms = 256;
constexpr int kFewDoubles = 4096;

// Which kernel makes the first pass.
constexpr int kMostShortTerms = 8;            // a thread takes all the terms of its outputs
constexpr int kMostShortCountedTerms = 8;     // the same, if each output counts them
constexpr int kMostShortColumnTerms = 48;     // the same for aligned columns, if they are many
constexpr int kMostPackedAlignedBytes = 240;  // rows up to this long go through shared memory,
constexpr int kMostPackedRaggedBytes = 500;   // or up to this if they are not whole vectors
constexpr int kLeastRaggedVectors = 8;        // a ragged row with fewer is read element by element

// What a thread of the first pass has in flight.
constexpr int kLongLoadRegisters = 32;  // for rows, and for columns that are added in fp32
constexpr int kLoadRegisters = 16;      // for the other modes, whose sums or addresses need more
constexpr int kDoublesAtOnce = 8;       // of each operand, if they are loaded one by one
constexpr int kShortSteps = 4;          // terms of each output, in the short modes
constexpr int kCountedStarts = 2;       // outputs, in those modes, if each counts its terms
constexpr int kMostTeamOutputs = 4;     // columns for a member of a team

// With fewer threads than this for each SM, a task is spread over more.
constexpr int kBusyThreadsPerSm = 1024;

// Teams for rows. A task with fewer loads for each busy thread is all latency, and takes more
// threads.
constexpr int kLeastLoadsForLongSlots = 8;
constexpr int kFewRowLoads = 4;  // for each of those threads
// A card that needs no more than this in flight has instructions to spare. There a thread makes
// fewer loads, and the team for a row of more than a few vectors reads whole lines of the cache.
constexpr int kMostGentleKibPerSm = 28;
constexpr int kMostLightRowLoads = 7;  // so that rows of a power of two take 4
constexpr int kShortRowVectors = 24;
constexpr int kMostTurnsUnsplit = 16;  // for rows that fill the card without splits
// Adding in fp32 leaves few instructions for anything else, so its threads take more slots.
constexpr int kFp32RowSlotsPerThread = 4, kFp32ColumnSlotsPerThread = 16;
// Counted sums are long to join, so their teams are smaller too. 16-bit rows take twice this.
constexpr int kCountedRowSlotsPerThread = 4;

// Other teams.
constexpr int kEndsPerThread = 4;         // the most elements of a row's ragged ends
constexpr int kColumnSlotsPerThread = 2;  // joining a team costs as much as a slot
constexpr int kStripBytes = 256;          // of neighbouring columns, read by neighbouring threads
constexpr int kFewColumnBytes = 2048;     // up to here, half the strip makes a shorter join
constexpr int kMostShortRunBytes = 16;    // terms in runs this short are read as columns
constexpr int kLeastLastWavePercent = 45;

// The first pass's splits. Short blocks read memory in order and end together, but each adds a sum
// to join.
constexpr int kLeastTurnsToSplit = 4;
constexpr int kTurnsPerSplit = 2;
constexpr int kMostPartialsToJoin = 8192;  // by one block

// The exact kernel. Clearing and gathering its cells is costly, so its threads take more slots.
constexpr int kExactBlocksPerSm = 5, kCountedBlocksPerSm = 4;
constexpr int kExactSlotsPerThread = 8;
constexpr int kUnsplitStripBits = 3;  // where splits would need too much scratch, more groups do

// One thread redoes an output of up to this many terms. Its time can grow as their square.
constexpr int kMostTermsAlone = 16;
constexpr int kAloneBlocksPerSm = 4;

// A small task. Narrow strips leave its teams large enough for longer columns.
constexpr int kLeastPlainRowTerms = 128;
constexpr int kSmallBlocksPerSm = 4;
constexpr int kSmallStripBits = 2;

// A whole norm or dot of this many terms is bounded first, and of the second if fp64 is slow.
constexpr int kLeastBoundedTerms = 1 << 22;
constexpr int kLeastBoundedTermsIfSlow = 1 << 17;
// Where fp64 is slow, bounds also take a third fewer instructions than the fp32 engine does for a
// sum of 16-bit values. Only a card with very fast memory gains, so the second launch must hardly
// show.
constexpr int kLeastBoundedHalves = 1 << 24;
// The bounded kernel's loads for each thread, and its bytes in flight: a share of the card's row in
// tuning.cuh, rounded down to whole blocks, or a fixed amount if it adds in fp32.
constexpr int kBoundedLoads = 4, kBoundedPercentOfKib = 150;
constexpr int kFp32BoundedLoads = 8, kFp32BoundedKibPerSm = 64;

inline int bounded_kib_per_sm(const Card &card) {
  return card.kib_per_sm * kBoundedPercentOfKib / 1600 * 16;
}

// One block of the wide kernel takes this many tiles sooner than several can join their totals.
constexpr unsigned kMostTilesForOneBlock = 2;

}  // namespace vsum
