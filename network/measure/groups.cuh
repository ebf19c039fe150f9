// Searches that keep a number for each source at each node: counts of paths
// for betweenness, and distances in a weighted graph. Sources go in groups of 64,
// two for each lane, and blockIdx.y is the group. Blocks start in the order of x,
// so the GPU works on one group at a time, and that group's numbers stay in the L2 cache.
#pragma once
#include "search.cuh"

constexpr int GROUP = 2 * WARP;

// A set of a group's sources is a uint2, whose x and y have a bit for each lane's x and y.
INLINE uint2 ballot(bool x, bool y) { return make_uint2(__ballot_sync(ALL_LANES, x), __ballot_sync(ALL_LANES, y)); }
INLINE bool mine(unsigned bits) { return bits >> lane() & 1; }
INLINE bool any(uint2 set) { return set.x | set.y; }

// Where the group's nodes start in an array with an entry for each group and node.
INLINE long long groupStart(const Search &s) { return (long long)blockIdx.y * s.g.nodes; }

// Calls take(x, y, length) with this lane's numbers at each neighbour of v, in their order.
// Only the numbers of sourcesOf(arc, neighbour) are loaded; the others read as absent.
template <bool WEIGHTED, typename SourcesOf, typename Take>
INLINE void gather(const Graph &g, int v, const double2 *numbers, SourcesOf sourcesOf, double absent, Take take) {
    constexpr int AT_ONCE = 4;
    __shared__ uint4 listed[WARPS][WARP + AT_ONCE];
    __shared__ double lengths[WARPS][WEIGHTED ? WARP + AT_ONCE : 1];
    uint4 *list = listed[warpInBlock()];
    unsigned own = 1u << lane();
    int end = g.offsets[v + 1];
    for (int base = g.offsets[v]; base < end; base += WARP) {
        int u = lane() < end - base ? g.neighbours[base + lane()] : -1;
        uint2 set = u >= 0 ? sourcesOf(base + lane(), u) : make_uint2(0, 0);
        unsigned useful = __ballot_sync(ALL_LANES, any(set));
        if (!useful) continue;
        int count = __popc(useful);
        if (any(set)) list[lanesBefore(useful)] = make_uint4(set.x, set.y, set.x | set.y, u * WARP);
        if (WEIGHTED && any(set)) lengths[warpInBlock()][lanesBefore(useful)] = 1 / (double)g.weights[base + lane()];
        if (lane() < AT_ONCE) list[count + lane()] = make_uint4(0, 0, 0, 0);
        __syncwarp();
        for (int i = 0; i < count; i += AT_ONCE) {
            uint4 entries[AT_ONCE];
            double2 loaded[AT_ONCE];
            for (int k = 0; k < AT_ONCE; k++) {
                entries[k] = list[i + k];
                loaded[k] = entries[k].z & own ? numbers[entries[k].w + lane()] : make_double2(absent, absent);
            }
            for (int k = 0; k < AT_ONCE; k++)
                take(entries[k].x & own ? loaded[k].x : absent, entries[k].y & own ? loaded[k].y : absent,
                     WEIGHTED ? lengths[warpInBlock()][min(i + k, count - 1)] : 0);
        }
        __syncwarp();
    }
}

INLINE bool isAwake(const Search &s, int v, int round) { return __any_sync(ALL_LANES, s.awake[groupStart(s) + v] >= round); }

template <typename SourcesOf> INLINE double2 sumNeighbours(const Search &s, int v, const double2 *numbers, SourcesOf sourcesOf) {
    double2 sum = make_double2(0, 0);
    gather<false>(s.g, v, numbers + groupStart(s) * WARP, sourcesOf, 0, [&](double x, double y, double) { sum.x += x, sum.y += y; });
    return sum;
}

// Asks for another round, in which v's neighbours look again.
INLINE void announce(const Search &s, int v, int round) {
    wakeNeighbours(s.awake + groupStart(s), s.g, v, round + 1);
    if (lane() == 0 && *s.found == 0) *s.found = 1;
}
