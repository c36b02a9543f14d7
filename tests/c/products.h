/* What cpu_products.c and cuda_products.c each give the tests of products. */
#pragma once

#include "suite.h"
#include "vsum.h"

vsum_status product(const vsum_product *given);
