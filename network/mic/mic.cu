// The passes of MIC, one block each, and the summary of their results. The Go files are the reference.
#include "../../internal/cuda/common.cuh"

struct Pair {
    int x, y;
};

struct Pass {
    int rows, columns, clumps, firstCut, firstResult;
};

// Where the arrays of a pass lie in its block's workspace, in bytes. rowOfX and
// first are no longer needed when the table is, and share its memory.
struct Layout {
    int stride; // between rows of counts: a multiple of 4
    int counts, cuts, best, table, rowOfX, first, bytes;
};

// What stays the same for all pairs: see the types plan and ranks.
struct Problem {
    const Pass *pass;
    const Layout *layout;
    const double *mLogM, *mostInformation;
    const int *groups, *group, *below, *rows, *cuts;
    int samples, passes, cutsEach, resultsEach;
    int tableCells; // a pair with at most so many cells is read from its contingency table
};

#include "clumps.cuh"
#include "columns.cuh"
#include "summary.cuh"

// Fills the contingency table of each pair that has a small one; a block for each pair.
KERNEL void tabulate(int *tables, const Pair *pairs, Problem problem) {
    extern __shared__ int table[];
    Pair pair = pairs[blockIdx.x];
    if (!hasTable(problem, pair)) return;
    int height = problem.groups[pair.y], cells = problem.groups[pair.x] * height;
    const int *x = problem.group + (size_t)pair.x * problem.samples;
    const int *y = problem.group + (size_t)pair.y * problem.samples;
    for (int i = threadIdx.x; i < cells; i += blockDim.x) table[i] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < problem.samples; i += blockDim.x) atomicAdd(&table[x[i] * height + y[i]], 1);
    __syncthreads();
    for (int i = threadIdx.x; i < cells; i += blockDim.x) tables[(size_t)blockIdx.x * problem.tableCells + i] = table[i];
}

// The pairs of one launch, and the passes from firstPass on that it runs for them both ways round.
struct Batch {
    const Pair *pairs;
    const int *tables;
    double *results;
    int count, firstPass, tasks; // the longest tasks come first
};

INLINE void runPass(char *workspace, const Problem &problem, const Batch &batch, int task) {
    int swapped = task % 2, place = task / 2 % batch.count, index = batch.firstPass + task / 2 / batch.count;
    Pass pass = problem.pass[index];
    Layout layout = problem.layout[index];
    Scatter scatter(problem, batch.pairs[place], batch.tables + (size_t)place * problem.tableCells, swapped);
    double *results = batch.results + (size_t)(2 * place + swapped) * problem.resultsEach + pass.firstResult;

    Counts counts = countClumps(workspace, layout, problem, scatter, index);
    if (counts.clumps == 1) {
        for (int i = threadIdx.x; i < pass.columns - 1; i += blockDim.x) results[i] = 0;
        return;
    }
    Cutter cutter{counts, problem.mLogM, problem.mostInformation, (double *)(workspace + layout.best),
                  (double *)(workspace + layout.table), results};
    cutter.run(pass.columns);
}

constexpr int MAX_THREADS = 512;

// A block for each task.
KERNEL void __launch_bounds__(MAX_THREADS, 2) passesInShared(Problem problem, Batch batch) {
    extern __shared__ double2 workspace[];
    runPass((char *)workspace, problem, batch, blockIdx.x);
}

// For passes too large for shared memory: each block has a workspace, and takes tasks in turn.
KERNEL void __launch_bounds__(MAX_THREADS) passesInGlobal(Problem problem, Batch batch, char *workspaces, int bytesEach) {
    for (int task = blockIdx.x; task < batch.tasks; task += gridDim.x) {
        runPass(workspaces + (size_t)blockIdx.x * bytesEach, problem, batch, task);
        __syncthreads();
    }
}
