/* The CPU's tuning constants. They change speed, and never a result. */
#pragma once

enum {
  /* Threads. */
  VSUM_TERMS_PER_THREAD = 32768, /* fewer are not worth waking a thread for */
  VSUM_OUTPUT_COST = 4,          /* what writing an output costs, in terms */
  VSUM_COLUMNS_PER_THREAD = 256, /* with fewer columns or rows each, threads share the terms */
  VSUM_ROWS_PER_THREAD = 8,
  VSUM_JOIN_COST = 32,  /* of a thread's estimates of columns, in their terms */
  VSUM_SHARE_UNIT = 32, /* adjacent elements are shared in multiples of this: whole cache lines */

  /* Reading. */
  VSUM_PREFETCH_BYTES = 16384, /* pages ahead, where the hardware's own prefetcher does not go */
  VSUM_STAGE_BYTES = 8192,     /* of each operand, copied to adjacent memory at a time */
  VSUM_STAGED_LENGTH = 128,    /* of a copied line, if there are enough lines to fill the stage */
  VSUM_GATHER_COST = 64,       /* of starting to copy a run, in terms */
  VSUM_CALL_COST = 1024,       /* of starting a loop on some lines, in terms */

  /* Estimates. */
  VSUM_STRIP = 512,            /* the most outputs that are estimated together */
  VSUM_CACHED_TERMS = 1 << 16, /* a strip of rows this small is still cached if it is redone */
  VSUM_BLOCK_BYTES = 1 << 16,  /* of moments' elements, which two loops read in turn */
  VSUM_FEW_TERMS = 64,         /* outputs this short gain more by long strips than by order */
  VSUM_LINES_AT_ONCE = 8,      /* of columns; more would crowd one set of the cache */
  VSUM_JOINED_LINES = 32,      /* lines of very few columns that are read as one */
  VSUM_SHORTEST_STRETCH = 24,  /* in vectors; a shorter row is added in one sum */
  VSUM_LONGEST_STRETCH = 256,  /* in vectors; noise then adds up exactly 999 times in 1,000 */
  VSUM_RETRIED_TERMS = 1024,   /* shorter rows, and columns, may be estimated again precisely */

  /* Scatter sums. */
  VSUM_HASHED_TARGETS = 16,    /* with more targets than this for each source, groups are hashed */
  VSUM_PAIRED_TARGETS = 4,     /* with up to this many, each narrow output first gets a pair */
  VSUM_CACHED_PAIRS = 1 << 17, /* with more, those that have terms do, in a line this short */
  VSUM_LISTED_PREFETCH_BYTES = 4096, /* of source rows, ahead of the one being added */
  VSUM_RANGED_LINES = 16,            /* source rows that share one proof; 32 of bf16 are slower */
  VSUM_DIRECT_LINES = 32,            /* up to this many try to go straight to their output */
  VSUM_SORTED_AT_ONCE = 256,         /* terms that go through each step of the sort together */
  VSUM_GROUPS_AT_ONCE = 64,          /* groups of elements that are estimated together */
  VSUM_SHORT_GROUP = 32,             /* a longer group of elements is added as a row */

  /* Samplings. */
  VSUM_SLOPES_AT_ONCE = 32,

  /* Exact totals. */
  VSUM_SHORTEST_PIECE = 256, /* fewer terms are peeled without trying an estimate */
  VSUM_LONGEST_PIECE = 16384,
  VSUM_CHUNK = 1024,        /* terms that are peeled together; they stay in L1 */
  VSUM_BUNDLE = 16,         /* columns that are added together, as they share cache lines */
  VSUM_BUNDLE_WORDS = 1152, /* in all their tallies */
  VSUM_BUNDLE_TURN = 512    /* terms that each of them adds before the next has its turn */
};
