package measure

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"

	"atlasd/network/graph"
)

// link is an edge, in either direction.
type link struct{ u, v int32 }

// linkSet knows which nodes are joined: by a bit for each pair, or by a map where that would be smaller.
type linkSet struct {
	bits   []uint64
	sparse map[uint64]struct{}
}

// mapLinkBytes is the room that a link takes in a map that is being changed all the time.
const mapLinkBytes = 64

func linkSetBytes(size graph.Size) (bytes int, sparse bool) {
	const alwaysBits = 256 << 20
	bytes = int(pairsAmong(size.Nodes+1)/64+1) * 8
	if bytes > max(alwaysBits, mapLinkBytes*size.Edges) {
		return mapLinkBytes * size.Edges, true
	}
	return bytes, false
}

func cpuRewireBytes(size graph.Size) int {
	set, _ := linkSetBytes(size)
	return set + 24*size.Edges + 8*size.Nodes
}

func newLinkSet(size graph.Size) *linkSet {
	bytes, sparse := linkSetBytes(size)
	if sparse {
		return &linkSet{sparse: make(map[uint64]struct{}, size.Edges)}
	}
	return &linkSet{bits: make([]uint64, bytes/8)}
}

// key numbers the pairs along the rows of a triangle.
func (l link) key() uint64 {
	lo, hi := uint64(min(l.u, l.v)), uint64(max(l.u, l.v))
	return hi*(hi+1)/2 + lo
}

func (s *linkSet) has(key uint64) bool {
	if s.bits != nil {
		return s.bits[key/64]>>(key%64)&1 != 0
	}
	_, found := s.sparse[key]
	return found
}

func (s *linkSet) add(key uint64) {
	if s.bits != nil {
		s.bits[key/64] |= 1 << (key % 64)
	} else {
		s.sparse[key] = struct{}{}
	}
}

func (s *linkSet) remove(key uint64) {
	if s.bits != nil {
		s.bits[key/64] &^= 1 << (key % 64)
	} else {
		delete(s.sparse, key)
	}
}

// swap is an attempt to exchange the ends of two links.
type swap struct {
	first, second *link
	turn          int32 // -1 to turn the second link round beforehand, otherwise 0
}

func (s swap) result() (first, second link) {
	exchange := (s.second.u ^ s.second.v) & s.turn
	return link{s.first.u, s.second.v ^ exchange}, link{s.second.u ^ exchange, s.first.v}
}

func (c cpu) rewire(ctx context.Context, attempts int, seed uint64) (*graph.Graph, error) {
	links, set := make([]link, 0, c.Edges()), newLinkSet(c.Size())
	for e := range c.All() {
		links = append(links, link{e.U, e.V})
		set.add(link{e.U, e.V}.key())
	}
	random := rand.New(rand.NewPCG(seed, 0))
	var batch [64]swap
	for ; attempts > 0; attempts -= len(batch) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		swaps := batch[:min(len(batch), attempts)]
		for i := range swaps {
			second := random.IntN(2 * len(links))
			swaps[i] = swap{&links[random.IntN(len(links))], &links[second/2], -int32(second % 2)}
		}
		set.prefetch(swaps)
		for _, s := range swaps {
			set.try(s)
		}
	}
	return withLinks(c.Offsets, links), nil
}

// prefetch reads what the swaps will need, so that the cache misses overlap instead of following one another.
func (s *linkSet) prefetch(swaps []swap) {
	if s.bits == nil {
		return
	}
	var read uint64
	for _, sw := range swaps {
		read += uint64(sw.first.u + sw.second.u)
	}
	for _, sw := range swaps {
		first, second := sw.result()
		read += s.bits[first.key()/64] + s.bits[second.key()/64] + s.bits[sw.first.key()/64] + s.bits[sw.second.key()/64]
	}
	runtime.KeepAlive(read)
}

// try makes the swap unless it would join a node to itself or two nodes twice.
func (s *linkSet) try(sw swap) {
	first, second := sw.result()
	if first.u == first.v || second.u == second.v || s.has(first.key()) || s.has(second.key()) {
		return
	}
	s.remove(sw.first.key())
	s.remove(sw.second.key())
	s.add(first.key())
	s.add(second.key())
	*sw.first, *sw.second = first, second
}

// withLinks builds the graph whose degrees are known. Its rows are
// filled twice: the second time in the order of the nodes, which sorts them.
func withLinks(offsets []int32, links []link) *graph.Graph {
	unsorted := &graph.Graph{Offsets: offsets, Neighbours: make([]int32, 2*len(links))}
	next := slices.Clone(offsets)
	for _, l := range links {
		unsorted.Neighbours[next[l.u]], unsorted.Neighbours[next[l.v]] = l.v, l.u
		next[l.u]++
		next[l.v]++
	}
	g := &graph.Graph{Offsets: offsets, Neighbours: make([]int32, 2*len(links))}
	copy(next, offsets)
	for u := range g.Nodes() {
		for _, v := range unsorted.Row(u) {
			g.Neighbours[next[v]] = int32(u)
			next[v]++
		}
	}
	return g
}
