// From a pair's results to its scores. The twin of plan.summarise.
#pragma once

struct Cell {
    int results[2], mirror, narrow;
    double log2Size;

    INLINE double value(const double *all) const { return Max{}(all[results[0]], all[results[1]]); }
};

struct Scores {
    double mic, mas, mev, mcn, generalMCN, tic, meanTIC;
};

// A warp for each pair. share is 1 - epsilon.
KERNEL void summarise(Scores *scores, const double *results, int pairs, int resultsEach, const Cell *cells, int count,
                      double share, double slack) {
    int pair = globalThread() / WARP, lane = threadIdx.x % WARP;
    if (pair >= pairs) return;
    results += (size_t)pair * 2 * resultsEach;
    double mic = 0, mas = 0, mev = 0, tic = 0, mcn = INFINITY, generalMCN = INFINITY;
    for (int i = lane; i < count; i += WARP) {
        double value = cells[i].value(results);
        mic = Max{}(mic, value);
        mas = Max{}(mas, value - cells[cells[i].mirror].value(results));
        mev = Max{}(mev, value * cells[i].narrow);
        tic += value;
    }
    mic = warpReduce(mic, Max{});
    for (int i = lane; i < count; i += WARP) {
        double reach = cells[i].value(results) + slack;
        if (reach >= share * mic) mcn = Min{}(mcn, cells[i].log2Size);
        if (reach >= mic * mic) generalMCN = Min{}(generalMCN, cells[i].log2Size);
    }
    mas = warpReduce(mas, Max{}), mev = warpReduce(mev, Max{}), tic = warpReduce(tic);
    mcn = warpReduce(mcn, Min{}), generalMCN = warpReduce(generalMCN, Min{});
    if (lane == 0) scores[pair] = {mic, mas, mev, mcn, generalMCN, tic, tic / count};
}
