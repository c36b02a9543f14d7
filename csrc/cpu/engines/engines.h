/* The two engines: estimates, and exact totals. Both need the default floating-point mode. */
#pragma once

#include "cpu/plan/plan.h"

/* Returns false if the strip's outputs have to be written again. */
bool vsum_write_short_columns(const vsum_strip *strip);
/* Writes the outputs that an estimate can prove, lists the numbers of the others, and returns how
 * many those are. */
int64_t vsum_estimate_strip(const vsum_strip *strip, vsum_adding adding,
                            int16_t doubts[VSUM_STRIP]);
/* Writes the listed outputs from their exact totals. */
void vsum_total_strip(const vsum_strip *strip, const int16_t *listed, int64_t count);

/* Whether the lines of so few columns are read VSUM_JOINED_LINES at a time. patches.c says how. */
bool vsum_joins_lines(const vsum_layout *layout, int64_t outputs);

/* Both of these leave the layout's `times` to the caller, and take any term but moments. */

/* Adds some terms of `outputs` neighbouring outputs to estimates 0, 1 and so on. */
void vsum_estimate_terms(const vsum_plan *plan, const vsum_layout *layout, vsum_term term,
                         vsum_indices terms, int64_t outputs, vsum_adding adding, vsum_sums sums);
/* Adds some terms of one output to a total that is wide enough. A total that starts empty stays
 * readable, through any number of calls on consecutive terms. */
void vsum_total_terms(vsum_plan *plan, const vsum_layout *layout, vsum_term term,
                      vsum_indices terms, vsum_total total);
