#include "../cuda/common.cuh"

// Applies a table of weights along the axis whose neighbours are stride apart.
KERNEL void filterAxis(float* __restrict__ dst, const float* __restrict__ src, unsigned count, unsigned stride,
                       unsigned inputs, unsigned outputs, const int* __restrict__ first,
                       const float* __restrict__ weights, int taps) {
    unsigned voxel = globalThread();
    if (voxel >= count) return;
    unsigned row = voxel / stride, i = row % outputs;
    src += (row / outputs * inputs + first[i]) * stride + voxel % stride;
    float sum = 0;
    for (int k = 0; k < taps; k++) sum += weights[i * taps + k] * src[k * stride];
    dst[voxel] = sum;
}
