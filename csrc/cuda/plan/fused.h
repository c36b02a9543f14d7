/* Plans the calls of vsum_fused.h. */
#pragma once

#include "cuda/plan/plan.h"
#include "vsum_fused.h"

vsum_status vsum_plan_differences(const vsum_setting *setting, vsum_differences job,
                                  vsum_taker taker);
vsum_status vsum_plan_row_dots(const vsum_setting *setting, vsum_row_dots dots, vsum_taker taker);
vsum_status vsum_plan_norms(const vsum_norms *norms, vsum_taker taker);
vsum_status vsum_plan_loss(const vsum_setting *setting, vsum_loss loss, vsum_taker taker);
vsum_status vsum_plan_bags(const vsum_setting *setting, vsum_bags bags, vsum_taker taker);
vsum_status vsum_plan_complex_variance(const vsum_setting *setting, const vsum_job *job,
                                       vsum_taker taker);

/* Plans one call of each, of this floating type, whose data is never read. */
void vsum_list_fused(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker);
