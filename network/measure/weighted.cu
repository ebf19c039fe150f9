// Distances and betweenness in a weighted graph. The rounds work in place: a neighbour's number may
// change while it is read, but it then wakes the reader, and the rounds end at the same numbers either way.
#include "groups.cuh"

constexpr double TIE = 1 + 1e-12;

// A round of Bellman and Ford.
KERNEL void shortenPaths(double2 *distances, uint2 *nextMarked, const uint2 *__restrict__ marked, Search s, int round) {
    int v = globalWarp();
    if (v >= s.g.nodes) return;
    uint2 shorter = make_uint2(0, 0);
    if (isAwake(s, v, round)) {
        double2 *own = distances + (groupStart(s) + v) * WARP + lane(), before = *own, best = before;
        gather<true>(s.g, v, distances + groupStart(s) * WARP, [&](int, int u) { return marked[groupStart(s) + u]; }, INFINITY,
                     [&](double x, double y, double length) { best.x = Min()(best.x, x + length), best.y = Min()(best.y, y + length); });
        if (best.x < before.x || best.y < before.y) *own = best;
        shorter = ballot(best.x < before.x, best.y < before.y);
    }
    if (lane() == 0) nextMarked[groupStart(s) + v] = shorter;
    if (any(shorter)) announce(s, v, round);
}

struct Reach {
    double closeness, total, longest;

    INLINE void add(double distance) {
        if (distance > 0 && distance < INFINITY) closeness += 1 / distance, total += distance, longest = Max()(longest, distance);
    }
};

KERNEL void sumDistances(Reach *reaches, const double2 *distances, int groups, int nodes) {
    int v = globalWarp();
    if (v >= nodes) return;
    Reach reach{};
    for (int group = 0; group < groups; group++) {
        double2 both = distances[((long long)group * nodes + v) * WARP + lane()];
        reach.add(both.x);
        reach.add(both.y);
    }
    reach = {warpReduce(reach.closeness), warpReduce(reach.total), warpReduce(reach.longest, Max())};
    if (lane() == 0) reaches[v] = reach;
}

// Where the group's arcs start in an array with an entry for each group and arc.
INLINE long long groupArcs(const Search &s) { return (long long)blockIdx.y * s.g.offsets[s.g.nodes]; }

INLINE bool leadsOn(double from, double length, double to) { return from < to && from + length <= TIE * to; }

// Finds for each arc the sources whose shortest paths come in along it, or else go out along it.
KERNEL void markArcs(uint2 *onArc, const double2 *__restrict__ distances, Search s, int outward) {
    int v = globalWarp();
    if (v >= s.g.nodes) return;
    distances += groupStart(s) * WARP + lane();
    double2 here = distances[v * WARP];
    for (int base = s.g.offsets[v], end = s.g.offsets[v + 1]; base < end; base += WARP) {
        int arc = min(base + lane(), end - 1), neighbour = s.g.neighbours[arc];
        double ownLength = 1 / (double)s.g.weights[arc];
        uint2 own = make_uint2(0, 0);
#pragma unroll 4
        for (int i = 0; i < min(WARP, end - base); i++) {
            double2 there = distances[__shfl_sync(ALL_LANES, neighbour, i) * WARP];
            double2 from = outward ? here : there, to = outward ? there : here;
            double length = __shfl_sync(ALL_LANES, ownLength, i);
            uint2 set = ballot(leadsOn(from.x, length, to.x), leadsOn(from.y, length, to.y));
            if (lane() == i) own = set;
        }
        if (base + lane() < end) onArc[groupArcs(s) + arc] = own;
    }
}

// Stores a node's numbers, and asks for another round if they are new. Infinity stays equal to itself.
INLINE void update(double2 *own, double2 value, const Search &s, int v, int round) {
    if (!__any_sync(ALL_LANES, value.x != own->x || value.y != own->y)) return;
    *own = value;
    announce(s, v, round);
}

// 1 if v is this lane's x or y source, in the batch that starts at the rank first.
INLINE int2 isSource(const Search &s, int v, int first) {
    int bit = s.rank[v] - first - GROUP * blockIdx.y;
    return make_int2(bit == lane(), bit == lane() + WARP);
}

// Rounds count from 0, so that all nodes are awake in the first.
KERNEL void countWeightedPaths(double2 *paths, const uint2 *__restrict__ inward, Search s, int first, int round) {
    int v = globalWarp();
    if (v >= s.g.nodes || !isAwake(s, v, round)) return;
    double2 sum = sumNeighbours(s, v, paths, [&](int arc, int) { return inward[groupArcs(s) + arc]; });
    int2 source = isSource(s, v, first);
    update(paths + (groupStart(s) + v) * WARP + lane(), make_double2(sum.x + source.x, sum.y + source.y), s, v, round);
}

// A node's share is (1 + dependency) / paths.
KERNEL void findWeightedDependencies(double *dependency, double2 *shares, const double2 *paths, const uint2 *__restrict__ outward,
                                     Search s, int first, int round) {
    int v = globalWarp();
    if (v >= s.g.nodes || !isAwake(s, v, round)) return;
    long long own = (groupStart(s) + v) * WARP + lane();
    double2 onward = sumNeighbours(s, v, shares, [&](int arc, int) { return outward[groupArcs(s) + arc]; }), count = paths[own];
    int2 source = isSource(s, v, first);
    double sum = warpReduce((source.x ? 0 : count.x * onward.x) + (source.y ? 0 : count.y * onward.y));
    if (lane() == 0) dependency[groupStart(s) + v] = sum;
    update(shares + own, make_double2(1 / count.x + onward.x, 1 / count.y + onward.y), s, v, round);
}
