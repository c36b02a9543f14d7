#include "cuda/runtime/driver.h"
#include "vsum.h"

const char *vsum_status_message(vsum_status status) {
  switch (status) {
    case VSUM_OK:
      return "success";
    case VSUM_ERROR_POINTER:
      return "vsum: a pointer argument is null or misaligned; align it to the type it points to";
    case VSUM_ERROR_INPUT_TYPE:
      return "vsum: an input's dtype is not supported by this call; the short forms take VSUM_F32, "
             "VSUM_BF16 or VSUM_F16, and a vsum_reduction any numbers, or one input of totals, "
             "which for a variance are moments";
    case VSUM_ERROR_RESULT_TYPE:
      return "vsum: out_dtype is not supported by this call; use VSUM_F32 or VSUM_F64, or in a "
             "vsum_reduction a 16-bit float or a total wide enough for the terms, which for a "
             "variance is moments";
    case VSUM_ERROR_SHAPE:
      return "vsum: a count, ndim or size is negative, or the strides leave the address space or "
             "make outputs overlap; pass the true shape, and give each output a place of its own";
    case VSUM_ERROR_TOO_LARGE:
      return "vsum: an input, a list or out has more than 2^40 elements; reduce it in pieces";
    case VSUM_ERROR_STATE:
      return "vsum: a state's words are out of range; start from zero bytes, and add at most 2^21 "
             "states word by word";
    case VSUM_ERROR_WORKSPACE:
      return "vsum: the workspace is null, misaligned or short; pass vsum_cuda_workspace_size() "
             "zeroed bytes, aligned to 16";
    case VSUM_ERROR_NO_CUDA:
      return "vsum: there is no CUDA driver (libcuda.so.1), or it is older than CUDA 12; install "
             "NVIDIA's driver, or sum on the CPU";
    case VSUM_ERROR_REDUCTION:
      return "vsum: the reduction's size, function, count, kept or divisor is wrong; give a dot "
             "two inputs of equal sizes, keep no dimension of a list, and keep all those of totals";
    case VSUM_ERROR_SCRATCH:
      return "vsum: scratch is null, misaligned or short; pass as many bytes as "
             "the call's _scratch_size function gives, aligned to 16";
    case VSUM_ERROR_SCATTER:
      return "vsum: the scatter's size, dim, types or shapes are wrong; give x and source one "
             "floating type and index VSUM_I64 or VSUM_I32, give index and source x's sizes in "
             "every dimension but dim, negate none, and keep x's strides if out is x";
    case VSUM_ERROR_MAP:
      return "vsum: the map's size, types, sizes, axes or divisor are wrong; give it a batch, "
             "channels "
             "and one to three axes, as vsum.h describes";
    case VSUM_ERROR_CUMSUM:
      return "vsum: the running sum's size, dim, types or strides are wrong; give them as vsum.h "
             "describes";
    case VSUM_ERROR_PRODUCT:
      return "vsum: the product's size, types or shapes are wrong; give them as vsum.h describes";
    case VSUM_ERROR_WEIGHTED:
      return "vsum: the weighted sum's or sampling's size, types, shapes or options are wrong; "
             "give them as vsum.h "
             "describes";
    case VSUM_ERROR_INDEX:
      return "vsum: an index is out of range; keep each at least 0 and below x's size along dim";
    case VSUM_ERROR_MEMORY:
      return "vsum: out of host memory; free some, or scatter into a part of x at a time";
    case VSUM_ERROR_OPTION:
      return "vsum: where, skip_nan, correction or mean does not suit this reduction; give a "
             "variance, where or skip_nan one input, make where VSUM_BOOL of that input's sizes, "
             "keep correction within 2^61, and give mean only to a variance that is rounded";
    case VSUM_ERROR_NO_NVRTC:
      return "vsum: NVRTC 12 or 13, which compiles the GPU's kernels, was not found; install a "
             "CUDA "
             "build of torch, or for a C program NVIDIA's package cuda-nvrtc or the toolkit, and "
             "put the folder of libnvrtc.so.12 or .13 on LD_LIBRARY_PATH";
    case VSUM_ERROR_COMPILE:
      return "vsum: NVRTC did not compile a kernel, and its log is on stderr; check that "
             "libnvrtc-builtins lies beside libnvrtc, and that both are of CUDA 12.6 or later";
    default:
      return status > VSUM_ERROR_CUDA ? vsum_cuda_error_text(status - VSUM_ERROR_CUDA)
                                      : "vsum: unknown status";
  }
}
