package mic

import (
	"context"

	"atlasd/internal/parallel"
)

type cpu struct {
	plan    *plan
	ranks   *ranks
	workers []worker
}

// worker is one goroutine's scratch space.
type worker struct {
	scatter scatter
	clumper clumper
	cutter  cutter
	results []float64
}

func newCPU(plan *plan, ranks *ranks) *cpu {
	c := &cpu{plan, ranks, make([]worker, parallel.Workers())}
	for i := range c.workers {
		c.workers[i].results = make([]float64, 2*plan.resultsEach)
	}
	return c
}

func (c *cpu) batchSteps() int { return len(c.workers) << 30 }

func (c *cpu) close() {}

func (c *cpu) start(ctx context.Context, pairs []pair) func() ([]Scores, error) {
	return func() ([]Scores, error) {
		const pairsToBalance = 4 // for each worker
		scores := make([]Scores, len(pairs))
		if len(pairs) >= pairsToBalance*len(c.workers) {
			parallel.For(len(pairs), func(w, i int) {
				scores[i] = c.plan.summarise(c.fillAlone(&c.workers[w], pairs[i]))
			})
			return scores, nil
		}
		for i, p := range pairs {
			scores[i] = c.plan.summarise(c.fillTogether(ctx, p))
		}
		return scores, ctx.Err()
	}
}

// fillAlone returns a pair's results, valid until the worker's next pair.
func (c *cpu) fillAlone(w *worker, p pair) []float64 {
	w.scatter.load(c.ranks, p)
	for task := range 2 * len(c.plan.passes) {
		c.runPass(w, &w.scatter, task, w.results)
	}
	return w.results
}

// fillTogether spreads one pair's passes over the workers, the longest first.
func (c *cpu) fillTogether(ctx context.Context, p pair) []float64 {
	first := &c.workers[0]
	first.scatter.load(c.ranks, p)
	parallel.For(2*len(c.plan.passes), func(w, task int) {
		if ctx.Err() == nil {
			c.runPass(&c.workers[w], &first.scatter, task, first.results)
		}
	})
	return first.results
}

// runPass runs pass task/2, with x and y swapped if task is odd.
func (c *cpu) runPass(w *worker, s *scatter, task int, results []float64) {
	index, swapped := task/2, task%2
	pass := c.plan.passes[index]
	x, y := s.axes[swapped], s.axes[1-swapped]
	counts := w.clumper.count(x.group, y.group, s.weight, c.ranks.belowOf(x.variable), c.ranks.cutsOf(y.variable, index), int(pass.clumps))

	results = results[swapped*c.plan.resultsEach+int(pass.firstResult):][:pass.columns-1]
	if counts.clumps == 1 {
		clear(results)
		return
	}
	w.cutter.gains(results, counts, c.plan.mLogM)
	for i := range results {
		results[i] /= c.plan.mostInformation[min(i+2, counts.rows)]
	}
}

// scatter is a pair as weighted points: its samples, or the filled cells of
// its contingency table where those are far fewer.
type scatter struct {
	axes   [2]axis
	weight []int32
	table  []int32
}

type axis struct {
	variable int32
	group    []int32 // of each point
}

func (s *scatter) load(r *ranks, p pair) {
	x, y := &s.axes[0], &s.axes[1]
	x.variable, y.variable = p.x, p.y
	x.group, y.group = append(x.group[:0], r.groupOf(p.x)...), append(y.group[:0], r.groupOf(p.y)...)
	height := r.groups[p.y]
	cells := int(r.groups[p.x]) * int(height)
	if cells > r.plan.tableCells() {
		s.weight = filled(s.weight, r.plan.samples, 1)
		return
	}
	s.table = filled(s.table, cells, 0)
	for i, g := range x.group {
		s.table[g*height+y.group[i]]++
	}
	x.group, y.group, s.weight = x.group[:0], y.group[:0], s.weight[:0]
	for i, count := range s.table {
		if count > 0 {
			x.group, y.group, s.weight = append(x.group, int32(i)/height), append(y.group, int32(i)%height), append(s.weight, count)
		}
	}
}

// resized returns n elements with undefined values, in the same memory if they fit.
func resized[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

// filled is [resized] with every element set.
func filled(s []int32, n int, value int32) []int32 {
	s = resized(s, n)
	for i := range s {
		s[i] = value
	}
	return s
}
