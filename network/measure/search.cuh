// What the searches from many sources share. In each, a warp pulls for one node from its neighbours.
#pragma once
#include "../internal/resident/graph.cuh"

struct Search {
    Graph g;
    const int *rank, *size; // within the node's component, and of that
    // The last round for which a neighbour has had news. Nodes that sleep cost
    // next to nothing, which is what makes graphs with long paths affordable.
    int *awake;
    unsigned long long *found;
};

// A word with its n lowest bits set, for any n.
INLINE unsigned lowBits(int n) { return n >= 32 ? ~0u : (1u << max(n, 0)) - 1; }

// A word with bit i set, if it has one.
INLINE unsigned onlyBit(int i) { return 0 <= i && i < 32 ? 1u << i : 0; }

// A node may be woken for the next round while it looks whether it is awake in this one.
// It then does work that finds nothing, so the race does not show in the results.
INLINE void wakeNeighbours(int *awake, const Graph &g, int v, int round) {
    for (int arc = g.offsets[v] + lane(); arc < g.offsets[v + 1]; arc += WARP) awake[g.neighbours[arc]] = round;
}
