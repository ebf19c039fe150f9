// Measures is atlasd's side of compare.py. It reads a graph from standard input as little-endian
// int32 (nodes, edges, then the two ends of each edge), runs the measure that its argument
// names on one core, and prints the CPU seconds that a run takes and a value that sums up the result.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"syscall"

	"gonum.org/v1/gonum/stat"

	"atlasd/device"
	"atlasd/network/graph"
	"atlasd/network/measure"
	"atlasd/network/modularity"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: measures NAME < GRAPH")
	}
	runtime.GOMAXPROCS(1)
	g, err := readGraph(bufio.NewReader(os.Stdin))
	if err != nil {
		log.Fatal(err)
	}
	const leastSeconds = 0.3 // as in compare.py
	var value, runs float64
	start := cpuSeconds()
	for ; cpuSeconds()-start < leastSeconds; runs++ {
		if value, err = compute(context.Background(), os.Args[1], g); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println((cpuSeconds()-start)/runs, value)
}

func compute(ctx context.Context, name string, g *graph.Graph) (float64, error) {
	cpu := device.Host()
	switch name {
	case "paths":
		paths, err := measure.ShortestPaths(ctx, cpu, g)
		return paths.GlobalEfficiency, err
	case "clustering":
		clusters, err := measure.Clustering(ctx, cpu, g)
		return clusters.Mean, err
	case "local_efficiency":
		return mean(measure.LocalEfficiency(ctx, cpu, g))
	case "betweenness":
		return mean(measure.Betweenness(ctx, cpu, g))
	case "eigenvector":
		return mean(measure.EigenvectorCentrality(ctx, cpu, g))
	case "assortativity":
		return measure.Assortativity(g), nil
	case "rewiring":
		random, err := measure.Rewire(ctx, cpu, g, 0)
		if err != nil {
			return 0, err
		}
		return measure.Assortativity(random), nil
	case "leading_eigenvector":
		p, err := modularity.LeadingEigenvector(ctx, cpu, g, modularity.Options{})
		return p.Q, err
	case "leiden":
		p, err := modularity.Leiden(ctx, cpu, g, modularity.Options{Starts: 3}) // as a large graph gets
		return p.Q, err
	}
	return 0, fmt.Errorf("there is no measure %q", name)
}

func mean(values []float64, err error) (float64, error) { return stat.Mean(values, nil), err }

func readGraph(r io.Reader) (*graph.Graph, error) {
	var size struct{ Nodes, Edges uint32 }
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return nil, err
	}
	ends, edges := make([]int32, 2*size.Edges), make([]graph.Edge, size.Edges)
	if err := binary.Read(r, binary.LittleEndian, ends); err != nil {
		return nil, err
	}
	for i := range edges {
		edges[i] = graph.Edge{U: ends[2*i], V: ends[2*i+1]}
	}
	return graph.FromEdges(int(size.Nodes), edges)
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
