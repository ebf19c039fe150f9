package measure

import (
	"gonum.org/v1/gonum/stat"

	"atlasd/internal/parallel"
	"atlasd/network/graph"
)

// DegreeDistribution returns the number of nodes of each degree, from 0 to the highest.
func DegreeDistribution(g *graph.Graph) []int {
	counts := make([]int, maxDegree(g)+1)
	for v := range g.Nodes() {
		counts[g.Degree(v)]++
	}
	return counts
}

func maxDegree(g *graph.Graph) int {
	highest := 0
	for v := range g.Nodes() {
		highest = max(highest, g.Degree(v))
	}
	return highest
}

// Hubs marks the nodes whose strength (their degree, in a binary graph)
// lies more than one standard deviation above the mean.
func Hubs(g *graph.Graph) []bool {
	strengths := g.Strengths()
	mean, deviation := stat.PopMeanStdDev(strengths, nil)
	limit := (mean + deviation) * (1 + 1e-12) // rounding must not make hubs among equals
	hubs := make([]bool, len(strengths))
	for v, strength := range strengths {
		hubs[v] = strength > limit
	}
	return hubs
}

// Assortativity returns the Pearson correlation of the degrees at the two
// ends of an edge, or 0 if they do not vary.
func Assortativity(g *graph.Graph) float64 {
	degrees, mean := make([]int32, g.Nodes()), 0.0
	for v := range degrees {
		degrees[v] = int32(g.Degree(v))
		mean += float64(degrees[v]) * float64(degrees[v])
	}
	mean = ratio(mean, len(g.Neighbours))

	var covariance, variance float64
	for v, degree := range degrees {
		lower, sum := sumBelow(degrees, g.Row(v), int32(v))
		deviation := float64(degree) - mean
		covariance += 2 * deviation * (float64(sum) - float64(lower)*mean)
		variance += deviation * deviation * float64(degree)
	}
	return min(max(ratio(covariance, variance), -1), 1)
}

// sumBelow counts the nodes of a row that are below a limit, and sums their degrees.
func sumBelow(degrees, row []int32, limit int32) (count int, sum int64) {
	rest := row
	for ; len(rest) >= 8 && rest[7] < limit; rest = rest[8:] {
		sum += int64(degrees[rest[0]] + degrees[rest[1]] + degrees[rest[2]] + degrees[rest[3]] +
			degrees[rest[4]] + degrees[rest[5]] + degrees[rest[6]] + degrees[rest[7]])
	}
	count = len(row) - len(rest)
	for _, w := range rest[:min(len(rest), 7)] {
		below := (w - limit) >> 31 // -1 or 0, which spares a branch that cannot be foreseen
		count, sum = count-int(below), sum+int64(degrees[w]&below)
	}
	return count, sum
}

// Participation returns 1 - Σ (share of a node's strength that goes to a module)²
// for each node (Guimerà and Amaral), and 0 for an isolated one.
// Modules are numbered from 0 and below the number of nodes.
func Participation(g *graph.Graph, module []int32) []float64 {
	participation := make([]float64, g.Nodes())
	parallel.Ranges(g.Nodes(), func(lo, hi int) {
		into := make([]float64, g.Nodes())
		var touched []int32
		for v := lo; v < hi; v++ {
			for w, weight := range g.Links(v) {
				if into[module[w]] == 0 {
					touched = append(touched, module[w])
				}
				into[module[w]] += weight
			}
			var strength, squares float64
			for _, m := range touched {
				strength, squares, into[m] = strength+into[m], squares+into[m]*into[m], 0
			}
			if len(touched) > 1 {
				participation[v] = 1 - squares/(strength*strength)
			}
			touched = touched[:0]
		}
	})
	return participation
}
