// Points, matrices and voxel grids. voxels.go has the Go side of the structs.
#pragma once

#include "common.cuh"

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE float3 operator*(float s, float3 a) { return {s * a.x, s * a.y, s * a.z}; }
INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float3 cross(float3 a, float3 b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
INLINE float3 toFloat(int3 v) { return {(float)v.x, (float)v.y, (float)v.z}; }
INLINE float clamp(float value, float lo, float hi) { return fminf(fmaxf(value, lo), hi); }
template <typename T> INLINE T mix(T a, T b, float t) { return a + t * (b - a); }

// An affine map, by columns.
struct Matrix {
    float3 x, y, z, origin;
    INLINE float3 linear(float3 d) const { return d.x * x + d.y * y + d.z * z; }
    INLINE float3 operator()(float3 p) const { return linear(p) + origin; }
    INLINE Matrix operator*(const Matrix& first) const {
        return {linear(first.x), linear(first.y), linear(first.z), (*this)(first.origin)};
    }
};

// The size of a grid, whose x is fastest.
struct Size {
    int x, y, z;
    INLINE int index(int3 v) const { return v.x + x * (v.y + y * v.z); }
    INLINE bool has(int3 v) const { return (unsigned)v.x < x && (unsigned)v.y < y && (unsigned)v.z < z; }
    // As in ITK, a grid ends half a voxel beyond its outer centres.
    INLINE bool covers(float3 p) const {
        return p.x >= -0.5f && p.x < x - 0.5f && p.y >= -0.5f && p.y < y - 0.5f && p.z >= -0.5f && p.z < z - 0.5f;
    }
};

// The voxel of a thread in a launch by tiles.
INLINE int3 threadVoxel() {
    return {int(blockIdx.x * blockDim.x + threadIdx.x), int(blockIdx.y * blockDim.y + threadIdx.y),
            int(blockIdx.z * blockDim.z + threadIdx.z)};
}

// The steps in memory to the six neighbours of a voxel; 0 where the grid ends.
struct Neighbours {
    int3 before, after;
    INLINE Neighbours(Size size, int3 v)
        : before{v.x > 0 ? -1 : 0, v.y > 0 ? -size.x : 0, v.z > 0 ? -size.x * size.y : 0},
          after{v.x < size.x - 1 ? 1 : 0, v.y < size.y - 1 ? size.x : 0, v.z < size.z - 1 ? size.x * size.y : 0} {}
};

// Three images that hold the components of a vector.
struct Vectors {
    float *x, *y, *z;
    INLINE float3 operator[](int i) const { return {x[i], y[i], z[i]}; }
    INLINE void set(int i, float3 v) const { x[i] = v.x, y[i] = v.y, z[i] = v.z; }
};

// The eight voxels around a point. Beyond the grid they are those at its edge.
struct Cell {
    int first = 0;
    int3 step;
    float3 fraction;

    INLINE Cell(Size size, float3 p) {
        locate(p.x, size.x, 1, step.x, fraction.x);
        locate(p.y, size.y, size.x, step.y, fraction.y);
        locate(p.z, size.z, size.x * size.y, step.z, fraction.z);
    }
    INLINE void locate(float at, int size, int stride, int& step, float& fraction) {
        float held = clamp(at, 0, size - 1), whole = floorf(held);
        first += (int)whole * stride;
        step = at >= 0 && at < size - 1 ? stride : 0;
        fraction = held - whole;
    }
    template <typename Data> INLINE auto blend(const Data& data) const {
        auto row = [&](int i) { return mix(data[i], data[i + step.x], fraction.x); };
        auto plane = [&](int i) { return mix(row(i), row(i + step.y), fraction.y); };
        return mix(plane(first), plane(first + step.z), fraction.z);
    }
};

// Interpolates linearly, and gives 0 outside the grid.
INLINE float sampleLinear(const float* __restrict__ data, Size size, float3 p) {
    return size.covers(p) ? Cell(size, p).blend(data) : 0;
}
