package measure

import (
	"context"
	"math/bits"
	"math/rand/v2"
	"slices"

	"atlasd/internal/cuda"
	"atlasd/network/graph"
	"atlasd/network/internal/resident"
)

const (
	// gpuRewireNodes bounds the bit matrix at 2 GB. Larger graphs are rewired on the CPU.
	gpuRewireNodes = 1 << 17
	// edgesPerSwap keeps the swaps of one round from often getting in each other's way.
	edgesPerSwap = 64
)

// swapRound is Round in random.cu.
type swapRound struct {
	links, matrix, claims cuda.Address
	words                 int64 // in a row of the matrix
	edges, start, stride  int64
	salt                  uint64
	swaps, number         uint32
	claimBits             uint32
}

func swapsPerRound(edges int) int { return ceilDiv(edges, edgesPerSwap) }

// claimBits sizes the table of claims so that few collide by chance.
func claimBits(edges int) int { return bits.Len(uint(32 * swapsPerRound(edges))) }

func gpuRewireBytes(size graph.Size) int {
	return 4*size.Nodes*(1+ceilDiv(size.Nodes, 32)) + 16*size.Edges + 8<<claimBits(size.Edges) + 16*swapsPerRound(size.Edges)
}

// rewire attempts many swaps at once, on edges that are all different:
// every stride-th one, with a stride that has no factor in common with their number.
func (g gpu) rewire(ctx context.Context, attempts int, seed uint64) (*graph.Graph, error) {
	if g.Nodes() > gpuRewireNodes {
		return cpu{g.Graph}.rewire(ctx, attempts, seed)
	}
	edges, words := g.Edges(), ceilDiv(g.Nodes(), 32)
	links, matrix := g.listLinks(), cuda.Alloc[uint32](g.arena, g.Nodes()*words)
	markLinks := func() {
		matrix.Zero()
		g.stream.Launch(randomModule.Kernel("markLinks"), cuda.Threads(edges, 256), matrix, int64(words), links, int32(edges))
	}
	markLinks()

	r := swapRound{
		links: links.Address(), matrix: matrix.Address(), claims: cuda.Zeros[uint64](g.arena, 1<<claimBits(edges)).Address(),
		words: int64(words), edges: int64(edges), swaps: uint32(swapsPerRound(edges)), claimBits: uint32(claimBits(edges)),
	}
	proposals, shape := cuda.Alloc[[2]link](g.arena, int(r.swaps)), cuda.Threads(int(r.swaps), 256)
	random := rand.New(rand.NewPCG(seed, 0))
	for ; attempts > 0; attempts -= int(r.swaps) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		r.number, r.start, r.stride, r.salt = r.number+1, random.Int64N(r.edges), coprime(random, r.edges), random.Uint64()
		g.stream.Launch(randomModule.Kernel("proposeSwaps"), shape, proposals, r)
		g.stream.Launch(randomModule.Kernel("makeSwaps"), shape, proposals, r)
	}

	markLinks() // the swaps have kept only one triangle up to date
	rows := cuda.Alloc[int32](g.arena, 2*edges)
	g.stream.Launch(randomModule.Kernel("listRows"), resident.Warps(g.Nodes()), rows, matrix, int64(words), g.resident)
	neighbours, err := rows.Read()
	if err != nil {
		return nil, err
	}
	return &graph.Graph{Offsets: g.Offsets, Neighbours: neighbours}, nil
}

// listLinks returns each edge once.
func (g gpu) listLinks() cuda.Buffer[link] {
	starts := make([]int32, g.Nodes()+1)
	for v := range g.Nodes() {
		lower, _ := slices.BinarySearch(g.Row(v), int32(v))
		starts[v+1] = starts[v] + int32(lower)
	}
	links := cuda.Alloc[link](g.arena, g.Edges())
	g.stream.Launch(randomModule.Kernel("listLinks"), resident.Warps(g.Nodes()), links, cuda.From(g.arena, starts), g.resident)
	return links
}

// coprime draws a number below n that has no factor in common with it.
func coprime(random *rand.Rand, n int64) int64 {
	for {
		candidate := random.Int64N(n)
		a, b := n, candidate
		for b != 0 {
			a, b = b, a%b
		}
		if a == 1 {
			return candidate
		}
	}
}
