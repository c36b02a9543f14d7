/* Walks a layout, feeding its elements to an adder in blocks. */
#pragma once

#include "core/layout.h"

/* Merges elements [begin, end) of the layout into `total`, in any floating-point mode. */
void vsum_walk(const vsum_layout *layout, int64_t begin, int64_t end, int64_t *total);
