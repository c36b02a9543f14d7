/* FNV-1a in 128 bits. It tells contents apart, but would not stop a forger. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "core/state.h"

enum { kDigestText = 33 };

static inline void digest_of(const void *bytes, size_t size, char text[kDigestText]) {
  vsum_u128 hash = (vsum_u128)UINT64_C(0x6c62272e07bb0142) << 64 | UINT64_C(0x62b821756295c58d);
  for (size_t i = 0; i < size; ++i)
    hash = (hash ^ ((const unsigned char *)bytes)[i]) * ((vsum_u128)1 << 88 | 0x13b);
  snprintf(text, kDigestText, "%016llx%016llx", (unsigned long long)(hash >> 64),
           (unsigned long long)hash);
}
