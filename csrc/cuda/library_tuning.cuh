// The tuned numbers that are the same on every card. All were measured on an H100, and none can
// change a result. groups/groups.cuh explains teams, splits and slots.
#pragma once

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
constexpr int kMostShortColumnTerms = 48;     // the same for aligned columns, if they are many
constexpr int kMostPackedAlignedBytes = 240;  // rows up to this long go through shared memory,
constexpr int kMostPackedRaggedBytes = 500;   // or up to this if they are not whole vectors
constexpr int kLeastRaggedVectors = 8;        // a ragged row with fewer is read element by element

// With fewer threads than this for each SM, a task is spread over more.
constexpr int kBusyThreadsPerSm = 1024;

// The first pass's teams.
constexpr int kMostRowLoads = 7;          // for each thread, at once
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
constexpr int kExactBlocksPerSm = 5;
constexpr int kExactSlotsPerThread = 8;

// One thread redoes an output of up to this many terms. Its time can grow as their square.
constexpr int kMostTermsAlone = 16;
constexpr int kAloneBlocksPerSm = 4;

// The small kernel. Narrow strips leave its teams large enough for longer columns.
constexpr int kSmallBlocksPerSm = 4;
constexpr int kSmallStripBits = 2;

// One block of the wide kernel takes this many tiles sooner than several can join their totals.
constexpr unsigned kMostTilesForOneBlock = 2;

}  // namespace vsum
