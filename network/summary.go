package network

import "atlasd/network/measure"

// Summary holds the measures of a whole graph. The part of a measure that was not asked for is nil.
type Summary struct {
	Nodes            int     `json:"nodes"`
	Edges            int     `json:"edges"`
	Weighted         bool    `json:"weighted"`
	Density          float64 `json:"density"`
	Components       int     `json:"components"`
	LargestComponent int     `json:"largest_component"`
	Isolated         int     `json:"isolated"`
	MeanDegree       float64 `json:"mean_degree"`
	MaxDegree        int     `json:"max_degree"`
	Hubs             int     `json:"hubs"`
	Assortativity    float64 `json:"assortativity"`

	*ClusteringSummary
	*PathSummary
	LocalEfficiency *float64 `json:"local_efficiency,omitempty"`
	*BetweennessSummary
	LeadingEigenvector *Modules                   `json:"leading_eigenvector,omitempty"`
	Refined            *Modules                   `json:"leading_eigenvector_refined,omitempty"`
	Leiden             *Modules                   `json:"leiden,omitempty"`
	SmallWorld         *measure.SmallWorldIndices `json:"small_world,omitempty"`

	// DegreeDistribution counts the nodes of degree 0, 1, and so on.
	DegreeDistribution []int `json:"degree_distribution"`
}

// ClusteringSummary is the part of [Clustering].
type ClusteringSummary struct {
	Triangles             int64   `json:"triangles"`
	ClusteringMean        float64 `json:"clustering_mean"`
	ClusteringMeanDegree2 float64 `json:"clustering_mean_degree2"`
	Transitivity          float64 `json:"transitivity"`
}

// PathSummary is the part of [Paths].
type PathSummary struct {
	PathLength         float64 `json:"path_length"`
	PathLengthHarmonic float64 `json:"path_length_harmonic"`
	Diameter           float64 `json:"diameter"`
	// PairsAtDistance counts the pairs at distance 1, 2, and so on. It is nil for a weighted graph.
	PairsAtDistance  []int64 `json:"pairs_at_distance,omitzero"`
	UnreachablePairs int64   `json:"unreachable_pairs"`
	GlobalEfficiency float64 `json:"global_efficiency"`
}

// BetweennessSummary is the part of [Betweenness].
type BetweennessSummary struct {
	BetweennessMax    float64 `json:"betweenness_max"`
	BetweennessArgmax int     `json:"betweenness_argmax"`
	BetweennessSum    float64 `json:"betweenness_sum"`
}

// Modules describes a division of the nodes.
type Modules struct {
	Q       float64 `json:"q"`
	Modules int     `json:"modules"`
}
