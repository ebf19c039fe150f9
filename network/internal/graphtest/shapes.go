package graphtest

import (
	"math"
	"math/rand/v2"
	"slices"

	"atlasd/network/graph"
)

// Binary is [graph.FromEdges] for edges that are known to be good.
func Binary(nodes int, edges []graph.Edge) *graph.Graph { return must(graph.FromEdges(nodes, edges)) }

func must(g *graph.Graph, err error) *graph.Graph {
	if err != nil {
		panic(err)
	}
	return g
}

// Where joins the pairs u < v for which joined is true.
func Where(nodes int, joined func(u, v int) bool) *graph.Graph {
	var edges []graph.Edge
	for v := range nodes {
		for u := range v {
			if joined(u, v) {
				edges = append(edges, graph.Edge{U: int32(u), V: int32(v)})
			}
		}
	}
	return Binary(nodes, edges)
}

// Complete joins all nodes.
func Complete(nodes int) *graph.Graph { return Where(nodes, func(_, _ int) bool { return true }) }

// Chain joins each node to the next.
func Chain(nodes int) *graph.Graph { return Where(nodes, func(u, v int) bool { return v == u+1 }) }

// Star joins node 0 to the others.
func Star(nodes int) *graph.Graph { return Where(nodes, func(u, _ int) bool { return u == 0 }) }

// Ring joins each node to so many on each side.
func Ring(nodes, side int) *graph.Graph {
	return Where(nodes, func(u, v int) bool { return min(v-u, nodes-(v-u)) <= side })
}

// Random draws the ends of the edges evenly; repeats and self-connections fall away.
func Random(nodes, edges int, seed uint64) *graph.Graph { return Planted(nodes, edges, 1, 0, seed) }

// Planted is [Random] with a share of the edges inside modules. Node v lies in module v % modules.
func Planted(nodes, edges, modules int, inside float64, seed uint64) *graph.Graph {
	random, list := rand.New(rand.NewPCG(seed, 1)), make([]graph.Edge, edges)
	for i := range list {
		u, v := random.IntN(nodes), random.IntN(nodes)
		if random.Float64() < inside {
			v = random.IntN(nodes/modules)*modules + u%modules
		}
		list[i] = graph.Edge{U: int32(u), V: int32(v)}
	}
	return Binary(nodes, list)
}

// Uneven is like a voxel network: nodes lie on a plane and reach some way, a few of them very
// far. It has hubs, dense cores, long paths, small components and isolated nodes.
func Uneven(nodes int, seed uint64) *graph.Graph {
	random := rand.New(rand.NewPCG(seed, 2))
	x, y, reach := make([]float64, nodes), make([]float64, nodes), make([]float64, nodes)
	for v := range x {
		x[v], y[v], reach[v] = random.Float64(), random.Float64(), math.Exp(0.8*random.NormFloat64())
		reach[v] *= (0.3 + 2*x[v]*x[v]) / math.Sqrt(math.Sqrt(float64(nodes))) / 4
	}
	return Where(nodes, func(u, v int) bool { return math.Hypot(x[u]-x[v], y[u]-y[v]) < math.Sqrt(reach[u]*reach[v]) })
}

// Weighted gives the edges random weights from 0.1 to 1.1.
func Weighted(g *graph.Graph, seed uint64) *graph.Graph {
	random, edges := rand.New(rand.NewPCG(seed, 3)), slices.Collect(g.All())
	for i := range edges {
		edges[i].Weight = 0.1 + random.Float32()
	}
	return must(graph.FromWeightedEdges(g.Nodes(), edges))
}

// Spread puts the graph's nodes so far apart, with isolated ones between them.
func Spread(g *graph.Graph, step int) *graph.Graph {
	edges := slices.Collect(g.All())
	for i, e := range edges {
		edges[i].U, edges[i].V = e.U*int32(step), e.V*int32(step)
	}
	return Binary(g.Nodes()*step, edges)
}

// Odd returns the graphs on which formulas tend to divide by zero.
func Odd() map[string]*graph.Graph {
	return map[string]*graph.Graph{
		"no nodes":  Binary(0, nil),
		"one node":  Binary(1, nil),
		"no edges":  Binary(5, nil),
		"one edge":  Binary(4, []graph.Edge{{U: 1, V: 3}}),
		"pairs":     Where(8, func(u, v int) bool { return u/2 == v/2 }),
		"triangles": Where(9, func(u, v int) bool { return u/3 == v/3 }),
		"complete":  Complete(7),
		"star":      Star(9),
		"ring":      Ring(12, 1),
	}
}
