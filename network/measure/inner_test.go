package measure

import (
	"math/rand/v2"
	"slices"
	"testing"

	"atlasd/network/internal/graphtest"
)

func TestVectorLoopsMatchTheirTwins(t *testing.T) {
	g, random := graphtest.Uneven(500, 1), rand.New(rand.NewPCG(1, 1))
	rows, sets, values, marked := pack(g, make([]int32, g.Nodes())), make([]sourceSet, g.Nodes()), make([]perSource, g.Nodes()), make([]uint32, g.Nodes())
	for v := range g.Nodes() {
		for i := range sets[v] {
			sets[v][i] = random.Uint64() & random.Uint64()
		}
		for i := range values[v] {
			values[v][i] = random.Float64()
		}
		marked[v] = random.Uint32() * uint32(v%2)
	}
	members, before, size := make([]uint32, ceilDiv(g.Nodes(), 32)), make([]uint32, ceilDiv(g.Nodes(), 32)), uint32(0)
	for v := range g.Nodes() {
		if v%32 == 0 {
			before[v/32] = size
		}
		if random.IntN(3) > 0 {
			members[v/32] |= 1 << (v % 32)
			size++
		}
	}

	for v := range g.Nodes() {
		var (
			united    [2]sourceSet
			summed    [2]perSource
			extracted [2][10]uint64
			hits      [2][512]uint8
		)
		unite(&united[0], &sets[v], sets, g.Row(v))
		uniteGo(&united[1], &sets[v], sets, g.Row(v))
		sumMarked(&summed[0], values, marked, g.Row(v), marked[v])
		sumMarkedGo(&summed[1], values, marked, g.Row(v), marked[v])
		extractCommon(extracted[0][:], members, before, rows[v])
		extractCommonGo(extracted[1][:], members, before, rows[v])
		counts := [2]int{countCommon(hits[0][:], members, rows[v], nil), countCommonGo(hits[1][:], members, rows[v])}
		if united[0] != united[1] || summed[0] != summed[1] || extracted[0] != extracted[1] || counts[0] != counts[1] || hits[0] != hits[1] {
			t.Fatalf("node %d of degree %d: %v, %v, %v, %v", v, g.Degree(v), united, summed, extracted, counts)
		}
	}
}

func TestRelaxRowMatchesItsTwin(t *testing.T) {
	lengths := edgeLengths(graphtest.Weighted(graphtest.Random(tile, 300, 1), 1)).tiles[0]
	for row := range slices.Chunk(lengths[:], tile) {
		got, want := [tile]float64(row), [tile]float64(row)
		relaxRow(&got, (*[tile]float64)(row), &lengths)
		relaxRowGo(&want, (*[tile]float64)(row), &lengths)
		if got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
