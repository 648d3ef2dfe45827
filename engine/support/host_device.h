#pragma once

/// Marks a function that GPU kernels call too, so that the GPU and the host run the same source.
#ifdef __CUDACC__
#define MANTISSA_PORTABLE __host__ __device__
#else
#define MANTISSA_PORTABLE
#endif
