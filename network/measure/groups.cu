// Starting the groups, and betweenness in a binary graph.
#include "groups.cuh"

// Sets each number to atSource or elsewhere, and marks the sources.
KERNEL void startGroups(double2 *numbers, uint2 *marked, uint2 *unseen, Search s, int first, double atSource, double elsewhere) {
    int v = globalWarp();
    if (v >= s.g.nodes) return;
    long long at = groupStart(s) + v;
    int base = first + GROUP * blockIdx.y, bit = s.rank[v] - base, count = s.size[v] - base;
    uint2 own = make_uint2(onlyBit(bit), onlyBit(bit - WARP));
    numbers[at * WARP + lane()] = make_double2(mine(own.x) ? atSource : elsewhere, mine(own.y) ? atSource : elsewhere);
    if (any(own)) wakeNeighbours(s.awake + groupStart(s), s.g, v, 1);
    if (lane() != 0) return;
    marked[at] = own;
    unseen[at] = make_uint2(lowBits(count) & ~own.x, lowBits(count - WARP) & ~own.y);
}

INLINE double2 sumMarked(const Search &s, int v, const double2 *numbers, const uint2 *__restrict__ marked, uint2 wanted) {
    marked += groupStart(s);
    return sumNeighbours(s, v, numbers, [&](int, int u) {
        uint2 set = marked[u];
        return make_uint2(set.x & wanted.x, set.y & wanted.y);
    });
}

// Counts the shortest paths to the nodes at a distance. A node's span is the least and the greatest of its distances.
KERNEL void countPaths(double2 *paths, int2 *distances, int2 *spans, uint2 *unseen, uint2 *nextMarked,
                       const uint2 *marked, Search s, int distance) {
    int v = globalWarp();
    if (v >= s.g.nodes) return;
    long long at = groupStart(s) + v, own = at * WARP + lane();
    uint2 wanted = unseen[at], fresh = make_uint2(0, 0);
    if (any(wanted) && isAwake(s, v, distance)) {
        double2 sum = sumMarked(s, v, paths, marked, wanted);
        if (sum.x > 0) paths[own].x = sum.x, distances[own].x = distance;
        if (sum.y > 0) paths[own].y = sum.y, distances[own].y = distance;
        fresh = ballot(sum.x > 0, sum.y > 0);
    }
    if (any(fresh) && lane() == 0) {
        unseen[at] = make_uint2(wanted.x & ~fresh.x, wanted.y & ~fresh.y);
        spans[at] = make_int2(spans[at].x ? spans[at].x : distance, distance);
    }
    if (lane() == 0) nextMarked[at] = fresh;
    if (any(fresh)) announce(s, v, distance);
}

// The way back, for the nodes at a distance: replaces each count of paths by (1 + dependency) / count.
KERNEL void addDependencies(double *dependency, double2 *paths, uint2 *nextMarked, const uint2 *marked,
                            const int2 *distances, const int2 *spans, Search s, int distance) {
    int v = globalWarp();
    if (v >= s.g.nodes) return;
    long long at = groupStart(s) + v, own = at * WARP + lane();
    uint2 here = make_uint2(0, 0);
    if (spans[at].x <= distance && distance <= spans[at].y) here = ballot(distances[own].x == distance, distances[own].y == distance);
    if (lane() == 0) nextMarked[at] = here;
    if (!any(here)) return;
    double2 onward = sumMarked(s, v, paths, marked, here), count = paths[own];
    double sum = 0;
    if (mine(here.x)) sum += count.x * onward.x, paths[own].x = 1 / count.x + onward.x;
    if (mine(here.y)) sum += count.y * onward.y, paths[own].y = 1 / count.y + onward.y;
    sum = warpReduce(sum);
    if (lane() == 0) dependency[at] += sum;
}

KERNEL void sumGroups(double *sums, const double *parts, int groups, int nodes) {
    long long v = globalThread();
    if (v >= nodes) return;
    double sum = 0;
    for (int group = 0; group < groups; group++) sum += parts[(long long)group * nodes + v];
    sums[v] = sum;
}
