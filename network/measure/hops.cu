// Breadth-first search from 4,096 sources at once: each lane of a node's warp has the bits of 128.
#include "search.cuh"

constexpr int LANE_SOURCES = 128;

INLINE uint4 operator|(uint4 a, uint4 b) { return make_uint4(a.x | b.x, a.y | b.y, a.z | b.z, a.w | b.w); }
INLINE uint4 without(uint4 a, uint4 b) { return make_uint4(a.x & ~b.x, a.y & ~b.y, a.z & ~b.z, a.w & ~b.w); }
INLINE bool any(uint4 a) { return a.x | a.y | a.z | a.w; }

// A node's frontier holds something only where its flag in active is set.
KERNEL void startHops(uint4 *unseen, uint4 *frontier, bool *active, double *closeness, Search s, int first) {
    int v = globalWarp();
    if (v >= s.g.nodes) return;
    int base = first + LANE_SOURCES * lane(), count = s.size[v] - base, bit = s.rank[v] - base;
    uint4 own = make_uint4(onlyBit(bit), onlyBit(bit - 32), onlyBit(bit - 64), onlyBit(bit - 96));
    unseen[globalThread()] = without(make_uint4(lowBits(count), lowBits(count - 32), lowBits(count - 64), lowBits(count - 96)), own);
    frontier[globalThread()] = own;
    bool isSource = __any_sync(ALL_LANES, any(own));
    if (isSource) wakeNeighbours(s.awake, s.g, v, 1);
    if (lane() == 0) active[v] = isSource, closeness[v] = 0;
}

// Returns the wanted sources that no neighbour's frontier has.
INLINE uint4 pull(uint4 wanted, const uint4 *__restrict__ frontier, const bool *__restrict__ active, const Graph &g, int v) {
    constexpr int AT_ONCE = 8;
    __shared__ int listed[WARPS][WARP];
    int *list = listed[warpInBlock()], end = g.offsets[v + 1];
    for (int base = g.offsets[v]; base < end && __any_sync(ALL_LANES, any(wanted)); base += WARP) {
        int u = lane() < end - base ? g.neighbours[base + lane()] : -1;
        bool news = u >= 0 && active[u];
        unsigned ballot = __ballot_sync(ALL_LANES, news);
        if (news) list[lanesBefore(ballot)] = u;
        __syncwarp();
        for (int i = 0, count = __popc(ballot); i < count && any(wanted); i += AT_ONCE) {
            uint4 heard = make_uint4(0, 0, 0, 0);
            for (int k = 0; k < AT_ONCE; k++) heard = heard | frontier[list[min(i + k, count - 1)] * WARP + lane()];
            wanted = without(wanted, heard);
        }
        __syncwarp();
    }
    return wanted;
}

KERNEL void advanceHops(uint4 *unseen, uint4 *next, bool *nextActive, double *closeness,
                        const uint4 *frontier, const bool *active, Search s, int distance) {
    int v = globalWarp(), count = 0;
    if (v >= s.g.nodes) return;
    if (__any_sync(ALL_LANES, s.awake[v] >= distance)) {
        uint4 wanted = unseen[globalThread()], left = pull(wanted, frontier, active, s.g, v), fresh = without(wanted, left);
        count = warpReduce(__popc(fresh.x) + __popc(fresh.y) + __popc(fresh.z) + __popc(fresh.w));
        if (count) {
            unseen[globalThread()] = left;
            next[globalThread()] = fresh;
            wakeNeighbours(s.awake, s.g, v, distance + 1);
        }
    }
    if (lane() != 0) return;
    nextActive[v] = count;
    if (count) {
        closeness[v] += (double)count / distance;
        atomicAdd(s.found, (unsigned long long)count);
    }
}
