/* A libFuzzer target: the CPU entry points on arbitrary states, shapes and bits, against the
 * oracle. */
#include "check.h"
#include "core/private.h"

enum { DIMS = 4, ELEMENTS = 1 << 13, MOST_READ = 1 << 16 };

__extension__ typedef __int128 wide;

/* The fuzzer's bytes begin with this. The rest are repeated to fill the elements. */
typedef struct header {
  vsum_state state;
  int64_t sizes[DIMS], strides[DIMS];
  uint16_t first;
  uint8_t dtype, ndim, options, tame;
} header;

enum { NEGATED = 1, CONTIGUOUS = 2, PORTABLE = 4, SMALL_WORDS = 8, NO_FLAGS = 16, AVX2 = 32 };

static bool is_readable(const vsum_state *state) {
  const int64_t limit = INT64_C(1) << 61;
  for (int i = 0; i < VSUM_STATE_WORDS; ++i) {
    if (state->words[i] > limit || state->words[i] < (i < 11 ? -limit : 0)) return false;
  }
  return true;
}

static void check_rounding(const vsum_state *state, const oracle *right) {
  for (vsum_dtype dtype = VSUM_F32; dtype <= VSUM_F64; ++dtype) {
    uint64_t bits = 0;
    CHECK(vsum_cpu_round(state, &bits, dtype) == VSUM_OK && bits == oracle_bits(right, dtype));
  }
}

/* Returns true, and sets `right` to the state, if it is far enough from capacity to add to. */
static bool check_state(const vsum_state *state, oracle *right) {
  vsum_state normal = {{0}};
  if (!is_readable(state)) {
    CHECK(vsum_cpu_merge(&normal, state) == VSUM_ERROR_STATE);
    return false;
  }
  *right = (oracle){{0}, state->words[11] != 0, {state->words[12] != 0, state->words[13] != 0}};
  for (size_t i = 0; i < 11; ++i) right->ones[32 * i] = state->words[i];
  check_rounding(state, right);
  CHECK(vsum_cpu_merge(&normal, state) == VSUM_OK);
  if (llabs(state->words[10]) >= INT64_C(1) << 39) return false;
  check_rounding(&normal, right);
  return true;
}

typedef enum verdict { VALID, INVALID, UNSAFE } verdict;

/* UNSAFE is a well-formed view that leaves the buffer, or is too long to read. */
static verdict judge(const vsum_tensor *view, int64_t first) {
  if (view->dtype != VSUM_F32 && view->dtype != VSUM_BF16 && view->dtype != VSUM_F16)
    return INVALID;
  wide count = 1;
  for (int64_t d = 0; d < view->ndim; ++d) {
    if (view->sizes[d] < 0) return INVALID;
    count = count * view->sizes[d] > INT64_MAX ? INT64_MAX : count * view->sizes[d];
  }
  if (count > VSUM_MAX_ELEMENTS) return INVALID;
  if (count == 0) return VALID;
  wide low = first, high = view->strides ? first : first + count - 1;
  for (int64_t d = 0; view->strides && d < view->ndim; ++d) {
    *(view->strides[d] < 0 ? &low : &high) += (wide)view->strides[d] * (view->sizes[d] - 1);
  }
  if ((high - low + 1) * (wide)element_size(view->dtype) > INT64_MAX) return INVALID;
  return low >= 0 && high < ELEMENTS && count <= MOST_READ ? VALID : UNSAFE;
}

/* Most raw numbers would be refused, so the header's options shrink some. */
static void tame(header *h) {
  for (int d = 0; d < DIMS; ++d) {
    if (h->tame >> d & 1) h->sizes[d] = (uint16_t)h->sizes[d] % (d ? 12 : ELEMENTS);
    if (h->tame >> (DIMS + d) & 1) h->strides[d] %= d ? 600 : 3;
  }
  for (int i = 0; i < VSUM_STATE_WORDS; ++i) {
    if (h->options & SMALL_WORDS) h->state.words[i] /= INT64_C(1) << 26;
    if (h->options & NO_FLAGS && i >= 11) h->state.words[i] = 0;
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  header h;
  if (size <= sizeof h) return 0;
  memcpy(&h, bytes, sizeof h);
  tame(&h);
  vsum_private_cpu_use_path(h.options & PORTABLE ? "portable" : NULL);
  if (h.options & AVX2) vsum_private_cpu_use_path("avx2"); /* where that is not the best */
  oracle right = {0};
  if (!check_state(&h.state, &right)) {
    h.state = (vsum_state){{0}};
    right = (oracle){0};
  }

  const vsum_dtype dtype = h.dtype % 6;
  const size_t length = ELEMENTS * element_size(dtype), given = size - sizeof h;
  char *buffer = malloc(length);
  CHECK(buffer != NULL);
  for (size_t at = 0; at < length; at += given) {
    memcpy(buffer + at, bytes + sizeof h, given < length - at ? given : length - at);
  }
  const int64_t first = h.first % ELEMENTS;
  const vsum_tensor view = {buffer + (size_t)first * element_size(dtype),
                            dtype,
                            h.options & NEGATED,
                            h.ndim % (DIMS + 1),
                            h.sizes,
                            h.options & CONTIGUOUS ? NULL : h.strides};
  const vsum_state before = h.state;
  const verdict expected = judge(&view, first);
  if (expected == INVALID) {
    CHECK(vsum_cpu_add(&h.state, &view, 1) != VSUM_OK);
    CHECK(memcmp(&before, &h.state, sizeof before) == 0);
  } else if (expected == VALID) {
    oracle alone = {0};
    oracle_add_tensor(&alone, &view);
    oracle_add_tensor(&right, &view);
    uint64_t bits = 0;
    CHECK(vsum_cpu_sum(&view, &bits, VSUM_F64) == VSUM_OK && bits == oracle_bits(&alone, VSUM_F64));
    CHECK(vsum_cpu_add(&h.state, &view, 1) == VSUM_OK);
    check_rounding(&h.state, &right);
  }
  free(buffer);
  return 0;
}
