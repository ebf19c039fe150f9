package network

import (
	_ "embed"
	"errors"
	"time"

	"atlasd/internal/cuda"
	"atlasd/network/graph"
)

//go:embed pairs.ptx
var pairsPTX string

var (
	pairsModule        = cuda.NewModule(pairsPTX)
	countBinsKernel    = pairsModule.Kernel("countBins")
	pickWithinKernel   = pairsModule.Kernel("pickWithin")
	countDegreesKernel = pairsModule.Kernel("countDegrees")
	fillRowsKernel     = pairsModule.Kernel("fillRows")
	sortRowsKernel     = pairsModule.Kernel("sortRows")
	placeWeightsKernel = pairsModule.Kernel("placeWeights")
)

// gpuPairs is a [pairList] on a GPU.
type gpuPairs struct {
	of    *gpuCorrelator
	arena *cuda.Arena
	pairs cuda.Buffer[pair]
}

func (c *gpuCorrelator) newList(capacity int) *gpuPairs {
	arena := c.stream.NewArena()
	return &gpuPairs{c, arena, cuda.Alloc[pair](arena, capacity)}
}

func (l *gpuPairs) count() int32 { return int32(l.pairs.Len()) }

// each gives every pair a thread.
func (l *gpuPairs) each() cuda.Shape { return cuda.Threads(l.pairs.Len(), blockThreads) }

// striding gives the pairs just enough threads to fill the GPU.
func (l *gpuPairs) striding() cuda.Shape {
	const threads = 1024
	return cuda.Threads(min(l.pairs.Len(), 2*threads*l.of.stream.Info().Multiprocessors), threads)
}

func (l *gpuPairs) recheck(lo, hi float64) {
	l.of.stream.Launch(recheckPairsKernel, l.each(), l.pairs, l.count(), l.of.series, lo, hi)
}

func (l *gpuPairs) histogram(lo, hi float64) (histogram, error) {
	h := newHistogram(lo, hi)
	counts := cuda.Zeros[int32](l.arena, histogramBins)
	l.of.stream.Launch(countBinsKernel, l.striding(), counts, l.pairs, l.count(), h.lo, h.binsPerUnit)
	return h, counts.Download(h.counts)
}

func (l *gpuPairs) within(lo, hi float64) (pairs []pair, higher int, err error) {
	for capacity := 1 << 12; ; {
		picked, totals := cuda.Alloc[pair](l.arena, capacity), cuda.Zeros[int64](l.arena, 2)
		l.of.stream.Launch(pickWithinKernel, l.striding(), picked, totals, int32(capacity), l.pairs, l.count(), lo, hi)
		found, err := totals.Read()
		if err != nil {
			return nil, 0, err
		}
		if int(found[0]) <= capacity {
			pairs, err = picked.Slice(0, int(found[0])).Read()
			return pairs, int(found[1]), err
		}
		capacity = int(found[0])
	}
}

func (l *gpuPairs) assemble(cut pair, weighted bool) (*Network, error) {
	stream, nodes := l.of.stream, int(l.of.series.nodes)
	degrees := cuda.Zeros[int32](l.arena, nodes)
	stream.Launch(countDegreesKernel, l.each(), degrees, l.pairs, l.count(), cut)
	g := &graph.Graph{Offsets: make([]int32, nodes+1)}
	if err := degrees.Download(g.Offsets[1:]); err != nil {
		return nil, err
	}
	for v := range nodes {
		g.Offsets[v+1] += g.Offsets[v]
	}

	offsets, entries := cuda.From(l.arena, g.Offsets), int(g.Offsets[nodes])
	scratch := stream.NewArena()
	unsorted, neighbours := cuda.Alloc[int32](scratch, entries), cuda.Alloc[int32](l.arena, entries)
	stream.Launch(fillRowsKernel, l.each(), unsorted, degrees, offsets, l.pairs, l.count(), cut)
	stream.Launch(sortRowsKernel, cuda.Blocks(nodes, 4*warpThreads), neighbours, unsorted, offsets, int32(nodes))
	scratch.Free()
	var weights cuda.Buffer[float32]
	if weighted {
		weights = cuda.Alloc[float32](l.arena, entries)
		stream.Launch(placeWeightsKernel, l.each(), weights, neighbours, offsets, l.pairs, l.count(), cut)
	}
	if err := stream.Sync(); err != nil {
		return nil, err
	}

	start := time.Now()
	var neighboursErr, weightsErr error
	g.Neighbours, neighboursErr = neighbours.Read()
	if weighted {
		g.Weights, weightsErr = weights.Read()
	}
	return &Network{g, cut.value, l.of.upload + time.Since(start)}, errors.Join(neighboursErr, weightsErr)
}

func (l *gpuPairs) free() { l.arena.Free() }
