package measure

import (
	"context"
	"fmt"
	"math"
	"slices"

	"atlasd/device"
	"atlasd/network/graph"
	"atlasd/network/internal/lanczos"
)

// EigenvectorCentrality returns the leading eigenvector of the weighted
// adjacency matrix, scaled so that its largest entry is 1. It is 0 outside the
// components with the largest eigenvalue, and everywhere if there are no edges.
func EigenvectorCentrality(ctx context.Context, dev *device.Device, g *graph.Graph) ([]float64, error) {
	zeros := make([]float64, g.Nodes())
	if g.Edges() == 0 {
		return zeros, ctx.Err()
	}
	if err := Check(dev, g.Size(), StepEigenvector); err != nil {
		return nil, err
	}
	// A chain is the slowest to converge, and takes about as many steps as it has nodes.
	maxSteps := 1000 + 2*g.Nodes()
	pair, err := lanczos.Leading(ctx, dev, lanczos.Matrix{Graph: g, Diagonal: zeros, Outer: zeros}, g.Strengths(), maxSteps)
	if err != nil {
		return nil, err
	}
	if !pair.Converged {
		return nil, fmt.Errorf("eigenvector centrality has not converged after %d steps", maxSteps)
	}
	return scaleAndClean(g, pair.Vector), nil
}

// scaleAndClean makes the largest entry 1 and clears the components that hold only the solver's error.
func scaleAndClean(g *graph.Graph, vector []float64) []float64 {
	const negligible = 1e-7
	component, sizes := g.Components()
	peaks := make([]float64, len(sizes))
	for v, value := range vector {
		peaks[component[v]] = max(peaks[component[v]], math.Abs(value))
	}
	peak := slices.Max(peaks)
	for v, value := range vector {
		vector[v] = math.Abs(value) / peak
		if peaks[component[v]] < negligible*peak {
			vector[v] = 0
		}
	}
	return vector
}
