// The pairs of nodes that the kernels of pearson.cu list and those of pairs.cu choose from.
#pragma once
#include "../internal/cuda/common.cuh"

struct __align__(16) Pair {
    int u, v;
    double value;
};

// Gives each lane of a full warp the sum of the values of the lanes up to itself.
INLINE int warpScan(int value) {
    for (int lanes = 1; lanes < WARP; lanes *= 2) {
        int below = __shfl_up_sync(ALL_LANES, value, lanes);
        if (threadIdx.x % WARP >= lanes) value += below;
    }
    return value;
}

// Takes places at the end of a list for each lane of a full warp, and returns the lane's first.
INLINE long long reserve(unsigned long long *length, int places) {
    int end = warpScan(places);
    unsigned long long first = 0;
    if (threadIdx.x % WARP == WARP - 1 && end > 0) first = atomicAdd(length, (unsigned long long)end);
    return __shfl_sync(ALL_LANES, first, WARP - 1) + end - places;
}
