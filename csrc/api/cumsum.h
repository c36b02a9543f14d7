/* The checks of a running sum, which are the same for every device. */
#pragma once

#include "core/cumsum.h"
#include "vsum_pool.h"

vsum_status vsum_check_cumsum(const vsum_cumsum *cumsum, vsum_cumsum_job *job);
