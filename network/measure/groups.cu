// Searches that keep a number for each source at each node: counts of paths
// for betweenness, and distances in a weighted graph. Sources go in groups of 64,
// two for each lane, and blockIdx.y is the group. Blocks start in the order of x,
// so the GPU works on one group at a time, and that group's numbers stay in the L2 cache.
#include "search.cuh"

constexpr int GROUP = 2 * WARP;

// A set of a group's sources is a uint2, whose x and y have a bit for each lane's x and y.
INLINE uint2 ballot(bool x, bool y) { return make_uint2(__ballot_sync(ALL_LANES, x), __ballot_sync(ALL_LANES, y)); }
INLINE bool mine(unsigned bits) { return bits >> lane() & 1; }
INLINE bool any(uint2 set) { return set.x | set.y; }

// Where the group's nodes start in an array with an entry for each group and node.
INLINE long long groupStart(const Search &s) { return (long long)blockIdx.y * s.g.nodes; }

// Calls take(x, y, length) with this lane's numbers at each neighbour of v, in their order.
// Only numbers that are wanted and marked at the neighbour are loaded; the others read as absent.
template <bool WEIGHTED, typename Take>
INLINE void gather(const Graph &g, int v, const double2 *numbers, const uint2 *__restrict__ marked, uint2 wanted, double absent, Take take) {
    constexpr int AT_ONCE = 4;
    __shared__ uint4 listed[WARPS][WARP + AT_ONCE];
    __shared__ double lengths[WARPS][WEIGHTED ? WARP + AT_ONCE : 1];
    uint4 *list = listed[warpInBlock()];
    unsigned own = 1u << lane();
    int end = g.offsets[v + 1];
    for (int base = g.offsets[v]; base < end; base += WARP) {
        int u = lane() < end - base ? g.neighbours[base + lane()] : -1;
        uint2 set = u >= 0 ? marked[u] : make_uint2(0, 0);
        set.x &= wanted.x, set.y &= wanted.y;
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

// Marks a node's news for the next round.
INLINE void announce(uint2 *nextMarked, uint2 news, const Search &s, int v, int round) {
    if (any(news)) wakeNeighbours(s.awake + groupStart(s), s.g, v, round + 1);
    if (lane() != 0) return;
    nextMarked[groupStart(s) + v] = news;
    if (any(news) && *s.found == 0) *s.found = 1;
}

INLINE bool isAwake(const Search &s, int v, int round) { return __any_sync(ALL_LANES, s.awake[groupStart(s) + v] >= round); }

INLINE double2 sumMarked(const Search &s, int v, const double2 *numbers, const uint2 *marked, uint2 wanted) {
    double2 sum = make_double2(0, 0);
    gather<false>(s.g, v, numbers + groupStart(s) * WARP, marked + groupStart(s), wanted, 0,
                  [&](double x, double y, double) { sum.x += x, sum.y += y; });
    return sum;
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
    announce(nextMarked, fresh, s, v, distance);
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

// A round of Bellman and Ford. A neighbour's distance may fall while it is read,
// but the rounds end at the same distances whichever value is seen.
KERNEL void shortenPaths(double2 *distances, uint2 *nextMarked, const uint2 *marked, Search s, int round) {
    int v = globalWarp();
    if (v >= s.g.nodes) return;
    uint2 shorter = make_uint2(0, 0);
    if (isAwake(s, v, round)) {
        double2 *own = distances + (groupStart(s) + v) * WARP + lane(), before = *own, best = before;
        gather<true>(s.g, v, distances + groupStart(s) * WARP, marked + groupStart(s), make_uint2(~0u, ~0u), INFINITY,
                     [&](double x, double y, double length) { best.x = Min()(best.x, x + length), best.y = Min()(best.y, y + length); });
        if (best.x < before.x || best.y < before.y) *own = best;
        shorter = ballot(best.x < before.x, best.y < before.y);
    }
    announce(nextMarked, shorter, s, v, round);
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
