// A graph in compressed sparse rows, for kernels that give a warp to each row.
#pragma once
#include "../../../internal/cuda/common.cuh"

constexpr int WARPS = 4; // in a block

struct Graph {
    const int *offsets, *neighbours;
    const float *weights; // null in a binary graph
    int nodes;

    INLINE int degree(int v) const { return offsets[v + 1] - offsets[v]; }
};

INLINE int lane() { return threadIdx.x % WARP; }
INLINE int warpInBlock() { return threadIdx.x / WARP; }
INLINE int globalWarp() { return globalThread() / WARP; }

// The number of lanes before this one that have a bit in the ballot.
INLINE int lanesBefore(unsigned ballot) { return __popc(ballot & ((1u << lane()) - 1)); }

// The first index in [lo, hi) whose value is at least the one given, or hi.
INLINE int lowerBound(const int *ascending, int lo, int hi, int value) {
    while (lo < hi) {
        int middle = lo + (hi - lo) / 2;
        if (ascending[middle] < value) lo = middle + 1;
        else hi = middle;
    }
    return lo;
}
