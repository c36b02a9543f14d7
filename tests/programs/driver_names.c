/* Compiles only if the numbers and layouts that vsum declares for itself are those of cuda.h. */
#include <cuda.h>

#include "cuda/plan/card.h"
#include "cuda/runtime/driver.h"

#define SAME(ours, theirs) static_assert((size_t)(ours) == (size_t)(theirs), #ours)

SAME(kCudaOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME(kCudaInvalidImage, CUDA_ERROR_INVALID_IMAGE);
SAME(kCudaInvalidContext, CUDA_ERROR_INVALID_CONTEXT);
SAME(kCudaNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
SAME(kCudaUnsupportedPtx, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
SAME(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
SAME(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(kProgrammaticSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);

SAME(kSms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(kMemoryKhz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
SAME(kBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
SAME(kL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
SAME(kThreadsPerSm, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
SAME(kMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(kMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(kSharedBytesPerSm, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
SAME(kFp64Ratio, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO);

SAME(sizeof(vsum_launch_attribute), sizeof(CUlaunchAttribute));
SAME(offsetof(vsum_launch_attribute, value), offsetof(CUlaunchAttribute, value));
SAME(sizeof(vsum_launch_config), sizeof(CUlaunchConfig));
SAME(offsetof(vsum_launch_config, threads), offsetof(CUlaunchConfig, blockDimX));
SAME(offsetof(vsum_launch_config, stream), offsetof(CUlaunchConfig, hStream));
SAME(offsetof(vsum_launch_config, attribute_count), offsetof(CUlaunchConfig, numAttrs));
