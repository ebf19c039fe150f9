package measure_test

import (
	"context"
	"fmt"
	"log"

	"atlasd/device"
	"atlasd/network/graph"
	"atlasd/network/measure"
)

func ExampleShortestPaths() {
	// A chain of three nodes, and a fourth alone.
	g, err := graph.FromEdges(4, []graph.Edge{{U: 0, V: 1}, {U: 1, V: 2}})
	if err != nil {
		log.Fatal(err)
	}
	paths, err := measure.ShortestPaths(context.Background(), device.Host(), g)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v pairs at each distance, %d without a path\n", paths.PairsAtDistance, paths.UnreachablePairs)
	fmt.Printf("path length %.3f, global efficiency %.3f\n", paths.Length, paths.GlobalEfficiency)
	// Output:
	// [2 1] pairs at each distance, 3 without a path
	// path length 1.333, global efficiency 0.417
}
