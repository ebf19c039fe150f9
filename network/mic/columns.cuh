// The second half of a pass: the best columns. columns.go gives the recurrence.
//
// A thread owns one end t of a column and keeps a band of levels best(l, t) in
// registers. The block walks through the starts s together; the owner of s has
// by then seen all earlier starts, and publishes its band for the others.
#pragma once

constexpr int BAND_LEVELS = 12;

struct Cutter {
    Counts counts;
    const double *mLogM, *mostInformation;
    double *best;  // best(l, ·) for the last l done
    double *table; // best(l + k, s) at [s][k]
    double *results;

    INLINE double cost(int s, int t) const {
        const int *row = counts.values;
        double sum = 0;
        for (int i = 0; i < counts.rows; i++, row += counts.stride) sum += __ldg(mLogM + row[t] - row[s]);
        return __ldg(mLogM + row[t] - row[s]) - sum;
    }

    // Adds the terms of one row for four starts. Those at or past t give values that nobody uses.
    INLINE void addTerms(double (&sums)[4], const int *row, int s, int t) const {
        int4 starts = *(const int4 *)(row + s);
        int end = row[t];
        sums[0] += __ldg(mLogM + (unsigned)max(end - starts.x, 0));
        sums[1] += __ldg(mLogM + (unsigned)max(end - starts.y, 0));
        sums[2] += __ldg(mLogM + (unsigned)max(end - starts.z, 0));
        sums[3] += __ldg(mLogM + (unsigned)max(end - starts.w, 0));
    }

    // Gives cost(s + i, t) for i < 4; s is a multiple of 4.
    INLINE void fourCosts(double (&costs)[4], int s, int t) const {
        double ofRows[4] = {};
        addTerms(costs, counts.values + counts.rows * counts.stride, s, t);
#pragma unroll 2
        for (int i = 0; i < counts.rows; i++) addTerms(ofRows, counts.values + i * counts.stride, s, t);
        for (int i = 0; i < 4; i++) costs[i] -= ofRows[i];
    }

    template <int WIDTH> INLINE void publish(const double (&least)[WIDTH], int t, int levels) const {
        double2 *band = (double2 *)(table + t * WIDTH);
        band[0] = {best[t], least[0]};
        for (int k = 2; k < WIDTH; k += 2) band[k / 2] = {least[k - 1], least[k]};
        best[t] = levels == WIDTH ? least[WIDTH - 1] : least[WIDTH - 2];
    }

    template <int WIDTH> INLINE void relax(double (&least)[WIDTH], int s, double cost) const {
        for (int k = 0; k < WIDTH; k += 2) {
            double2 before = *(const double2 *)(table + s * WIDTH + k);
            least[k] = Min{}(least[k], before.x + cost);
            least[k + 1] = Min{}(least[k + 1], before.y + cost);
        }
    }

    INLINE void report(int columns, double gain) const { results[columns - 2] = gain / mostInformation[min(columns, counts.rows)]; }

    // Moves best on from done levels by WIDTH or WIDTH - 1 more. Tiles of ends are
    // counted back from the last, so that the one with idle threads is the cheapest.
    template <int WIDTH> INLINE void advance(int done, int levels, double whole) const {
        int tile = blockDim.x;
        for (int last = counts.clumps % tile; last <= counts.clumps; last += tile) {
            int first = max(last - tile + 1, 0), t = last - tile + 1 + (int)threadIdx.x, s = 0;
            double least[WIDTH];
            for (int k = 0; k < WIDTH; k++) least[k] = t > 0 ? INFINITY : 0;
            for (; s + 4 <= first; s += 4) {
                double costs[4] = {};
                fourCosts(costs, s, t);
#pragma unroll
                for (int i = 0; i < 4; i++) relax(least, s + i, costs[i]);
            }
            for (; s <= last; s += 4) {
                double costs[4] = {};
                if (s < t) fourCosts(costs, s, t);
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    if (s + i == t) publish(least, t, levels);
                    __syncthreads();
                    if (s + i < t) relax(least, s + i, costs[i]);
                }
            }
#pragma unroll
            for (int k = 0; k < WIDTH; k++)
                if (t == counts.clumps && k < levels) report(done + 1 + k, whole - least[k]);
        }
    }

    INLINE void run(int columns) const {
        int end = counts.clumps, last = min(columns, end);
        for (int t = threadIdx.x; t <= end; t += blockDim.x) best[t] = cost(0, t);
        __syncthreads();
        double whole = best[end];
        __syncthreads();
        for (int done = 1; done < last - 1; done += BAND_LEVELS) {
            int levels = min(BAND_LEVELS, last - 1 - done);
            switch ((levels + 1) / 2) {
            case 1: advance<2>(done, levels, whole); break;
            case 2: advance<4>(done, levels, whole); break;
            case 3: advance<6>(done, levels, whole); break;
            case 4: advance<8>(done, levels, whole); break;
            case 5: advance<10>(done, levels, whole); break;
            default: advance<12>(done, levels, whole);
            }
        }
        // The last level is needed only at the end.
        double least = whole;
        for (int s = threadIdx.x; s < end; s += blockDim.x) least = Min{}(least, best[s] + cost(s, end));
        least = blockReduce(least, Min{});
        for (int l = last + threadIdx.x; l <= columns; l += blockDim.x) report(l, whole - least);
    }
};
