// sum_kernel, with the library's sources and its sink.
#pragma once

#include "cuda/kernels/finish/sink.cuh"
#include "cuda/kernels/sources/sources.cuh"
#include "cuda/kernels/whole/sum.cuh"
