"""Faults in the cache of kernels."""

from tests.mutants.cpu import CONTROL

_CACHE = "cuda/runtime/cache.c"
# name: (file, right, wrong)
CACHE = {
    "control": CONTROL,
    "a misplaced file": (_CACHE, "!memcmp(bytes, recipe, start) && ", ""),
    "a damaged file": (_CACHE, "digest, kDigestText);", "digest, 0);"),
    "a longer file": (_CACHE, "ftruncate(file, 0) ?", "false ?"),
    "a full disk": (_CACHE, "*kept = !status && !error;", "*kept = !status;"),
    "the lock": (_CACHE, "LOCK_EX", "LOCK_SH"),
    "a second look": (_CACHE, "if (!read_entry(path, recipe, code)) {", "{"),
}
