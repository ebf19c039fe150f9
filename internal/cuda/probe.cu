#include "common.cuh"

// Each block writes the sum of its share of the values: a check of a launch from end to end.
KERNEL void sumBlocks(int *sums, const int *values, int count) {
    long long i = globalThread();
    int sum = blockReduce(i < count ? values[i] : 0);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
