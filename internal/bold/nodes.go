package bold

import (
	"slices"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/sample"
	"atlasd/volume"
)

// Nodes assigns some voxels of a grid to the nodes of a network.
type Nodes struct {
	Grid volume.Grid
	// Voxels rise, and Of holds the node of each.
	Voxels, Of []int32
	// Keys tell the nodes apart among runs: a voxel's index, or a region's ID. They rise.
	Keys []int32
	// Names is nil if each voxel is a node.
	Names []string
}

// Len returns the number of nodes.
func (n Nodes) Len() int { return len(n.Keys) }

// Average turns a sample for each of the voxels into the mean for each node.
func (n Nodes) Average(dst []float64, samples []float32) {
	clear(dst)
	counts := make([]int32, len(dst))
	for i, node := range n.Of {
		dst[node] += float64(samples[i])
		counts[node]++
	}
	for node, count := range counts {
		dst[node] /= float64(count)
	}
}

// Centres returns the middle of each node in RAS millimetres.
func (n Nodes) Centres() []geom.Vec {
	centres, counts := make([]geom.Vec, n.Len()), make([]float64, n.Len())
	for i, node := range n.Of {
		centres[node] = centres[node].Add(n.Grid.WorldAt(int(n.Voxels[i])))
		counts[node]++
	}
	for node, count := range counts {
		centres[node] = centres[node].Scale(1 / count)
	}
	return centres
}

// Nearest returns the node that has the voxel nearest to a point, and the distance to that voxel.
func (n Nodes) Nearest(p geom.Vec) (node int, mm float64) {
	for i, voxel := range n.Voxels {
		if d := n.Grid.WorldAt(int(voxel)).Sub(p).Norm(); i == 0 || d < mm {
			node, mm = int(n.Of[i]), d
		}
	}
	return node, mm
}

// Map returns an image with each node's value in its voxels, and 0 elsewhere.
func (n Nodes) Map(value func(node int) float64) *volume.Volume {
	image := volume.New(n.Grid)
	for i, voxel := range n.Voxels {
		image.Data[voxel] = float32(value(int(n.Of[i])))
	}
	return image
}

// Only returns the nodes that have these keys, which must rise and be among its own.
func (n Nodes) Only(keys []int32) Nodes {
	kept := Nodes{Grid: n.Grid, Keys: keys}
	for i, voxel := range n.Voxels {
		if node, found := slices.BinarySearch(keys, n.Keys[n.Of[i]]); found {
			kept.Voxels, kept.Of = append(kept.Voxels, voxel), append(kept.Of, int32(node))
		}
	}
	for node, name := range n.Names {
		if _, found := slices.BinarySearch(keys, n.Keys[node]); found {
			kept.Names = append(kept.Names, name)
		}
	}
	return kept
}

func voxelsWhere(grid volume.Grid, test func(voxel int32) bool) (voxels []int32) {
	for voxel := range int32(grid.Len()) {
		if test(voxel) {
			voxels = append(voxels, voxel)
		}
	}
	return voxels
}

// Coverage is the part of a grid in an atlas's space in which a run has signal.
type Coverage struct {
	Atlas *atlas.Atlas
	Grid  volume.Grid
	Has   func(voxel int32) bool
}

// SignalCoverage leaves out the voxels of a frame that are dark for brain: those
// beyond the field of view, and those lost beside the sinuses.
func SignalCoverage(a *atlas.Atlas, frame *volume.Volume) Coverage {
	const darkest = 0.35 // of the brain's median
	brain := sample.Nearest(a.Mask)
	var inBrain []float32
	for voxel, value := range frame.Frame(0).Data {
		if value > 0 && brain(frame.WorldAt(voxel)) > 0 {
			inBrain = append(inBrain, value)
		}
	}
	slices.Sort(inBrain)
	return Coverage{a, frame.Grid, func(voxel int32) bool {
		return len(inBrain) > 0 && frame.Data[voxel] > darkest*inBrain[len(inBrain)/2]
	}}
}

// voxels returns the covered voxels whose centres pass a test.
func (c Coverage) voxels(test func(geom.Vec) bool) []int32 {
	return voxelsWhere(c.Grid, func(voxel int32) bool { return c.Has(voxel) && test(c.Grid.WorldAt(int(voxel))) })
}

// AllNodes makes a node of each covered voxel.
func (c Coverage) AllNodes() Nodes { return c.voxelNodes(voxelsWhere(c.Grid, c.Has)) }

// GreyNodes makes a node of each covered voxel of grey matter, or of brain if the atlas has no tissue maps.
func (c Coverage) GreyNodes() Nodes { return c.voxelNodes(c.voxels(isGrey(c.Atlas))) }

func (c Coverage) voxelNodes(voxels []int32) Nodes {
	n := Nodes{Grid: c.Grid, Voxels: voxels, Keys: voxels, Of: make([]int32, len(voxels))}
	for i := range n.Of {
		n.Of[i] = int32(i)
	}
	return n
}

func isGrey(a *atlas.Atlas) func(geom.Vec) bool {
	const leastGrey = 0.4
	brain := sample.Nearest(a.Mask)
	if a.Grey == nil {
		return func(p geom.Vec) bool { return brain(p) > 0 }
	}
	grey := sample.Linear(a.Grey)
	return func(p geom.Vec) bool { return brain(p) > 0 && grey(p) >= leastGrey }
}

// GreyShare returns the part of the atlas's grey matter that is covered.
func (c Coverage) GreyShare() float64 {
	const stepMM = 5
	whole := Coverage{c.Atlas, Grid(c.Atlas, stepMM), func(int32) bool { return true }}
	covered := float64(c.GreyNodes().Len()) * c.Grid.VoxelMM3()
	return min(covered/float64(max(whole.GreyNodes().Len(), 1)*stepMM*stepMM*stepMM), 1)
}
