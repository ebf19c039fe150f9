#include "../internal/cuda/voxels.cuh"

// The fields of Go's route.
struct Route {
    Vectors warp; // null without one
    Size warpSize;
    int sameGrid;
    Matrix srcFromDst, srcFromShift, warpFromDst;
};

KERNEL void resample(float* __restrict__ dst, Size size, const float* __restrict__ src, Size srcSize, Route route, int nearest) {
    int3 voxel = threadVoxel();
    if (!size.has(voxel)) return;
    int i = size.index(voxel);
    float3 at = route.srcFromDst(toFloat(voxel));
    if (route.sameGrid) {
        at = at + route.srcFromShift.linear(route.warp[i]);
    } else if (route.warp.x) {
        float3 inWarp = route.warpFromDst(toFloat(voxel));
        if (route.warpSize.covers(inWarp)) at = at + route.srcFromShift.linear(Cell(route.warpSize, inWarp).blend(route.warp));
    }
    if (!nearest) {
        dst[i] = sampleLinear(src, srcSize, at);
        return;
    }
    dst[i] = srcSize.covers(at) ? src[srcSize.index({int(at.x + 0.5), int(at.y + 0.5), int(at.z + 0.5)})] : 0;
}

INLINE float3 rounded(float3 u, float stepsPerMM) {
    u = stepsPerMM * u;
    return 1 / stepsPerMM * float3{rintf(u.x), rintf(u.y), rintf(u.z)};
}

KERNEL void regrid(Vectors dst, Size size, Vectors src, Size srcSize, Matrix srcFromDst, float stepsPerMM) {
    int3 voxel = threadVoxel();
    if (size.has(voxel)) dst.set(size.index(voxel), rounded(Cell(srcSize, srcFromDst(toFloat(voxel))).blend(src), stepsPerMM));
}

KERNEL void jacobian(float* __restrict__ dst, Size size, Vectors u, Matrix axes, float perVolume) {
    int3 voxel = threadVoxel();
    if (!size.has(voxel)) return;
    int i = size.index(voxel);
    Neighbours near(size, voxel);
    auto derive = [&](int before, int after) { return (before && after ? 0.5f : 1) * (u[i + after] - u[i + before]); };
    float3 alongX = axes.x + derive(near.before.x, near.after.x);
    float3 alongY = axes.y + derive(near.before.y, near.after.y);
    float3 alongZ = axes.z + derive(near.before.z, near.after.z);
    dst[i] = perVolume * dot(alongX, cross(alongY, alongZ));
}

// Interpolates u, as the origin, and its derivatives, as the columns.
INLINE Matrix linearise(Vectors u, Cell c) {
    float3 value[4], alongX[4];
#pragma unroll
    for (int row = 0; row < 4; row++) {
        int i = c.first + (row & 1) * c.step.y + (row >> 1) * c.step.z;
        float3 left = u[i];
        alongX[row] = u[i + c.step.x] - left;
        value[row] = left + c.fraction.x * alongX[row];
    }
    float fy = c.fraction.y, fz = c.fraction.z;
    float3 below = mix(value[0], value[1], fy), above = mix(value[2], value[3], fy);
    return {mix(mix(alongX[0], alongX[1], fy), mix(alongX[2], alongX[3], fy), fz),
            mix(value[1] - value[0], value[3] - value[2], fz), above - below, mix(below, above, fz)};
}

// Solves the system with the columns a, b and c, or gives 0 if it is singular.
INLINE float3 newtonStep(float3 a, float3 b, float3 c, float3 miss) {
    float3 bc = cross(b, c), am = cross(a, miss);
    float det = dot(a, bc);
    return (det * det < 1e-20f ? 0 : 1 / det) * float3{dot(miss, bc), dot(c, am), -dot(b, am)};
}

// Finds the voxel offset d with axes·d + u(voxel + d) = 0 by Newton's steps, halving one that makes the miss larger.
KERNEL void invert(Vectors dst, Size size, Vectors u, Matrix axes, int steps, float closeMM) {
    int3 voxel = threadVoxel();
    if (!size.has(voxel)) return;
    int i = size.index(voxel);
    float3 offset = -1 * newtonStep(axes.x, axes.y, axes.z, u[i]), best = offset, step = {};
    float bestMiss = 1e30f;
    while (steps-- > 0) {
        Matrix local = linearise(u, Cell(size, toFloat(voxel) + offset));
        float3 miss = axes.linear(offset) + local.origin;
        if (dot(miss, miss) < bestMiss) {
            best = offset, bestMiss = dot(miss, miss);
            step = newtonStep(axes.x + local.x, axes.y + local.y, axes.z + local.z, miss);
            if (bestMiss < closeMM * closeMM) {
                best = best - step;
                break;
            }
        } else {
            step = 0.5f * step;
        }
        offset = best - step;
    }
    dst.set(i, axes.linear(best));
}

KERNEL void sharpen(Vectors dst, Size size, Vectors u, float share, float stepsPerMM) {
    int3 voxel = threadVoxel();
    if (!size.has(voxel)) return;
    int i = size.index(voxel);
    Neighbours near(size, voxel);
    float3 around = u[i + near.before.x] + u[i + near.after.x] + u[i + near.before.y] + u[i + near.after.y] +
                    u[i + near.before.z] + u[i + near.after.z];
    dst.set(i, rounded((1 + 6 * share) * u[i] - share * around, stepsPerMM));
}
