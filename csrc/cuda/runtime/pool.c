/* Workspaces for callers that only know their stream.
 *
 * A device's first streams each keep one for good, which costs a call nothing. Nothing says when a
 * stream is destroyed, so later ones borrow instead: an event marks each workspace's last launch,
 * and the pool grows only with the number of streams that are busy at once. */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "cuda/runtime/driver.h"
#include "vsum_pool.h"

enum {
  KEPT = 192, /* more than PyTorch's own pool of streams */
  SLAB = 16   /* workspaces in one allocation */
};

typedef unsigned long long stream_id;

typedef struct vsum_slot {
  void *workspace;
  stream_id last_stream;
  void *last_launch;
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

static int zero(void *workspace, void *stream) {
  return vsum_cuda.cuMemsetD8Async(workspace, 0, vsum_cuda_workspace_size(), stream);
}

static int new_workspace(pool *from, void *stream, void **workspace) {
  if (!from->slab_left) {
    const int error =
        vsum_cuda.cuMemAlloc_v2((void **)&from->slab, SLAB * vsum_cuda_workspace_size());
    if (error) return error;
    from->slab_left = SLAB;
  }
  *workspace = from->slab + --from->slab_left * vsum_cuda_workspace_size();
  return zero(*workspace, stream);
}

static int keep(pool *from, void *stream, stream_id id, vsum_lease *lease) {
  const int error = new_workspace(from, stream, &lease->workspace);
  if (error) return error;
  from->owners[from->kept] = id;
  from->workspaces[from->kept++] = lease->workspace;
  return 0;
}

static int new_slot(pool *from, void *stream, slot **made) {
  slot *fresh = calloc(1, sizeof *fresh);
  if (!fresh) return kCudaOutOfMemory;
  int error = new_workspace(from, stream, &fresh->workspace);
  if (!error) error = vsum_cuda.cuEventCreate(&fresh->last_launch, kEventWithoutTiming);
  if (error) {
    free(fresh);
    return error;
  }
  fresh->next = from->lent;
  *made = from->lent = fresh;
  return 0;
}

/* Takes a workspace whose last launch is on this same stream, or else one that is idle. */
static int borrow(pool *from, void *stream, stream_id id, vsum_lease *lease) {
  slot *found = from->lent;
  while (found && (found->held || found->last_stream != id)) found = found->next;
  for (slot *other = from->lent; other && !found; other = other->next) {
    if (!other->held && !vsum_cuda.cuEventQuery(other->last_launch)) found = other;
  }
  const int error = found ? 0 : new_slot(from, stream, &found);
  if (error) return error;
  found->held = true;
  found->last_stream = id;
  *lease = (vsum_lease){found->workspace, found};
  return 0;
}

static int find(pool *from, void *stream, stream_id id, vsum_lease *lease) {
  if (!from) return kCudaOutOfMemory;
  for (int i = 0; i < from->kept; ++i) {
    if (from->owners[i] == id) {
      lease->workspace = from->workspaces[i];
      return 0;
    }
  }
  /* Allocations and queries would otherwise break a capture under way on some other stream. */
  int mode = kRelaxedCapture;
  int error = vsum_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  if (error) return error;
  error = (from->kept < KEPT ? keep : borrow)(from, stream, id, lease);
  vsum_cuda.cuThreadExchangeStreamCaptureMode(&mode);
  return error;
}

/* If the device is full, has the caller's allocator give its cache back. True means: try again. */
static bool made_room(int error, const vsum_memory *memory) {
  if (error != kCudaOutOfMemory || !memory->make_room) return false;
  memory->make_room();
  return true;
}

vsum_status vsum_private_cuda_acquire(int device, void *stream, const vsum_memory *memory,
                                      vsum_lease *lease) {
  *lease = (vsum_lease){NULL, NULL};
  int current = 0, capturing = 0;
  const vsum_status status = vsum_current_device(device, &current);
  if (status) return status;
  int error = vsum_cuda.cuStreamIsCapturing(stream, &capturing);
  if (error || capturing) return vsum_status_of(error);
  stream_id id = 0;
  error = vsum_cuda.cuStreamGetId(stream, &id);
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
  const int error = vsum_cuda.cuEventRecord(lease->borrowed->last_launch, stream);
  pthread_mutex_lock(&lock);
  lease->borrowed->held = error != 0; /* unmarked, it may never be lent again */
  pthread_mutex_unlock(&lock);
  return vsum_status_of(error);
}

vsum_status vsum_private_cuda_zero(void *workspace, void *stream) {
  return vsum_status_of(zero(workspace, stream));
}
