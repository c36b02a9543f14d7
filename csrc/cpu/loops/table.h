/* Every loop, for the vsum_loops of the instruction set that includes this. */
#pragma once

#include "cpu/loops/cells.h"
#include "cpu/loops/certify.h"
#include "cpu/loops/columns.h"
#include "cpu/loops/listed.h"
#include "cpu/loops/pairs.h"
#include "cpu/loops/peel.h"
#include "cpu/loops/prefixes.h"
#include "cpu/loops/rows.h"
#include "cpu/loops/samples.h"
#include "cpu/loops/select.h"
#include "cpu/loops/statistics.h"
#include "cpu/loops/widen.h"

#define LOOPS                                                                                     \
  widen, select_terms, clear, add_rows, add_columns, add_listed, merge, conclude, certify,        \
      write_columns, write_listed, is_exact, make_terms, peel, add_taps, round_cells, make_pairs, \
      add_to_pairs, round_pairs, write_changes, add_prefixes, round_prefixes, add_slopes
