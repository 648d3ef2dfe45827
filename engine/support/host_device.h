#pragma once

/// Marks a function that GPU kernels call too, so that the GPU and the host run the same source.
#ifdef __CUDACC__
#define MANTISSA_PORTABLE __host__ __device__
#else
#define MANTISSA_PORTABLE
#endif

/// The same, for a function that a kernel must inline, or must not. The host's compiler is left to choose.
#ifdef __CUDACC__
#define MANTISSA_INLINE __host__ __device__ __forceinline__
#define MANTISSA_OUT_OF_LINE [[gnu::noinline]] __host__ __device__ inline
#else
#define MANTISSA_INLINE inline
#define MANTISSA_OUT_OF_LINE inline
#endif
