// CUB's sums, apart from floor.cu because they are slow to build. Each returns a cudaError_t.
#include <cub/device/device_reduce.cuh>

namespace {

struct Plus {
  __host__ __device__ double operator()(double a, double b) const {
    return a + b;
  }
};

}  // namespace

extern "C" int cub_f32(const float *data, int count, float *out, void *scratch, size_t bytes) {
  return cub::DeviceReduce::Sum(scratch, bytes, data, out, count);
}

extern "C" int cub_f64(const float *data, int count, float *out, void *scratch, size_t bytes) {
  return cub::DeviceReduce::Reduce(scratch, bytes, data, out, count, Plus{}, 0.0);
}

extern "C" int cub_doubles(const double *data, int count, double *out, void *scratch,
                           size_t bytes) {
  return cub::DeviceReduce::Sum(scratch, bytes, data, out, count);
}
