// Pearson correlations: screened on tensor cores in half precision, and exact in double.
#include "pairs.cuh"

constexpr int TILE = 128; // nodes along each side of a block's tile
constexpr int STEP = 32;  // samples multiplied at a time
constexpr int BAND = 16;  // rows of tiles that run together and share the cache
constexpr double FISHER_LIMIT = 1 - 0x1p-23;

// Standardised series, one node's runs after another's.
struct Series {
    double *values;
    // The same in half precision, by tile, step, node and sample. A node that is
    // constant or past the last starts with NaN, so that no comparison picks it.
    unsigned short *halves;
    const int *starts;
    int nodes, length, runs, fisher;

    INLINE unsigned short &half(int node, int sample) const {
        return halves[(long long)(node / TILE) * TILE * length + (sample / STEP * TILE + node % TILE) * STEP + sample % STEP];
    }
};

#ifdef __CUDA_ARCH__
INLINE unsigned short toHalf(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
INLINE float fromHalf(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
// Adds the products of 16 rows and 8 columns over 8 samples. Lane 4g+t brings two samples
// of rows g and g+8 and of column g, and holds those rows' sums for columns 2t and 2t+1.
INLINE void multiplyAdd(float (&sums)[4], unsigned upper, unsigned lower, unsigned column) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(column));
}
#else // the same in plain C++, for a host compiler
INLINE unsigned short toHalf(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }
INLINE float fromHalf(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
INLINE void multiplyAdd(float (&sums)[4], unsigned upper, unsigned lower, unsigned column) {
    int lane = threadIdx.x % WARP;
    for (int t = 0; t < 4; t++) {
        auto rows = __shfl_sync(ALL_LANES, (unsigned long long)lower << 32 | upper, lane / 4 * 4 + t);
        for (int j = 0; j < 2; j++) {
            unsigned b = __shfl_sync(ALL_LANES, column, (lane % 4 * 2 + j) * 4 + t);
            for (int i = 0; i < 2; i++)
                sums[2 * i + j] += fromHalf(rows >> 32 * i) * fromHalf(b) + fromHalf(rows >> (32 * i + 16)) * fromHalf(b >> 16);
        }
    }
}
#endif

// One warp a node. worstError gets the bits of the greatest length of what
// rounding to half precision adds to a series of length 1, or of NaN for bad input.
KERNEL void standardise(Series s, int *varies, int *worstError, const double *raw, int samples, int run, double length) {
    int node = globalThread() / WARP, lane = threadIdx.x % WARP;
    if (node >= s.nodes) return;
    raw += (long long)node * samples;
    double sum = 0, lowest = raw[0], highest = raw[0];
    for (int i = lane; i < samples; i += WARP) sum += raw[i], lowest = fmin(lowest, raw[i]), highest = fmax(highest, raw[i]);
    double mean = warpReduce(sum) / samples, spread = warpReduce(highest, Max{}) - warpReduce(lowest, Min{});
    double shrink = spread > 0 ? 1 / spread : 0, squares = 0; // so that the squares neither overflow nor vanish
    for (int i = lane; i < samples; i += WARP) {
        double centred = (raw[i] - mean) * shrink;
        squares += centred * centred;
    }
    squares = warpReduce(squares);
    double scale = spread > 0 ? length / sqrt(squares) : 0, error = 0;
    for (int i = lane, at = s.starts[run] + lane; at < s.starts[run + 1]; i += WARP, at += WARP) {
        double value = i < samples ? (raw[i] - mean) * shrink * scale : 0;
        unsigned short half = toHalf(value);
        s.values[(long long)node * s.length + at] = value;
        s.half(node, at) = half;
        error += (value - fromHalf(half)) * (value - fromHalf(half));
    }
    float relative = sqrt(warpReduce(error)) / length;
    if (lane > 0) return;
    if (spread > 0) varies[node] = 1;
    atomicMax(worstError, __float_as_int(relative) & 0x7fffffff);
}

KERNEL void hideConstant(Series s, const int *varies, int padded) {
    int node = globalThread();
    if (node < padded && !varies[node]) s.half(node, 0) = 0x7e00;
}

INLINE double warpDot(const double *a, const double *b, int lo, int hi) {
    double sum = 0;
#pragma unroll 4
    for (int i = lo + threadIdx.x % WARP * 2; i < hi; i += 2 * WARP) {
        double2 x = *(const double2 *)(a + i), y = *(const double2 *)(b + i);
        sum = fma(x.y, y.y, fma(x.x, y.x, sum));
    }
    return warpReduce(sum);
}

// Gives every lane of a full warp the correlation of two nodes.
INLINE double exact(const Series &s, int u, int v) {
    const double *a = s.values + (long long)u * s.length, *b = s.values + (long long)v * s.length;
    if (!s.fisher) return fmin(warpDot(a, b, 0, s.length), 1.0);
    double sum = 0;
    for (int run = 0; run < s.runs; run++)
        sum += atanh(fmin(fmax(warpDot(a, b, s.starts[run], s.starts[run + 1]), -FISHER_LIMIT), FISHER_LIMIT));
    return tanh(sum / s.runs);
}

// One warp a pair; see samplePair in construct.go. Constant nodes stay out of the histogram.
KERNEL void samplePairs(Pair *pairs, Series s) {
    int i = globalThread() / WARP;
    unsigned long long bits = (i + 1) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    int u = (unsigned)(bits >> 32) % s.nodes, v = (u + 1 + (unsigned)bits % (s.nodes - 1)) % s.nodes;
    double value = exact(s, u, v);
    if (threadIdx.x % WARP == 0) pairs[i] = {u, v, value == 0 ? -1 : value};
}

// One thread a pair; a warp works through those of its pairs that are in range.
KERNEL void recheckPairs(Pair *pairs, int count, Series s, double lo, double hi) {
    long long i = globalThread();
    Pair p = i < count ? pairs[i] : Pair{};
    for (unsigned left = __ballot_sync(ALL_LANES, i < count && p.value >= lo && p.value <= hi); left; left &= left - 1) {
        int lane = __ffs(left) - 1;
        double value = exact(s, __shfl_sync(ALL_LANES, p.u, lane), __shfl_sync(ALL_LANES, p.v, lane));
        if (threadIdx.x % WARP == lane) pairs[i].value = value;
    }
}

// One warp a value.
KERNEL void matrixRows(float *dst, Series s, int first, int rows) {
    long long i = globalThread() / WARP;
    int row = i % rows, column = i / rows;
    if (column >= s.nodes) return;
    double value = exact(s, first + row, column);
    if (threadIdx.x % WARP == 0) dst[(long long)row * s.nodes + column] = value;
}

// A lane's share of the 64 x 64 products of its warp, a quarter of the block's tile.
struct Products {
    float sums[4][8][4];

    // Calls visit with each sum and its place, relative to the lane's first.
    template <typename Visit> INLINE void each(Visit visit) {
#pragma unroll
        for (int i = 0; i < 128; i++) visit(sums[i / 32][i / 4 % 8][i % 4], i / 32 * 16 + i % 4 / 2 * 8, i / 4 % 8 * 8 + i % 2, i);
    }

    // The order of the samples within a step does not matter, so a lane takes eight in
    // a row for four multiplications, and a warp reads 512 adjacent bytes at a time.
    INLINE void addStep(const uint4 *rows, const uint4 *columns) {
        uint4 a[8];
#pragma unroll
        for (int i = 0; i < 8; i++) a[i] = rows[i * WARP];
#pragma unroll
        for (int j = 0; j < 8; j++) {
            uint4 b = columns[j * WARP];
#pragma unroll
            for (int i = 0; i < 4; i++) multiplyAdd(sums[i][j], a[2 * i].x, a[2 * i + 1].x, b.x);
#pragma unroll
            for (int i = 0; i < 4; i++) multiplyAdd(sums[i][j], a[2 * i].y, a[2 * i + 1].y, b.y);
#pragma unroll
            for (int i = 0; i < 4; i++) multiplyAdd(sums[i][j], a[2 * i].z, a[2 * i + 1].z, b.z);
#pragma unroll
            for (int i = 0; i < 4; i++) multiplyAdd(sums[i][j], a[2 * i].w, a[2 * i + 1].w, b.w);
        }
    }
};

// The place of a block of TILE threads in the matrix. The grid is BAND x columns x bands.
struct Tile {
    int top = (blockIdx.z * BAND + blockIdx.x) * TILE, left = blockIdx.y * TILE;
    int lane = threadIdx.x % WARP, down = threadIdx.x / WARP / 2 * 64, across = threadIdx.x / WARP % 2 * 64;

    // Multiplies the samples from lo up to hi. Two warps read the same words at about the
    // same time, and the cache serves that faster than staging them in shared memory.
    INLINE Products multiply(const Series &s, int lo, int hi) const {
        constexpr int WORDS = TILE * STEP / 8; // of 16 bytes in a tile's step
        const uint4 *rows = (const uint4 *)&s.half(top + down, lo) + lane, *columns = (const uint4 *)&s.half(left + across, lo) + lane;
        Products p = {};
        for (int at = lo; at < hi; at += STEP, rows += WORDS, columns += WORDS) p.addStep(rows, columns);
        return p;
    }

    // Appends the pairs that reach the floor. Those past the capacity are only counted.
    INLINE void list(Pair *pairs, unsigned long long *length, int capacity, Products &p, float floor) const {
        int u = top + down + lane / 4, v = left + across + lane % 4 * 2, found = 0;
        if (top == left)
            p.each([&](float &value, int row, int column, int) { value = u + row < v + column ? value : -INFINITY; });
        p.each([&](float value, int, int, int) { found += value >= floor; });
        long long first = reserve(length, found);
        if (first + found > capacity) return;
        Pair *next = pairs + first;
        p.each([&](float value, int row, int column, int) {
            if (value >= floor) *next++ = {u + row, v + column, value};
        });
    }
};

KERNEL void __launch_bounds__(TILE, 2) screen(Pair *pairs, unsigned long long *length, int capacity, Series s, float floor, float) {
    Tile tile;
    if (tile.top > tile.left) return;
    Products p = tile.multiply(s, 0, s.length);
    tile.list(pairs, length, capacity, p, floor);
}

// Lists by upper bounds on the averages, since Fisher's z magnifies an error in r without limit.
KERNEL void __launch_bounds__(TILE, 2) screenFisher(Pair *pairs, unsigned long long *length, int capacity, Series s, float floor, float slack) {
    Tile tile;
    if (tile.top > tile.left) return;
    float bounds[128] = {}, r[128]; // indexed in plain loops, which keeps them out of the registers
    Products p;
    for (int run = 0; run < s.runs; run++) {
        p = tile.multiply(s, s.starts[run], s.starts[run + 1]);
        p.each([&](float value, int, int, int i) { r[i] = value + slack; });
#pragma unroll 1
        for (int i = 0; i < 128; i++) bounds[i] += atanhf(r[i] > (float)FISHER_LIMIT ? (float)FISHER_LIMIT : r[i]);
    }
#pragma unroll 1
    for (int i = 0; i < 128; i++) bounds[i] = tanhf(bounds[i] / s.runs);
    p.each([&](float &value, int, int, int i) { value = bounds[i]; });
    tile.list(pairs, length, capacity, p, floor);
}
