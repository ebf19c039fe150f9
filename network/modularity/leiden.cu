// Leiden's sweeps. The nodes order[lo:hi] choose at once, and a second kernel then moves them.
#include "../internal/resident/graph.cuh"

typedef long long Units;
constexpr double TOTAL = 1ll << 60; // the sum of all strengths
constexpr double LEAST_GAIN = 1e-13 * TOTAL;
constexpr int NONE = 0x7fffffff;

INLINE void addTo(Units *sum, Units value) { atomicAdd((unsigned long long *)sum, (unsigned long long)value); }

struct Level {
    Graph g;
    const Units *strengths;
    Units *tallies; // for each block a 0 for each label
    double unitsPerWeight;
};

struct Choice {
    int label;
    double value;
    Units weight; // known only to the thread that has found the label; 0 in the others
};

// The block sums v's edges by labelOf(neighbour), leaving out NONE, and
// returns the label of the highest valueOf(label, sum), the lowest among equals.
template <typename LabelOf, typename ValueOf> INLINE Choice choose(const Level &l, int v, LabelOf labelOf, ValueOf valueOf) {
    Units *tally = l.tallies + (long long)blockIdx.x * l.g.nodes;
    int begin = l.g.offsets[v] + threadIdx.x, end = l.g.offsets[v + 1];
    for (int arc = begin; arc < end; arc += blockDim.x) {
        int label = labelOf(l.g.neighbours[arc]);
        if (label != NONE) addTo(tally + label, (Units)(l.unitsPerWeight * (l.g.weights ? l.g.weights[arc] : 1)));
    }
    __syncthreads();
    Choice best{NONE, -INFINITY, 0};
    for (int arc = begin; arc < end; arc += blockDim.x) {
        int label = labelOf(l.g.neighbours[arc]);
        // The first thread to come takes the sum, and leaves the tally clear.
        Units weight = label != NONE ? atomicExch((unsigned long long *)tally + label, 0ull) : 0;
        if (!weight) continue;
        double value = valueOf(label, weight);
        if (value > best.value || (value == best.value && label < best.label)) best = {label, value, weight};
    }
    double most = blockReduce(best.value, Max());
    int label = blockReduce(best.value == most ? best.label : NONE, Min());
    return {label, most, label == best.label ? best.weight : 0};
}

struct Modules {
    int *module;
    Units *ofModule;
    int *moves;
};

// A choice of NONE means that the node would rather be alone.
KERNEL void chooseModules(int *choices, const int *order, int lo, int hi, Level l, Modules m) {
    for (int i = lo + blockIdx.x; i < hi; i += gridDim.x) {
        int v = order[i], own = m.module[v];
        Units strength = l.strengths[v];
        auto valueOf = [&](int label, Units weight) {
            double value = weight - strength / TOTAL * (m.ofModule[label] - (label == own ? strength : 0));
            return label == own ? value + LEAST_GAIN : value;
        };
        Choice best = choose(l, v, [&](int w) { return m.module[w]; }, valueOf);
        double stay = valueOf(own, 0); // in case no edge leads there
        if (threadIdx.x == 0) choices[v] = Max()(stay, best.value) < 0 ? NONE : stay >= best.value ? own : best.label;
    }
}

KERNEL void joinModules(const int *choices, const int *order, int lo, int hi, Level l, Modules m) {
    if (globalThread() >= hi - lo) return;
    int v = order[lo + globalThread()], from = m.module[v], to = choices[v];
    if (to == from || to == NONE) return;
    m.module[v] = to;
    addTo(m.ofModule + from, -l.strengths[v]);
    addTo(m.ofModule + to, l.strengths[v]);
    atomicAdd(m.moves, 1);
}

struct Parts {
    const int *module, *place; // in the order
    int *part;
    bool *grown;
    const Units *ofModule;
    Units *ofPart, *outward;
    Units *link; // from a node to the part that it has chosen

    INLINE bool wellConnected(int p) const { return outward[p] >= ofPart[p] / TOTAL * (ofModule[module[p]] - ofPart[p]); }
};

KERNEL void chooseParts(int *choices, const int *order, int lo, int hi, Level l, Parts p) {
    for (int i = lo + blockIdx.x; i < hi; i += gridDim.x) {
        int v = order[i];
        Choice best{NONE, 0, 0};
        if (!p.grown[v] && p.wellConnected(v))
            best = choose(l, v, [&](int w) { return p.module[w] == p.module[v] ? p.part[w] : NONE; }, [&](int part, Units weight) {
                bool mayLeave = !p.grown[part] && lo <= p.place[part] && p.place[part] < hi;
                return !mayLeave && p.wellConnected(part) ? weight - p.ofPart[v] / TOTAL * p.ofPart[part] : 0;
            });
        if (best.weight) p.link[v] = best.weight;
        if (threadIdx.x == 0) choices[v] = best.value > 0 ? best.label : NONE;
    }
}

// Edges between nodes that join a part together still count as leading out of it.
KERNEL void joinParts(const int *choices, const int *order, int lo, int hi, Level l, Parts p) {
    if (globalThread() >= hi - lo) return;
    int v = order[lo + globalThread()], to = choices[v];
    if (to == NONE) return;
    p.part[v] = to;
    p.grown[to] = true;
    addTo(p.ofPart + to, l.strengths[v]);
    addTo(p.outward + to, p.outward[v] - 2 * p.link[v]);
}
