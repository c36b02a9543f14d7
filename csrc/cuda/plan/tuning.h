/* The tuned numbers that are the same on every card. All were measured on an H100 or H200, and none
 * can change a result. params/groups.h explains teams and splits, and params/walk.h slots. */
#pragma once

enum {
  /* With fewer threads than this for each SM, a task is spread over more. */
  kBusyThreadsPerSm = 1024,
  /* A fold or a masked run is good enough if this many 256ths of what it loads are elements. */
  kWellFilled = 216,

  /* Lists, strided inputs and 16-bit squares spend time on addresses or arithmetic, which more
   * bytes in flight hide. */
  kBusyKibPerSm = 48,
  /* Up to this many terms, the group engine rounds one output sooner than windows do. */
  kFewNarrowTerms = 256,
  kFewDoubles = 4096,
  /* One block with windows takes this many tiles sooner than several can join their totals. */
  kMostTilesForOneBlock = 2,
  /* A whole norm or dot of this many terms is bounded first, and of the second if fp64 is slow. */
  kLeastBoundedTerms = 1 << 22,
  kLeastBoundedTermsIfSlow = 1 << 17,
  /* Where fp64 is slow, bounds also take a third fewer instructions than bins do for a sum of
   * 16-bit values. Only a card with very fast memory gains, so the second launch must hardly show.
   */
  kLeastBoundedHalves = 1 << 24,
  /* The bounded kernel's loads for each thread, and its bytes in flight: a share of the card's row
   * in card.h, rounded down to whole blocks, or a fixed amount if it adds in fp32. */
  kBoundedLoads = 4,
  kBoundedPercentOfKib = 150,
  kFp32BoundedLoads = 8,
  kFp32BoundedKibPerSm = 64,
  kVarianceBlocksPerSm = 3,

  /* Which kernel makes the first pass. */
  kMostShortTerms = 8,           /* a thread takes all the terms of its outputs */
  kMostShortColumnTerms = 48,    /* the same for aligned columns, if they are many */
  kMostPackedAlignedBytes = 240, /* rows up to this long go through shared memory, */
  kMostPackedRaggedBytes = 500,  /* or up to this if they are not whole vectors */
  kLeastRaggedVectors = 8,       /* a ragged row with fewer is read element by element */

  /* What a thread of the first pass has in flight. */
  kLongLoadRegisters = 32, /* for rows, and for columns that are added in fp32 or counted */
  kLoadRegisters = 16,     /* for the other modes, whose sums or addresses need more */
  kDoublesAtOnce = 8,      /* of each operand, if they are loaded one by one */
  kShortSteps = 4,         /* terms of each output, in the short modes */
  kCountedStarts = 2,      /* outputs, in those modes, if each counts its terms */
  kMostTeamOutputs = 4,    /* columns for a member of a team */

  /* Teams for rows. A task with fewer loads for each busy thread is all latency, and takes more
   * threads. */
  kLeastLoadsForLongSlots = 8,
  kFewRowLoads = 4, /* for each of those threads */
  /* A card that needs no more than this in flight has instructions to spare. There a thread makes
   * fewer loads, and the team for a row of more than a few vectors reads whole lines of the cache.
   */
  kMostGentleKibPerSm = 28,
  kMostLightRowLoads = 7, /* so that rows of a power of two take 4 */
  kShortRowVectors = 24,
  kMostTurnsUnsplit = 16, /* for rows that fill the card without splits */
  /* Adding in fp32 leaves few instructions for anything else, so its threads take more slots. */
  kFp32RowSlotsPerThread = 4,
  kFp32ColumnSlotsPerThread = 16,
  /* Counted sums are long to join, so their teams are smaller too. 16-bit rows take twice this. */
  kCountedRowSlotsPerThread = 4,

  /* Other teams. */
  kEndsPerThread = 4,        /* the most elements of a row's ragged ends */
  kColumnSlotsPerThread = 2, /* joining a team costs as much as a slot */
  kStripBytes = 256,         /* of neighbouring columns, read by neighbouring threads */
  kFewColumnBytes = 2048,    /* up to here, half the strip makes a shorter join */
  kMostShortRunBytes = 16,   /* terms in runs this short are read as columns */
  kLeastLastWavePercent = 45,

  /* The first pass's splits. Short blocks read memory in order and end together, but each adds a
   * sum to join. */
  kLeastTurnsToSplit = 4,
  kTurnsPerSplit = 2,
  kMostPartialsToJoin = 8192, /* by one block */
  kLeastBlocksPerSm = 3,      /* fewer would leave the card idle */

  /* The exact kernel. Clearing and gathering its cells is costly, so its threads take more slots.
   */
  kExactBlocksPerSm = 5,
  kCountedBlocksPerSm = 4,
  kExactSlotsPerThread = 8,
  kUnsplitStripBits = 3, /* where splits would need too much scratch, more groups do */
  /* One thread redoes an output of up to this many terms. Its time can grow as their square. */
  kMostTermsAlone = 16,
  kAloneBlocksPerSm = 4,

  /* A small task. Narrow strips leave its teams large enough for longer columns. */
  kLeastPlainRowTerms = 128,
  kSmallBlocksPerSm = 4,
  kSmallStripBits = 2
};
