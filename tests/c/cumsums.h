/* What cumsums.c needs of a back end. */
#pragma once

#include "suite.h"
#include "vsum_cumsum.h"

vsum_status running_sum(const vsum_cumsum *cumsum);
