/* Workspaces for callers that only know their stream.
 *
 * A device's first streams each keep one for good, which costs a call nothing. Nothing says when a
 * stream is destroyed, so later ones borrow instead: an event marks each workspace's last launch,
 * and the pool grows only with the number of streams that are busy at once. */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "cuda/error.h"
#include "vsum_pool.h"

enum {
  KEPT = 192, /* more than PyTorch's own pool of streams */
  SLAB = 16   /* workspaces in one allocation */
};

typedef unsigned long long stream_id;

typedef struct vsum_slot {
  void *workspace;
  stream_id last_stream;
  cudaEvent_t last_launch;
  bool held;
  struct vsum_slot *next;
} slot;

typedef struct pool {
  int device;
  int kept;
  stream_id owners[KEPT];
  void *workspaces[KEPT];
  slot *lent;
  char *slab;
  size_t slab_left;
  struct pool *next;
} pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pool *pools;

static pool *pool_of(int device) {
  pool *found = pools;
  while (found && found->device != device) found = found->next;
  if (found) return found;
  found = calloc(1, sizeof *found);
  if (!found) return NULL;
  found->device = device;
  found->next = pools;
  pools = found;
  return found;
}

static cudaError_t zero(void *workspace, cudaStream_t stream) {
  return cudaMemsetAsync(workspace, 0, vsum_cuda_workspace_size(), stream);
}

static cudaError_t new_workspace(pool *from, cudaStream_t stream, void **workspace) {
  if (!from->slab_left) {
    const cudaError_t error = cudaMalloc((void **)&from->slab, SLAB * vsum_cuda_workspace_size());
    if (error) return error;
    from->slab_left = SLAB;
  }
  *workspace = from->slab + --from->slab_left * vsum_cuda_workspace_size();
  return zero(*workspace, stream);
}

static cudaError_t keep(pool *from, cudaStream_t stream, stream_id id, vsum_lease *lease) {
  const cudaError_t error = new_workspace(from, stream, &lease->workspace);
  if (error) return error;
  from->owners[from->kept] = id;
  from->workspaces[from->kept++] = lease->workspace;
  return cudaSuccess;
}

static cudaError_t new_slot(pool *from, cudaStream_t stream, slot **made) {
  slot *fresh = calloc(1, sizeof *fresh);
  if (!fresh) return cudaErrorMemoryAllocation;
  cudaError_t error = new_workspace(from, stream, &fresh->workspace);
  if (!error) error = cudaEventCreateWithFlags(&fresh->last_launch, cudaEventDisableTiming);
  if (error) {
    free(fresh);
    return error;
  }
  fresh->next = from->lent;
  *made = from->lent = fresh;
  return cudaSuccess;
}

/* Takes a workspace whose last launch is on this same stream, or else one that is idle. */
static cudaError_t borrow(pool *from, cudaStream_t stream, stream_id id, vsum_lease *lease) {
  slot *found = from->lent;
  while (found && (found->held || found->last_stream != id)) found = found->next;
  for (slot *other = from->lent; other && !found; other = other->next) {
    if (!other->held && cudaEventQuery(other->last_launch) == cudaSuccess) found = other;
  }
  const cudaError_t error = found ? cudaSuccess : new_slot(from, stream, &found);
  if (error) return error;
  found->held = true;
  found->last_stream = id;
  *lease = (vsum_lease){found->workspace, found};
  return cudaSuccess;
}

static cudaError_t find(pool *from, cudaStream_t stream, stream_id id, vsum_lease *lease) {
  if (!from) return cudaErrorMemoryAllocation;
  for (int i = 0; i < from->kept; ++i) {
    if (from->owners[i] == id) {
      lease->workspace = from->workspaces[i];
      return cudaSuccess;
    }
  }
  /* Allocations and queries would otherwise break a capture under way on some other stream. */
  enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaError_t error = cudaThreadExchangeStreamCaptureMode(&mode);
  if (error) return error;
  error = (from->kept < KEPT ? keep : borrow)(from, stream, id, lease);
  cudaThreadExchangeStreamCaptureMode(&mode);
  return error;
}

/* If the device is full, has the caller's allocator give its cache back. True means: try again. */
static bool made_room(cudaError_t error, const vsum_memory *memory) {
  if (error != cudaErrorMemoryAllocation || !memory->make_room) return false;
  memory->make_room();
  return true;
}

vsum_status vsum_private_cuda_acquire(int device, void *stream, const vsum_memory *memory,
                                      vsum_lease *lease) {
  *lease = (vsum_lease){NULL, NULL};
  enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaError_t error = cudaStreamIsCapturing(stream, &capture);
  if (error || capture != cudaStreamCaptureStatusNone) return vsum_status_of(error);
  stream_id id = 0;
  error = cudaStreamGetId(stream, &id);
  if (error) return vsum_status_of(error);
  for (int tries = 0; tries == 0 || (tries == 1 && made_room(error, memory)); ++tries) {
    pthread_mutex_lock(&lock);
    error = find(pool_of(device), stream, id, lease);
    pthread_mutex_unlock(&lock);
  }
  return vsum_status_of(error);
}

vsum_status vsum_private_cuda_release(const vsum_lease *lease, void *stream) {
  if (!lease->borrowed) return VSUM_OK;
  const cudaError_t error = cudaEventRecord(lease->borrowed->last_launch, stream);
  pthread_mutex_lock(&lock);
  lease->borrowed->held = error != cudaSuccess; /* unmarked, it may never be lent again */
  pthread_mutex_unlock(&lock);
  return vsum_status_of(error);
}

vsum_status vsum_private_cuda_zero(void *workspace, void *stream) {
  return vsum_status_of(zero(workspace, stream));
}
