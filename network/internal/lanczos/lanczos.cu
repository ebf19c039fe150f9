#include "../resident/graph.cuh"

// next = (A - diagonal)·current - beta·previous, with a warp for each row.
KERNEL void multiplySparse(double *__restrict__ next, const double *__restrict__ current, const double *previous,
                           const double *beta, Graph g, const double *diagonal) {
    int v = globalWarp();
    if (v >= g.nodes) return;
    double sum = 0;
    int begin = g.offsets[v] + lane(), end = g.offsets[v + 1];
    if (g.weights) {
#pragma unroll 4
        for (int arc = begin; arc < end; arc += WARP) sum += current[g.neighbours[arc]] * g.weights[arc];
    } else {
#pragma unroll 8
        for (int arc = begin; arc < end; arc += WARP) sum += current[g.neighbours[arc]];
    }
    sum = warpReduce(sum);
    if (lane() == 0) next[v] = sum - diagonal[v] * current[v] - *beta * previous[v];
}

constexpr int BLOCK = WARP * WARP;

// Gives all threads of a full block the sums of their pairs. Calls that follow one another take turns with their scratch.
INLINE double2 blockSums(double2 pair, double2 *ofWarp) {
    pair = {warpReduce(pair.x), warpReduce(pair.y)};
    if (lane() == 0) ofWarp[threadIdx.x / WARP] = pair;
    __syncthreads();
    return {warpReduce(ofWarp[lane()].x), warpReduce(ofWarp[lane()].y)};
}

// Subtracts the outer product's share from next, makes it orthogonal to current and of
// length 1, and returns alpha and beta. One block does it all, and each thread keeps to its own entries.
INLINE double2 finish(double *next, const double *current, const double *outer, int nodes) {
    __shared__ double2 ofWarp[2][WARP];
    double2 sums = {};
#pragma unroll 4
    for (int v = threadIdx.x; v < nodes; v += BLOCK) sums = {sums.x + outer[v] * current[v], sums.y + next[v] * current[v]};
    sums = blockSums(sums, ofWarp[0]);
    double along = sums.x, alpha = sums.y - along * along, squares = 0;
#pragma unroll 4
    for (int v = threadIdx.x; v < nodes; v += BLOCK) {
        double value = next[v] - along * outer[v] - alpha * current[v];
        next[v] = value;
        squares += value * value;
    }
    double beta = sqrt(blockSums({squares, 0}, ofWarp[1]).x), scale = beta > 0 ? 1 / beta : 0;
#pragma unroll 4
    for (int v = threadIdx.x; v < nodes; v += BLOCK) next[v] *= scale;
    return {alpha, beta};
}

KERNEL void __launch_bounds__(BLOCK) finishStep(double *__restrict__ next, double2 *step, double *latestBeta,
                                                const double *__restrict__ current, const double *__restrict__ outer, int nodes) {
    double2 found = finish(next, current, outer, nodes);
    if (threadIdx.x == 0) *step = found, *latestBeta = found.y;
}

// Takes the steps from lo up to hi in one block, for a graph whose step is quicker than a launch. Its rows are short.
// The last two vectors lie in shared memory, where a scattered read costs far less than in the cache.
KERNEL void __launch_bounds__(BLOCK) takeSteps(double *vectors, double2 *steps, double *latestBeta, Graph g, const double *__restrict__ diagonal,
                                               const double *__restrict__ outer, int lo, int hi, int slots) {
    constexpr int LANES = 2; // to a row
    extern __shared__ double lastTwo[];
    auto vector = [&](int j) { return vectors + (long long)(j % slots) * g.nodes; };
    double *current = lastTwo, *other = lastTwo + g.nodes; // the previous one, and then the next
    for (int v = threadIdx.x; v < g.nodes; v += BLOCK) current[v] = vector(lo)[v], other[v] = vector(max(lo - 1, 0))[v];
    double beta = *latestBeta;
    for (int j = lo; j < hi; j++) {
        __syncthreads();
        for (int first = 0; first < g.nodes; first += BLOCK / LANES) {
            int v = first + threadIdx.x / LANES;
            double sum = 0;
            if (v < g.nodes) {
                int begin = __ldg(g.offsets + v) + threadIdx.x % LANES, end = __ldg(g.offsets + v + 1);
#pragma unroll 4
                for (int arc = begin; arc < end; arc += LANES) sum += current[__ldg(g.neighbours + arc)] * (g.weights ? __ldg(g.weights + arc) : 1);
            }
            sum += __shfl_xor_sync(ALL_LANES, sum, 1);
            if (v < g.nodes && threadIdx.x % LANES == 0) other[v] = sum - diagonal[v] * current[v] - beta * other[v];
        }
        __syncthreads();
        double2 step = finish(other, current, outer, g.nodes);
        double *kept = vector(j + 1), *next = other;
        for (int v = threadIdx.x; v < g.nodes; v += BLOCK) kept[v] = next[v];
        if (threadIdx.x == 0) steps[j - lo] = step, *latestBeta = step.y;
        beta = step.y, other = current, current = next;
    }
}

KERNEL void combineVectors(double *sum, const double *vectors, const double *weights, int first, int count, int slots, int nodes) {
    long long v = globalThread();
    if (v >= nodes) return;
    double total = 0;
    for (int i = 0; i < count; i++) total += weights[i] * vectors[(long long)((first + i) % slots) * nodes + v];
    sum[v] = total;
}
