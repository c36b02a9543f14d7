/* Compiles one kernel with NVRTC, from the source that the library holds. */
#pragma once

#include "vsum.h"

/* A kernel's symbol, a zero, and then its machine code or PTX. Free `bytes` with free(). */
typedef struct vsum_code {
  char *bytes;
  size_t size;
} vsum_code;

/* In both, `kernel` is as vsum_describe_kernel writes it. A card whose capability NVRTC knows gets
 * machine code. Any other gets the PTX of the latest before it, which its driver compiles. */

/* Writes all that the code depends on: the kernel, the options, the compiler and the source. */
enum { kMostRecipeText = 512 };
vsum_status vsum_describe_recipe(const char *kernel, int capability, char text[kMostRecipeText]);
vsum_status vsum_compile(const char *kernel, int capability, vsum_code *code);
