// Features and their products. backend.go says what each step returns.
#include "../../internal/cuda/common.cuh"

struct Window {
    int first, volumes;
};

// A thread for each voxel of each window.
KERNEL void means(float *out, const float *signals, const Window *windows, int voxels, long long count) {
    long long i = globalThread();
    if (i >= count) return;
    Window window = windows[i / voxels];
    float sum = 0;
    for (int t = 0; t < window.volumes; t++) sum += signals[(size_t)(window.first + t) * voxels + i % voxels];
    out[i] = sum / window.volumes;
}

#include "mesh.cuh"

constexpr int TILE = 64, DEPTH = 32, EACH = 4, SIDE = TILE / EACH;

// Copies DEPTH columns of TILE rows, with zeros beyond the matrix.
INLINE void loadTile(float (&tile)[DEPTH][TILE + EACH], const float *values, int rows, int columns, int top, int left) {
    int column = threadIdx.x % DEPTH;
    for (int row = threadIdx.x / DEPTH; row < TILE; row += SIDE * SIDE / DEPTH) {
        bool inside = top + row < rows && left + column < columns;
        tile[column][row] = inside ? values[(size_t)(top + row) * columns + left + column] : 0;
    }
}

// A block of SIDE² threads for each tile of abᵀ, and along z for each share of the columns.
// As on the CPU, stretches of a row are summed in single precision and the stretches in double.
KERNEL void __launch_bounds__(SIDE *SIDE) productShares(double *out, const float *a, const float *b, int rowsA, int rowsB, int columns) {
    constexpr int STRETCH = 8 * DEPTH;
    __shared__ __align__(16) float tileA[DEPTH][TILE + EACH], tileB[DEPTH][TILE + EACH];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    int i0 = threadIdx.x / SIDE * EACH, j0 = threadIdx.x % SIDE * EACH;
    out += (size_t)blockIdx.z * rowsA * rowsB;
    double sums[EACH][EACH] = {};
    for (int stretch = blockIdx.z * STRETCH; stretch < columns; stretch += gridDim.z * STRETCH) {
        float parts[EACH][EACH] = {};
        for (int column = stretch; column < min(stretch + STRETCH, columns); column += DEPTH) {
            loadTile(tileA, a, rowsA, columns, top, column);
            loadTile(tileB, b, rowsB, columns, left, column);
            __syncthreads();
#pragma unroll 8
            for (int k = 0; k < DEPTH; k++)
                for (int i = 0; i < EACH; i++)
                    for (int j = 0; j < EACH; j++) parts[i][j] += tileA[k][i0 + i] * tileB[k][j0 + j];
            __syncthreads();
        }
        for (int i = 0; i < EACH; i++)
            for (int j = 0; j < EACH; j++) sums[i][j] += parts[i][j];
    }
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++)
            if (top + i0 + i < rowsA && left + j0 + j < rowsB) out[(size_t)(top + i0 + i) * rowsB + left + j0 + j] = sums[i][j];
}

KERNEL void sumShares(float *out, const double *shares, int count, int each) {
    long long i = globalThread();
    if (i >= count) return;
    double sum = 0;
    for (int share = 0; share < each; share++) sum += shares[(size_t)share * count + i];
    out[i] = sum;
}
