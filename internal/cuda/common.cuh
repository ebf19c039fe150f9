// Helpers for all kernels. Sums run in a fixed order, so that they repeat bit for bit.
#pragma once

#define KERNEL extern "C" __global__
#define INLINE __device__ __forceinline__

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// The index of a thread in a launch along x.
INLINE long long globalThread() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }

struct Add {
    template <typename T> INLINE T operator()(T a, T b) const { return a + b; }
};
struct Min {
    template <typename T> INLINE T operator()(T a, T b) const { return b < a ? b : a; }
};
struct Max {
    template <typename T> INLINE T operator()(T a, T b) const { return b > a ? b : a; }
};

// Gives every lane of a full warp the combination of all their values.
template <typename T, typename Op = Add> INLINE T warpReduce(T value, Op op = {}) {
    for (int lanes = WARP / 2; lanes > 0; lanes /= 2) value = op(value, __shfl_xor_sync(ALL_LANES, value, lanes));
    return value;
}

// The same for a block of whole warps, all of whose threads must call it.
template <typename T, typename Op = Add> INLINE T blockReduce(T value, Op op = {}) {
    __shared__ T ofWarp[WARP];
    int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    int warps = blockDim.x * blockDim.y * blockDim.z / WARP;
    value = warpReduce(value, op);
    __syncthreads(); // an earlier call may still be reading
    if (thread % WARP == 0) ofWarp[thread / WARP] = value;
    __syncthreads();
    value = ofWarp[0];
    for (int warp = 1; warp < warps; warp++) value = op(value, ofWarp[warp]);
    return value;
}
