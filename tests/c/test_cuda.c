/* The C ABI on CUDA. It launches every kernel, so it is also what compute-sanitizer runs. */
#include "cuda/hooks.h"
#include "cuda/plan/card.h"
#include "cuda/runtime/library.h"
#include "cuda_bounds.h"
#include "suite.h"
#include "vsum_pool.h"

static struct {
  int (*cuInit)(unsigned flags);
  int (*cuDriverGetVersion)(int *version);
  int (*cuDeviceGetAttribute)(int *value, int attribute, int device);
  int (*cuDevicePrimaryCtxRetain)(void **context, int device);
  int (*cuCtxSetCurrent)(void *context);
  int (*cuMemAlloc_v2)(void **memory, size_t bytes);
  int (*cuMemFree_v2)(void *memory);
  int (*cuMemcpyAsync)(void *to, const void *from, size_t bytes, void *stream);
  int (*cuStreamCreate)(void **stream, unsigned flags);
  int (*cuStreamSynchronize)(void *stream);
} cuda;

int card_sms;
bool card_is_emulated;
void *card_stream;
static char *workspace;
static size_t workspace_size;

/* Returns false if there is no driver, or no device. */
static bool open_card(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL;
  if (!driver) return false;
#define FIND(name) FIND_FUNCTION(driver, cuda, name)
  CHECK(FIND(cuInit) && FIND(cuDriverGetVersion) && FIND(cuDeviceGetAttribute) &&
        FIND(cuDevicePrimaryCtxRetain) && FIND(cuCtxSetCurrent) && FIND(cuMemAlloc_v2) &&
        FIND(cuMemFree_v2) && FIND(cuMemcpyAsync) && FIND(cuStreamCreate) &&
        FIND(cuStreamSynchronize));
  if (cuda.cuInit(0)) return false;
  int version = 0;
  CHECK(!cuda.cuDriverGetVersion(&version) && !cuda.cuDeviceGetAttribute(&card_sms, kSms, 0));
  CHECK(!cuda.cuDevicePrimaryCtxRetain(&context, 0) && !cuda.cuCtxSetCurrent(context));
  CHECK(!cuda.cuStreamCreate(&card_stream, 0));
  card_is_emulated = version == 0;
  return true;
}

void *upload(const void *host, size_t bytes) {
  void *memory = NULL;
  CHECK(!cuda.cuMemAlloc_v2(&memory, bytes ? bytes : 1));
  CHECK(!cuda.cuMemcpyAsync(memory, host, bytes, card_stream));
  return memory;
}

void download(void *host, const void *memory, size_t bytes) {
  CHECK(!cuda.cuMemcpyAsync(host, memory, bytes, card_stream));
  CHECK(!cuda.cuStreamSynchronize(card_stream));
}

void release(void *memory) {
  CHECK(!cuda.cuMemFree_v2(memory));
}

static void *upload_garbage(size_t size) {
  char *garbage = allocate(size);
  for (size_t i = 0; i < size; ++i) garbage[i] = (char)(i * 151 + 89);
  void *memory = upload(garbage, size);
  free(garbage);
  return memory;
}

void *lend(void *owner, size_t size) {
  void **lent = (void **)owner;
  CHECK(*lent == NULL);
  CHECK(size <= 4 << 20);
  return *lent = upload_garbage(size);
}

bool scratch_on_demand;

/* With just the scratch that it asks for, full of garbage. */
vsum_status reduce(const vsum_reduction *reduction) {
  void *scratch = NULL;
  vsum_status status = VSUM_OK;
  if (scratch_on_demand) {
    status = vsum_private_cuda_reduce(
        reduction, workspace, &(vsum_memory){lend, (void *)&scratch, NULL, true}, card_stream);
  } else {
    size_t size = 0;
    const vsum_status sized = vsum_cuda_scratch_size(reduction, &size);
    if (sized == VSUM_OK && size) {
      lend((void *)&scratch, size);
      CHECK(vsum_cuda_reduce(reduction, workspace, workspace_size, scratch, size - 1,
                             card_stream) == VSUM_ERROR_SCRATCH);
      CHECK(vsum_cuda_reduce(reduction, workspace, workspace_size, NULL, size, card_stream) ==
            VSUM_ERROR_SCRATCH);
    }
    status = vsum_cuda_reduce(reduction, workspace, workspace_size, scratch, size, card_stream);
    CHECK(status == sized || status > VSUM_ERROR_CUDA);
  }
  if (scratch) release(scratch);
  return status;
}

