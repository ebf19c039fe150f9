package graph

// Size is what decides the memory that a graph and its measures take.
type Size struct {
	Nodes, Edges int
	Weighted     bool
}

// Size returns the graph's size.
func (g *Graph) Size() Size { return Size{g.Nodes(), g.Edges(), g.Weights != nil} }

// Bytes returns the memory of a [Graph] of this size.
func (s Size) Bytes() int {
	if s.Weighted {
		return 4*(s.Nodes+1) + 16*s.Edges
	}
	return 4*(s.Nodes+1) + 8*s.Edges
}
