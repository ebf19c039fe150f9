// Triangles and local efficiency, by AND and count on sets of neighbours.
#include "../internal/resident/graph.cuh"

constexpr int ROW_SET_BITS = 1 << 18;

// The neighbours of one node, as bits in shared memory. In a graph with more
// nodes than bits, several share a bit, and a hit is looked up in the row.
struct RowSet {
    unsigned *bits;
    const int *row;
    int degree;
    bool exact;

    // All the block's threads must call it.
    INLINE RowSet(unsigned *shared, const Graph &g, int u)
        : bits(shared), row(g.neighbours + g.offsets[u]), degree(g.degree(u)), exact(g.nodes <= ROW_SET_BITS) {
        for (int i = threadIdx.x; i < (min(g.nodes, ROW_SET_BITS) + 31) / 32; i += blockDim.x) bits[i] = 0;
        __syncthreads();
        for (int i = threadIdx.x; i < degree; i += blockDim.x) atomicOr(&bits[wordOf(row[i])], 1u << (row[i] & 31));
        __syncthreads();
    }

    INLINE static unsigned wordOf(unsigned v) { return v % ROW_SET_BITS / 32; }

    INLINE bool has(int v) const {
        bool hit = bits[wordOf(v)] >> (v & 31) & 1;
        if (exact || !hit) return hit;
        int i = lowerBound(row, 0, degree, v);
        return i < degree && row[i] == v;
    }

    // The members among the neighbours of arcs base, base + 32, ... for this lane, as bits 0, 1, ...
    // Asking for several at once keeps that many loads in flight.
    static constexpr int AT_ONCE = 4;
    INLINE unsigned among(const Graph &g, int base, int end) const {
        int nodes[AT_ONCE];
        unsigned hits = 0;
        for (int k = 0; k < AT_ONCE; k++) nodes[k] = k * WARP + lane() < end - base ? g.neighbours[base + k * WARP + lane()] : -1;
        for (int k = 0; k < AT_ONCE; k++) hits |= (nodes[k] >= 0 && has(nodes[k])) << k;
        return hits;
    }
};

// Adds the number of common neighbours of each edge to both its ends.
// The end of the higher degree has the block, and its warps walk the other rows.
KERNEL void countCommonNeighbours(unsigned long long *counts, Graph g) {
    extern __shared__ unsigned shared[];
    int u = blockIdx.x;
    if (g.degree(u) < 2) return;
    RowSet around(shared, g, u);
    unsigned long long total = 0;
    for (int i = warpInBlock(); i < around.degree; i += blockDim.x / WARP) {
        int v = around.row[i], begin = g.offsets[v], end = g.offsets[v + 1], common = 0;
        if (end - begin > around.degree || (end - begin == around.degree && v > u)) continue;
        for (int base = begin; base < end; base += RowSet::AT_ONCE * WARP) common += __popc(around.among(g, base, end));
        common = warpReduce(common);
        if (lane() == 0 && common) atomicAdd(&counts[v], (unsigned long long)common);
        total += common;
    }
    if (lane() == 0 && total) atomicAdd(&counts[u], total);
}

INLINE int wordsFor(int bits) { return (bits + 31) / 32; }

// Block u writes u's row in the bit matrix of each neighbourhood from lo up to hi that it belongs to.
KERNEL void buildNeighbourhoods(unsigned *matrices, const int *starts, Graph g, int lo, int hi) {
    extern __shared__ unsigned shared[];
    int u = blockIdx.x;
    int first = lowerBound(g.neighbours, g.offsets[u], g.offsets[u + 1], lo);
    int last = lowerBound(g.neighbours, first, g.offsets[u + 1], hi);
    if (first == last) return;
    RowSet around(shared, g, u);
    for (int arc = first + warpInBlock(); arc < last; arc += blockDim.x / WARP) {
        int centre = g.neighbours[arc], begin = g.offsets[centre], end = g.offsets[centre + 1], words = wordsFor(end - begin);
        unsigned *row = matrices + starts[centre] + (lowerBound(g.neighbours, begin, end, u) - begin) * words;
        for (int word = 0; word < words; word += RowSet::AT_ONCE) {
            unsigned hits = around.among(g, begin + word * WARP, end);
            for (int k = 0; k < RowSet::AT_ONCE; k++) {
                unsigned bits = __ballot_sync(ALL_LANES, hits >> k & 1);
                if (lane() == k && word + k < words) row[word + k] = bits;
            }
        }
    }
}

