/* What cumsums.c needs of a back end. */
#pragma once

#include "suite.h"
#include "vsum.h"

vsum_status running_sum(const vsum_cumsum *cumsum);
