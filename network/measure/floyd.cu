#include "../../internal/cuda/common.cuh"

constexpr int TILE = 64;
constexpr int SIDE = 16;          // threads along each side of a tile
constexpr int EACH = TILE / SIDE; // entries that a thread has along each side
constexpr int DEPTH = 32;         // nodes of the pivot that fit shared memory at once

INLINE int tileIndex(int i, int pivot, bool offPivot) { return offPivot ? i + (i >= pivot) : pivot; }

// Each block lets the paths of one tile pass through one of the pivot's nodes.
// It writes only after it has read, so the tile may be one of its own inputs.
KERNEL void __launch_bounds__(SIDE *SIDE) relaxTiles(double *tiles, int across, int pivot, int rowsOffPivot, int columnsOffPivot) {
    __shared__ double first[TILE][DEPTH + 1], second[DEPTH][TILE];
    int wide = columnsOffPivot ? across - 1 : 1;
    int row = tileIndex(blockIdx.x / wide, pivot, rowsOffPivot), column = tileIndex(blockIdx.x % wide, pivot, columnsOffPivot);
    auto tileAt = [&](int i, int j) { return tiles + ((long long)i * across + j) * TILE * TILE; };
    double *dst = tileAt(row, column);
    const double *via = tileAt(row, pivot), *onward = tileAt(pivot, column);

    int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    double best[EACH][EACH];
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) best[i][j] = dst[(y + SIDE * i) * TILE + x + SIDE * j];
    for (int base = 0; base < TILE; base += DEPTH) {
        __syncthreads();
        for (int i = threadIdx.x; i < TILE * DEPTH; i += SIDE * SIDE) {
            first[i / DEPTH][i % DEPTH] = via[i / DEPTH * TILE + base + i % DEPTH];
            second[i / TILE][i % TILE] = onward[base * TILE + i];
        }
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < DEPTH; k++)
            for (int i = 0; i < EACH; i++)
                for (int j = 0; j < EACH; j++) best[i][j] = Min()(best[i][j], first[y + SIDE * i][k] + second[k][x + SIDE * j]);
    }
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) dst[(y + SIDE * i) * TILE + x + SIDE * j] = best[i][j];
}
