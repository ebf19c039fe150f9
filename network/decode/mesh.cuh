// A thread solves one mesh, in double precision so that a small lambda is safe. The twin of mesh.go.
#pragma once

struct Meshes {
    float *weights;
    const float *signals;
    const Window *windows;
    const int *neighbours;
    long long count;
    double lambda;
    int voxels, neighboursEach;
};

// A system of SIZE unknowns is followed in its store by its right-hand side and by one spare vector.
template <int SIZE> struct InRegisters {
    double values[SIZE * (SIZE + 1) / 2 + 2 * SIZE];
    INLINE constexpr int size() const { return SIZE; }
    INLINE double &operator[](int i) { return values[i]; }
};

// Threads' stores are interleaved, so that their accesses coalesce.
struct InMemory {
    double *values;
    int stride, unknowns;
    INLINE int size() const { return unknowns; }
    INLINE double &operator[](int i) { return values[(size_t)i * stride]; }
};

// Unknowns beyond the mesh's own are padded with zeros, and come out as zeros.
template <typename Store> struct System {
    Store store;

    INLINE double &lower(int i, int j) { return store[i * (i + 1) / 2 + j]; }
    INLINE double &x(int i) { return lower(store.size(), i); }
    INLINE double &spare(int i) { return x(store.size() + i); }

    // Adds the outer product of the spare vector.
    INLINE void accumulate() {
#pragma unroll
        for (int i = 0; i < store.size(); i++)
#pragma unroll
            for (int j = 0; j <= i; j++) lower(i, j) += spare(i) * spare(j);
    }

    // Replaces x by (A + λI)⁻¹x. The diagonal of the Cholesky factor is kept inverted.
    INLINE void solve(double lambda) {
#pragma unroll
        for (int i = 0; i < store.size(); i++) {
#pragma unroll
            for (int j = 0; j <= i; j++) {
                double rest = lower(i, j);
#pragma unroll
                for (int k = 0; k < j; k++) rest -= lower(i, k) * lower(j, k);
                lower(i, j) = j < i ? rest * lower(j, j) : rsqrt(fmax(rest, 0.0) + lambda);
            }
#pragma unroll
            for (int k = 0; k < i; k++) x(i) -= lower(i, k) * x(k);
            x(i) *= lower(i, i);
        }
#pragma unroll
        for (int i = store.size() - 1; i >= 0; i--) {
            x(i) *= lower(i, i);
#pragma unroll
            for (int k = 0; k < i; k++) x(k) -= lower(i, k) * x(i);
        }
    }
};

template <typename Store> INLINE void solveMesh(System<Store> &s, const Meshes &m, long long mesh) {
    int voxel = mesh % m.voxels, size = s.store.size(), count = m.neighboursEach;
    Window window = m.windows[mesh / m.voxels];
    const float *signals = m.signals + (size_t)window.first * m.voxels;
    float *weights = m.weights + mesh / m.voxels * count * m.voxels + voxel;
    auto neighbour = [&](int k) { return __ldg(m.neighbours + (size_t)k * m.voxels + voxel); };
    auto value = [&](int t, int of) { return __ldg(signals + (size_t)t * m.voxels + of); };
#pragma unroll
    for (int i = 0; i < size * (size + 3) / 2; i++) s.store[i] = 0;

    bool wide = window.volumes < count;
    for (int step = 0; step < max(window.volumes, count); step++) {
        if (wide) {
            int of = neighbour(step);
#pragma unroll
            for (int t = 0; t < size; t++) s.spare(t) = t < window.volumes ? value(t, of) : 0;
        } else {
            double seed = value(step, voxel);
#pragma unroll
            for (int k = 0; k < size; k++) s.x(k) += seed * (s.spare(k) = k < count ? value(step, neighbour(k)) : 0);
        }
        s.accumulate();
    }
#pragma unroll
    for (int t = 0; t < size; t++)
        if (wide && t < window.volumes) s.x(t) = value(t, voxel);
    s.solve(m.lambda);

#pragma unroll
    for (int k = 0; k < size; k++)
        if (!wide && k < count) weights[(size_t)k * m.voxels] = s.x(k);
    for (int k = 0; wide && k < count; k++) {
        int of = neighbour(k);
        double weight = 0;
#pragma unroll
        for (int t = 0; t < size; t++)
            if (t < window.volumes) weight += s.x(t) * value(t, of);
        weights[(size_t)k * m.voxels] = weight;
    }
}

template <int SIZE> INLINE void solveInRegisters(const Meshes &meshes) {
    System<InRegisters<SIZE>> system;
    if (globalThread() < meshes.count) solveMesh(system, meshes, globalThread());
}

KERNEL void meshesUpTo4(Meshes meshes) { solveInRegisters<4>(meshes); }
KERNEL void meshesUpTo10(Meshes meshes) { solveInRegisters<10>(meshes); }

// Each thread has a store, and takes meshes in turn.
KERNEL void meshesOfAnySize(Meshes meshes, double *stores, int unknowns) {
    int threads = gridDim.x * blockDim.x;
    System<InMemory> system{{stores + globalThread(), threads, unknowns}};
    for (long long mesh = globalThread(); mesh < meshes.count; mesh += threads) solveMesh(system, meshes, mesh);
}
