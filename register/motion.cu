// The sums from which rigid motion is solved; see motion.go.
#include "../internal/cuda/common.cuh"

constexpr int BATCH = 256, OFFSET_TERM = 7, FRAME_TERM = 8, TERMS = 9;

// One axis of a frame, with the row that takes a point to its voxel coordinate.
struct Axis {
    float row[4], margin;
    int size;
};
struct Axes {
    Axis of[3];
};

INLINE float mix(float a, float b, float t) { return a + t * (b - a); }

// One thread a point. points holds an array for each coordinate, and then one for each term.
KERNEL void sumMotion(float *batches, const float *points, int count, const float *frame, Axes axes) {
    __shared__ float terms[TERMS][BATCH];
    int point = min((int)globalThread(), count - 1), stride = 1, step[3];
    float weight = globalThread() < count, fraction[3];
#pragma unroll
    for (int a = 0; a < 3; a++) {
        const Axis &axis = axes.of[a];
        float at = axis.row[0] * points[point] + axis.row[1] * points[count + point] + axis.row[2] * points[2 * count + point] + axis.row[3];
        float last = axis.size - 1;
        weight *= __saturatef(fminf(at, last - at) - axis.margin + 1);
        at = fminf(fmaxf(at, 0), last);
        int below = at;
        fraction[a] = at - below;
        step[a] = below < last ? stride : 0;
        frame += below * stride;
        stride *= axis.size;
    }
    auto line = [&](int at) { return mix(frame[at], frame[at + step[0]], fraction[0]); };
    auto plane = [&](int at) { return mix(line(at), line(at + step[1]), fraction[1]); };
    terms[FRAME_TERM][threadIdx.x] = weight * mix(plane(0), plane(step[2]), fraction[2]);
    terms[OFFSET_TERM][threadIdx.x] = weight;
    for (int term = 0; term < OFFSET_TERM; term++) terms[term][threadIdx.x] = weight * points[(3 + term) * count + point];
    __syncthreads();

    for (int product = threadIdx.x / WARP; product < TERMS * TERMS; product += BATCH / WARP) {
        int i = product / TERMS, j = product % TERMS;
        if (j < i) continue;
        float sum = 0;
        for (int k = threadIdx.x % WARP; k < BATCH; k += WARP) sum += terms[i][k] * terms[j][k];
        sum = warpReduce(sum);
        if (threadIdx.x % WARP == 0) batches[blockIdx.x * TERMS * TERMS + product] = sum;
    }
}
