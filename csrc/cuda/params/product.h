#pragma once

typedef struct vsum_product_arguments {
  int unused;
} vsum_product_arguments;