#define DEFINE_CALL(name, Job, measure, entry)                                 \
  vsum_status name(const Job *job) {                                           \
    size_t size = 0;                                                           \
    const vsum_status sized = measure(job, &size);                             \
    void *scratch = sized == VSUM_OK && size ? upload_garbage(size) : NULL;    \
    if (scratch) {                                                             \
      CHECK(entry(job, scratch, size - 1, card_stream) == VSUM_ERROR_SCRATCH); \
      CHECK(entry(job, NULL, size, card_stream) == VSUM_ERROR_SCRATCH);        \
    }                                                                          \
    const vsum_status status = entry(job, scratch, size, card_stream);         \
    CHECK(status == sized || status > VSUM_ERROR_CUDA);                        \
    if (scratch) release(scratch);                                             \
    return status;                                                             \
  }

DEFINE_CALL(scatter_add, vsum_scatter, vsum_cuda_scatter_scratch_size, vsum_cuda_scatter_add)
DEFINE_CALL(separable_map, vsum_map, vsum_cuda_map_scratch_size, vsum_cuda_map)
DEFINE_CALL(weighted_add, vsum_weighted, vsum_cuda_weighted_scratch_size, vsum_cuda_weighted_add)
DEFINE_CALL(sample_backward, vsum_sampling, vsum_cuda_sampling_scratch_size, vsum_cuda_sampling)

vsum_status sum(const vsum_tensor *input, void *out, vsum_dtype dtype) {
  return vsum_cuda_sum(input, out, dtype, workspace, workspace_size, card_stream);
}

vsum_status add(vsum_state *state, const vsum_tensor *inputs, int64_t count) {
  return vsum_cuda_add(state, inputs, count, workspace, workspace_size, card_stream);
}

vsum_status merge(vsum_state *state, const vsum_state *other) {
  return vsum_cuda_merge(state, other, card_stream);
}

vsum_status round_state(const vsum_state *state, void *out, vsum_dtype dtype) {
  return vsum_cuda_round(state, out, dtype, card_stream);
}

/* These are refused before any use of the device. */
static void test_bad_workspaces(void) {
  static _Alignas(16) char memory[32];
  static vsum_state state;
  const vsum_tensor input = {memory, VSUM_F32, 0, 0, NULL, NULL};
  const struct {
    void *at;
    size_t size;
  } bad[] = {{NULL, workspace_size}, {memory + 8, workspace_size}, {memory, workspace_size - 1}};
  for (int i = 0; i < 3; ++i) {
    CHECK(vsum_cuda_sum(&input, memory, VSUM_F32, bad[i].at, bad[i].size, NULL) ==
          VSUM_ERROR_WORKSPACE);
    CHECK(vsum_cuda_add(&state, &input, 1, bad[i].at, bad[i].size, NULL) == VSUM_ERROR_WORKSPACE);
  }
}

static void test_a_state_out_of_range_is_nan(void) {
  const vsum_state words = {{INT64_MAX}};
  vsum_state *state = upload(&words, sizeof words);
  uint32_t bits = 0;
  CHECK(round_state(state, state, VSUM_F32) == VSUM_OK);
  download(&bits, state, sizeof bits);
  CHECK(bits == 0x7fc00000);
  release(state);
}

int main(void) {
  workspace_size = vsum_cuda_workspace_size();
  test_bad_workspaces();
  if (!open_card()) {
    puts("no device: only the workspace checks passed");
    return 0;
  }
  const char *capability = getenv("VSUM_TEST_CAPABILITY");
  if (capability) vsum_private_cuda_force_capability((int32_t)strtol(capability, NULL, 10));
  char *host = calloc(workspace_size, 1);
  CHECK(host != NULL);
  workspace = upload(host, workspace_size);
  if (takes_part("plans")) test_cuda_plans();
  if (takes_part("bounds")) test_cuda_bounds();
  if (takes_part("intervals")) test_cuda_intervals();
  if (takes_part("moments")) test_cuda_moments();
  if (takes_part("scatter")) test_cuda_scatter();
  if (takes_part("fused")) test_cuda_fused();
  /* With one block, it drains its bins. More draw tiles from one counter, from three, or not at
   * all, and split the terms of each output as many ways. */
  const struct {
    int32_t blocks, loads, fp64, scatter;
    int64_t scale;
  } shapes[] = {{1, 2, 1, 0, 1100000},
                {2, 4, -1, VSUM_WIDE_NUMBERS, 90000},
                {6, 2, 1, 0, 200000},
                {0, 0, 0, 0, 200000}};
  for (int i = 0; i < 4; ++i) {
    vsum_private_cuda_force_shape(shapes[i].blocks, shapes[i].loads);
    vsum_private_cuda_force_fp64(shapes[i].fp64);
    vsum_private_cuda_force_scatter(shapes[i].scatter);
    scratch_on_demand = i % 2;
    run_suite(shapes[i].scale);
    download(host, workspace, workspace_size);
    for (size_t j = 0; j < workspace_size; ++j) CHECK(host[j] == 0);
  }
  test_a_state_out_of_range_is_nan();
  release(workspace);
  free(host);
  puts("cuda passed");
  return 0;
}
