package measure

import (
	"context"

	"atlasd/internal/cuda"
	"atlasd/network/internal/resident"
)

const (
	// rowSetBits is ROW_SET_BITS in clustering.cu.
	rowSetBits = 1 << 18
	// neighbourhoodBytes bounds the bit matrices that are searched in one launch.
	neighbourhoodBytes = 512 << 20
	// gpuMaxDegree is that of the largest neighbourhood whose matrix fits.
	gpuMaxDegree = 1 << 16
)

// rowSetShape gives each node a block, with room for the set of its neighbours.
func (g gpu) rowSetShape() cuda.Shape {
	shape := cuda.Blocks(g.Nodes(), 256)
	shape.SharedBytes = 4 * ceilDiv(min(g.Nodes(), rowSetBits), 32)
	return shape
}

func (g gpu) triangles(context.Context) ([]int64, error) {
	twice := cuda.Zeros[int64](g.arena, g.Nodes())
	g.stream.Launch(clusteringModule.Kernel("countCommonNeighbours"), g.rowSetShape(), twice, g.resident)
	counts, err := twice.Read()
	for v := range counts {
		counts[v] /= 2
	}
	return counts, err
}

// wave is a range of nodes whose neighbourhoods are searched together.
type wave struct{ lo, hi, words, maxDegree int }

// waves also returns where each node's matrix starts within its wave.
func (g gpu) waves() (waves []wave, starts []int32) {
	waves, starts = []wave{{}}, make([]int32, g.Nodes())
	for v := range starts {
		words := g.Degree(v) * ceilDiv(g.Degree(v), 32)
		if 4*(waves[len(waves)-1].words+words) > neighbourhoodBytes {
			waves = append(waves, wave{lo: v})
		}
		w := &waves[len(waves)-1]
		starts[v] = int32(w.words)
		w.hi, w.words, w.maxDegree = v+1, w.words+words, max(w.maxDegree, g.Degree(v))
	}
	return waves, starts
}

func (g gpu) neighbourhoodCloseness(ctx context.Context) ([]float64, error) {
	if maxDegree(g.Graph) > gpuMaxDegree {
		return cpu{g.Graph}.neighbourhoodCloseness(ctx)
	}
	waves, hostStarts := g.waves()
	mostWords := 0
	for _, w := range waves {
		mostWords = max(mostWords, w.words)
	}
	starts, matrices := cuda.From(g.arena, hostStarts), cuda.Alloc[uint32](g.arena, mostWords)
	ofArc, ofNode := cuda.Alloc[float64](g.arena, len(g.Neighbours)), cuda.Alloc[float64](g.arena, g.Nodes())
	for _, w := range waves {
		lo, hi := int32(w.lo), int32(w.hi)
		g.stream.Launch(clusteringModule.Kernel("buildNeighbourhoods"), g.rowSetShape(), matrices, starts, g.resident, lo, hi)
		words := ceilDiv(w.maxDegree, 32)
		g.stream.Launch(clusteringModule.Kernel("searchNeighbourhoods"), searchShape(int(g.Offsets[hi]-g.Offsets[lo]), words),
			ofArc, matrices, starts, g.resident, lo, hi, int32(words))
		if err := g.stream.Sync(); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	g.stream.Launch(clusteringModule.Kernel("sumRows"), resident.Warps(g.Nodes()), ofNode, ofArc, g.resident)
	return ofNode.Read()
}

// searchShape gives each source a warp and three sets of so many words.
func searchShape(sources, words int) cuda.Shape {
	const warps = 2 // the sets of the largest neighbourhood then just fit any GPU's 48 kB
	shape := cuda.Threads(sources*resident.Lanes, warps*resident.Lanes)
	shape.SharedBytes = warps * 3 * 4 * words
	return shape
}