// One warp's breadth-first search in a neighbourhood, as on the CPU.
// Word i of each set belongs to lane i % 32, which alone touches it.
struct Search {
    const unsigned *matrix;
    int size, words;
    unsigned *unseen, *frontier, *sought;

    // Each lane takes a member out of the frontier, if it has one, and their rows leave the unseen.
    INLINE int takeSome() {
        int member = -1;
        for (int i = lane(); i < words && member < 0; i += WARP) {
            if (!frontier[i]) continue;
            member = 32 * i + __ffs(frontier[i]) - 1;
            frontier[i] &= frontier[i] - 1;
        }
        unsigned takers = __ballot_sync(ALL_LANES, member >= 0);
        for (unsigned rest = takers; rest;) {
            const unsigned *rows[4];
            for (int k = 0; k < 4; k++, rest &= rest - 1)
                rows[k] = matrix + __shfl_sync(ALL_LANES, member, __ffs(rest ? rest : takers) - 1) * words;
            for (int i = lane(); i < words; i += WARP) unseen[i] &= ~(rows[0][i] | rows[1][i] | rows[2][i] | rows[3][i]);
        }
        return __popc(takers);
    }

    INLINE bool touchesFrontier(int member) const {
        for (int base = 0; base < words; base += WARP) {
            int i = base + lane();
            if (__any_sync(ALL_LANES, i < words && (matrix[member * words + i] & frontier[i]))) return true;
        }
        return false;
    }

    INLINE void askUnseen() {
        for (int base = 0; base < words; base += WARP) {
            unsigned mine = base + lane() < words ? unseen[base + lane()] : 0;
            for (unsigned owners = __ballot_sync(ALL_LANES, mine); owners; owners &= owners - 1) {
                int owner = __ffs(owners) - 1;
                for (unsigned rest = __shfl_sync(ALL_LANES, mine, owner); rest; rest &= rest - 1)
                    if (touchesFrontier(32 * (base + owner) + __ffs(rest) - 1) && lane() == owner) unseen[base + owner] ^= rest & -rest;
            }
        }
    }

    INLINE int countUnseen() const {
        int count = 0;
        for (int i = lane(); i < words; i += WARP) count += __popc(unseen[i]);
        return warpReduce(count);
    }

    INLINE int expand(int waiting, int left) {
        while (waiting > 0 && left > 0) {
            int taken = takeSome(), before = left;
            waiting -= taken;
            left = countUnseen();
            if (left < waiting && before - left <= taken) {
                askUnseen();
                return countUnseen();
            }
        }
        return left;
    }

    INLINE double closeness(int source) {
        for (int i = lane(); i < words; i += WARP) {
            unsigned members = size - 32 * i >= 32 ? ~0u : (1u << (size - 32 * i)) - 1;
            frontier[i] = matrix[source * words + i];
            unseen[i] = members & ~frontier[i] & ~(i == source / 32 ? 1u << (source % 32) : 0);
        }
        int left = countUnseen(), found = size - 1 - left;
        double sum = found;
        for (int distance = 2; found > 0 && left > 0; distance++) {
            for (int i = lane(); i < words; i += WARP) sought[i] = unseen[i];
            found = left - expand(found, left);
            for (int i = lane(); i < words; i += WARP) frontier[i] = sought[i] & ~unseen[i];
            sum += (double)found / distance;
            left -= found;
        }
        return sum;
    }
};

// A warp for each arc from the nodes lo up to hi searches its start's neighbourhood from its end.
KERNEL void searchNeighbourhoods(double *ofArc, const unsigned *matrices, const int *starts, Graph g, int lo, int hi, int mostWords) {
    extern __shared__ unsigned shared[];
    if (globalWarp() >= g.offsets[hi] - g.offsets[lo]) return;
    int arc = g.offsets[lo] + globalWarp(), centre = lowerBound(g.offsets, lo, hi, arc + 1) - 1;
    unsigned *sets = shared + 3 * mostWords * warpInBlock();
    Search search{matrices + starts[centre], g.degree(centre), wordsFor(g.degree(centre)), sets, sets + mostWords, sets + 2 * mostWords};
    double sum = search.closeness(arc - g.offsets[centre]);
    if (lane() == 0) ofArc[arc] = sum;
}

KERNEL void sumRows(double *ofNode, const double *ofArc, Graph g) {
    int v = globalWarp();
    if (v >= g.nodes) return;
    double sum = 0;
    for (int arc = g.offsets[v] + lane(); arc < g.offsets[v + 1]; arc += WARP) sum += ofArc[arc];
    sum = warpReduce(sum);
    if (lane() == 0) ofNode[v] = sum;
}
