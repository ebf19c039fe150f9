// A separable filter whose input and output never touch the GPU's memory.
#pragma once

#include "../internal/cuda/voxels.cuh"

constexpr int TILE_X = 32, TILE_Y = 8;

// Block (x, y, z) takes a tile through depth planes.
struct Filter {
    Size size;
    int depth;
    float taps[7];
};

// Applies the taps along each axis to the float3 that produce(voxel, index) gives, and calls
// consume(index, filtered). Beyond the grid lies 0. Planes pass through shared memory, and the last few stay in registers.
template <int TAPS, typename Produce, typename Consume>
INLINE void filterTile(const Filter& f, Produce produce, Consume consume) {
    constexpr int RADIUS = TAPS / 2, WIDTH = TILE_X + 2 * RADIUS, HEIGHT = TILE_Y + 2 * RADIUS, THREADS = TILE_X * TILE_Y;
    constexpr int SHARE = (WIDTH * HEIGHT + THREADS - 1) / THREADS;
    __shared__ float3 raw[HEIGHT * WIDTH], alongX[HEIGHT * TILE_X];
    auto convolve = [&](const float3* values, int stride) {
        float3 sum = f.taps[0] * values[0];
#pragma unroll
        for (int k = 1; k < TAPS; k++) sum = sum + f.taps[k] * values[k * stride];
        return sum;
    };

    int thread = threadIdx.y * TILE_X + threadIdx.x, left = blockIdx.x * TILE_X, top = blockIdx.y * TILE_Y;
    int first = blockIdx.z * f.depth, end = min(first + f.depth, f.size.z);
    // A plane is fetched while the one before it is being filtered.
    float3 fetched[SHARE], ring[TAPS] = {};
    auto fetch = [&](int z) {
#pragma unroll
        for (int n = 0; n < SHARE; n++) {
            int i = thread + n * THREADS;
            int3 voxel = {left - RADIUS + i % WIDTH, top - RADIUS + i / WIDTH, z};
            bool wanted = i < WIDTH * HEIGHT && z < end + RADIUS && f.size.has(voxel);
            fetched[n] = wanted ? produce(voxel, f.size.index(voxel)) : float3{};
        }
    };
    fetch(first - RADIUS);
    for (int z = first - RADIUS; z < end + RADIUS; z++) {
#pragma unroll
        for (int n = 0; n < SHARE; n++) {
            if (thread + n * THREADS < WIDTH * HEIGHT) raw[thread + n * THREADS] = fetched[n];
        }
        __syncthreads();
        fetch(z + 1);
        for (int row = threadIdx.y; row < HEIGHT; row += TILE_Y) {
            alongX[row * TILE_X + threadIdx.x] = convolve(raw + row * WIDTH + threadIdx.x, 1);
        }
        __syncthreads();
#pragma unroll
        for (int k = 1; k < TAPS; k++) ring[k - 1] = ring[k];
        ring[TAPS - 1] = convolve(alongX + thread, TILE_X);

        int3 voxel = {left + (int)threadIdx.x, top + (int)threadIdx.y, z - RADIUS};
        if (voxel.z >= first && f.size.has(voxel)) consume(f.size.index(voxel), convolve(ring, 1));
    }
}
