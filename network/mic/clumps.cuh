// The first half of a pass: from points to counts by row and clump. The twin of clumps.go.
#pragma once

constexpr int NO_ROW = -1, MANY_ROWS = -2;

INLINE bool hasTable(const Problem &problem, Pair pair) {
    return (long long)problem.groups[pair.x] * problem.groups[pair.y] <= problem.tableCells;
}

struct Point {
    int x, y, weight;
};

// A pair as weighted points: its samples, or the cells of its contingency table.
struct Scatter {
    Pair pair; // after swapping
    const int *x, *y, *table;
    int points, height;
    bool swapped;

    INLINE Scatter(const Problem &problem, Pair given, const int *itsTable, bool swap) {
        swapped = swap;
        pair = swap ? Pair{given.y, given.x} : given;
        x = problem.group + (size_t)pair.x * problem.samples;
        y = problem.group + (size_t)pair.y * problem.samples;
        table = hasTable(problem, given) ? itsTable : nullptr;
        height = problem.groups[given.y];
        points = table ? problem.groups[given.x] * height : problem.samples;
    }

    INLINE Point operator[](int i) const {
        if (!table) return {__ldg(x + i), __ldg(y + i), 1};
        int slow = i / height, fast = i % height;
        return {swapped ? fast : slow, swapped ? slow : fast, __ldg(table + i)};
    }
};

// For each row, and then for all rows together, the points in the first 0, 1, 2, ... clumps.
struct Counts {
    const int *values;
    int rows, clumps, stride;
};

// Returns the bin of an item, given the first item of each bin.
INLINE int binOf(int item, const int *cuts, int bins) {
    int bin = 0;
    for (int half; (half = bins / 2) > 0; bins -= half)
        if (cuts[bin + half] <= item) bin += half;
    return bin;
}

// Lists the first group of each clump and then the number of groups. One warp calls it.
INLINE int findClumps(int *first, const int *rowOfX, int groups) {
    int lane = threadIdx.x, clumps = 0;
    for (int group = lane; group - lane < groups; group += WARP) {
        bool opens = group < groups && (group == 0 || rowOfX[group] == MANY_ROWS || rowOfX[group] != rowOfX[group - 1]);
        unsigned opening = __ballot_sync(ALL_LANES, opens);
        if (opens) first[clumps + __popc(opening & ((1u << lane) - 1))] = group;
        clumps += __popc(opening);
    }
    if (lane == 0) first[clumps] = groups;
    __syncwarp();
    return clumps;
}

// Equipartitions the clumps in place. One warp calls it, and tries 32 clumps at once as the start of the next bin.
INLINE int mergeClumps(int *first, int clumps, const int *below, int samples, int most) {
    int lane = threadIdx.x, groups = first[clumps], bins = 1, start = 0;
    for (int clump = 1 + lane; clump - lane < clumps; clump += WARP) {
        bool waiting = clump < clumps;
        int group = waiting ? first[clump] : 0, before = __ldg(below + group);
        int twiceMiddle = before + __ldg(below + (waiting ? first[clump + 1] : 0));
        __syncwarp();
        for (;;) {
            bool opens = waiting && (long long)(twiceMiddle - 2 * start) * (most - bins + 1) >= 2 * (samples - start);
            int opener = __ffs(__ballot_sync(ALL_LANES, opens)) - 1;
            if (opener < 0) break;
            if (lane == opener) first[bins] = group;
            start = __shfl_sync(ALL_LANES, before, opener);
            waiting = waiting && lane > opener;
            bins++;
        }
    }
    __syncwarp();
    if (lane == 0) first[bins] = groups;
    return bins;
}

INLINE void findRows(int *rowOfX, const Scatter &scatter, const int *cuts, int rows, bool tied) {
    for (int i = threadIdx.x; i < scatter.points; i += blockDim.x) {
        Point point = scatter[i];
        if (point.weight == 0) continue;
        int row = binOf(point.y, cuts, rows);
        if (!tied) {
            rowOfX[point.x] = row;
        } else if (int before = atomicCAS(&rowOfX[point.x], NO_ROW, row); before >= 0 && before != row) {
            atomicExch(&rowOfX[point.x], MANY_ROWS);
        }
    }
}

INLINE Counts countClumps(char *workspace, const Layout &layout, const Problem &problem, const Scatter &scatter, int index) {
    __shared__ int found;
    int *counts = (int *)(workspace + layout.counts), *cuts = (int *)(workspace + layout.cuts);
    int *rowOfX = (int *)(workspace + layout.rowOfX), *first = (int *)(workspace + layout.first);
    Pass pass = problem.pass[index];
    int groups = problem.groups[scatter.pair.x], rows = problem.rows[(size_t)scatter.pair.y * problem.passes + index];
    const int *below = problem.below + (size_t)scatter.pair.x * (problem.samples + 1);
    const int *cutsOfY = problem.cuts + (size_t)scatter.pair.y * problem.cutsEach + pass.firstCut;

    for (int i = threadIdx.x; i < rows; i += blockDim.x) cuts[i] = cutsOfY[i];
    for (int i = threadIdx.x; i < groups; i += blockDim.x) rowOfX[i] = NO_ROW;
    for (int i = threadIdx.x; i < (rows + 1) * layout.stride; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    findRows(rowOfX, scatter, cuts, rows, groups < problem.samples);
    __syncthreads();
    if (threadIdx.x < WARP) {
        int clumps = findClumps(first, rowOfX, groups);
        if (clumps > pass.clumps) clumps = mergeClumps(first, clumps, below, problem.samples, pass.clumps);
        if (threadIdx.x == 0) found = clumps;
    }
    __syncthreads();

    int clumps = found;
    for (int i = threadIdx.x; i < scatter.points; i += blockDim.x) {
        Point point = scatter[i];
        if (point.weight == 0) continue;
        int row = rowOfX[point.x] == MANY_ROWS ? binOf(point.y, cuts, rows) : rowOfX[point.x];
        atomicAdd(&counts[row * layout.stride + binOf(point.x, first, clumps) + 1], point.weight);
    }
    for (int t = threadIdx.x; t <= clumps; t += blockDim.x) counts[rows * layout.stride + t] = below[first[t]];
    __syncthreads();
    for (int row = threadIdx.x; row < rows; row += blockDim.x) {
        int4 *fours = (int4 *)(counts + row * layout.stride), sums = {};
        for (int i = 0; i <= clumps / 4; i++) {
            int4 four = fours[i];
            sums.x = sums.w + four.x, sums.y = sums.x + four.y, sums.z = sums.y + four.z, sums.w = sums.z + four.w;
            fours[i] = sums;
        }
    }
    __syncthreads();
    return {counts, rows, clumps, layout.stride};
}
