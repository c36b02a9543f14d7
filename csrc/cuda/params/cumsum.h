#pragma once

typedef struct vsum_cumsum_arguments {
  int unused;
} vsum_cumsum_arguments;
