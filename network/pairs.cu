// Choosing from a list of pairs, and turning it into compressed sparse rows.
// The list's order varies from run to run; no result depends on it.
#include "pairs.cuh"

constexpr int BINS = 4096;
constexpr int WINDOW_WORDS = 2048; // of the bitmap that sorts a row

KERNEL void countBins(int *counts, const Pair *pairs, int count, double lo, double binsPerUnit) {
    __shared__ int ofBlock[BINS];
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) ofBlock[bin] = 0;
    __syncthreads();
    for (long long i = globalThread(); i < count; i += gridDim.x * blockDim.x) {
        double value = pairs[i].value;
        if (value >= lo) atomicAdd(&ofBlock[(int)fmin((value - lo) * binsPerUnit, BINS - 1.0)], 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
        if (ofBlock[bin]) atomicAdd(&counts[bin], ofBlock[bin]);
}

// totals gets the numbers of pairs within the range and above it. Those past the capacity are only counted.
KERNEL void pickWithin(Pair *picked, unsigned long long *totals, int capacity, const Pair *pairs, int count, double lo, double hi) {
    int higher = 0;
    for (long long i = globalThread(); i < count; i += gridDim.x * blockDim.x) {
        Pair p = pairs[i];
        higher += p.value > hi;
        if (p.value < lo || p.value > hi) continue;
        long long place = atomicAdd(&totals[0], 1ull);
        if (place < capacity) picked[place] = p;
    }
    higher = blockReduce(higher);
    if (threadIdx.x == 0) atomicAdd(&totals[1], (unsigned long long)higher);
}

// Reads the thread's pair, and tells whether the cut keeps it.
INLINE bool readKept(Pair &p, const Pair *pairs, int count, Pair cut) {
    if (globalThread() >= count) return false;
    p = pairs[globalThread()];
    return p.value > cut.value || (p.value == cut.value && (p.u < cut.u || (p.u == cut.u && p.v <= cut.v)));
}

KERNEL void countDegrees(int *degrees, const Pair *pairs, int count, Pair cut) {
    Pair p;
    if (readKept(p, pairs, count, cut)) atomicAdd(&degrees[p.u], 1), atomicAdd(&degrees[p.v], 1);
}

// Fills each row from its end, counting its degree down.
KERNEL void fillRows(int *unsorted, int *degrees, const int *offsets, const Pair *pairs, int count, Pair cut) {
    Pair p;
    if (!readKept(p, pairs, count, cut)) return;
    unsorted[offsets[p.u] + atomicSub(&degrees[p.u], 1) - 1] = p.v;
    unsorted[offsets[p.v] + atomicSub(&degrees[p.v], 1) - 1] = p.u;
}

// One block a row: sets a bit for each neighbour, and reads the bits back in order.
KERNEL void sortRows(int *neighbours, const int *unsorted, const int *offsets, int nodes) {
    __shared__ unsigned bitmap[WINDOW_WORDS];
    __shared__ int ofWarp[WARP];
    int start = offsets[blockIdx.x], end = offsets[blockIdx.x + 1], done = start;
    for (int base = 0; done < end; base += 32 * WINDOW_WORDS) {
        int words = min(WINDOW_WORDS, (nodes - base + 31) / 32);
        for (int w = threadIdx.x; w < words; w += blockDim.x) bitmap[w] = 0;
        __syncthreads();
        for (int i = start + threadIdx.x; i < end; i += blockDim.x) {
            unsigned bit = unsorted[i] - base;
            if (bit < 32 * WINDOW_WORDS) atomicOr(&bitmap[bit / 32], 1u << bit % 32);
        }
        __syncthreads();

        int share = (words + blockDim.x - 1) / blockDim.x | 1; // odd, to spread the threads over the banks
        int lo = threadIdx.x * share, hi = min(lo + share, words), found = 0;
        for (int w = lo; w < hi; w++) found += __popc(bitmap[w]);
        int upTo = warpScan(found), place = done + upTo - found;
        if (threadIdx.x % WARP == WARP - 1) ofWarp[threadIdx.x / WARP] = upTo;
        __syncthreads();
        for (int warp = 0; warp < blockDim.x / WARP; warp++) {
            if (warp < threadIdx.x / WARP) place += ofWarp[warp];
            done += ofWarp[warp];
        }
        for (int w = lo; w < hi; w++)
            for (unsigned bits = bitmap[w]; bits; bits &= bits - 1) neighbours[place++] = base + 32 * w + __ffs(bits) - 1;
        __syncthreads();
    }
}

INLINE int placeOf(const int *neighbours, const int *offsets, int from, int to) {
    int lo = offsets[from], hi = offsets[from + 1];
    while (lo < hi) {
        int middle = lo + (hi - lo) / 2;
        if (neighbours[middle] < to) lo = middle + 1;
        else hi = middle;
    }
    return lo;
}

KERNEL void placeWeights(float *weights, const int *neighbours, const int *offsets, const Pair *pairs, int count, Pair cut) {
    Pair p;
    if (!readKept(p, pairs, count, cut)) return;
    weights[placeOf(neighbours, offsets, p.u, p.v)] = p.value;
    weights[placeOf(neighbours, offsets, p.v, p.u)] = p.value;
}
