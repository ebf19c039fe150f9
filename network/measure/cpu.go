package measure

import (
	"context"

	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

// cpu is the engine on the host's cores.
type cpu struct{ *graph.Graph }

func (cpu) free() {}

// eachNode visits the nodes on all cores, until ctx ends. A core calls
// newVisitor once, so that its visitor can keep scratch space.
func (c cpu) eachNode(ctx context.Context, newVisitor func(worker int) func(v int)) error {
	const nodesPerTask = 16
	visitors := make([]func(int), parallel.Workers())
	parallel.For(ceilDiv(c.Nodes(), nodesPerTask), func(worker, task int) {
		if ctx.Err() != nil {
			return
		}
		if visitors[worker] == nil {
			visitors[worker] = newVisitor(worker)
		}
		for v := task * nodesPerTask; v < min((task+1)*nodesPerTask, c.Nodes()); v++ {
			visitors[worker](v)
		}
	})
	return ctx.Err()
}

// cpuSearchBytes returns the memory of all the cores' searches.
func cpuSearchBytes(nodes, width, nodeBytes int) int {
	return min(parallel.Workers(), ceilDiv(nodes, width)) * nodes * (nodeBytes + 8*batchesPerWorker)
}
