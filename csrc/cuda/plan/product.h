#pragma once

#include "cuda/plan/plan.h"

vsum_status vsum_plan_product(const vsum_setting *setting, const vsum_product_job *job,
                              vsum_taker taker);
