package pipeline

import (
	"io"
	"math"
	"slices"

	"atlasd/atlas"
	"atlasd/geom"
	"atlasd/internal/format/table"
	"atlasd/internal/parallel"
	"atlasd/internal/simd"
	"atlasd/pipeline/align"
	"atlasd/pipeline/tissue"
	"atlasd/pipeline/verdict"
	"atlasd/transform/sample"
	"atlasd/volume"
)

// Volumes are sizes in the scan, in cubic millimetres. Those of the tissues are 0 without tissue maps.
type Volumes struct {
	Brain float64 `json:"brain"`
	Grey  float64 `json:"grey,omitempty"`
	White float64 `json:"white,omitempty"`
	CSF   float64 `json:"csf,omitempty"`
}

func cubicMM(voxels float64, grid volume.Grid) float64 {
	return math.Round(10*voxels*grid.VoxelMM3()) / 10
}

func totalsOf(brain, grey, white, csf *volume.Volume) Volumes {
	maps, mm3 := [...]*volume.Volume{brain, grey, white, csf}, [4]float64{}
	parallel.For(len(maps), func(_, i int) { mm3[i] = totalMM3(maps[i]) })
	return Volumes{mm3[0], mm3[1], mm3[2], mm3[3]}
}

// totalMM3 returns the size of what a mask or a map of fractions shows, or 0 for nil.
func totalMM3(v *volume.Volume) float64 {
	if v == nil {
		return 0
	}
	var voxels float64
	ones := slices.Repeat([]float32{1}, 1024) // few enough for a sum in float32
	for fractions := range slices.Chunk(v.Data, len(ones)) {
		voxels += float64(simd.Dot(fractions, ones))
	}
	return cubicMM(voxels, v.Grid)
}

// regionSurvey sums over the voxels that a region has in the atlas.
type regionSurvey struct {
	voxels, grey float64
	// unscanned counts those that lie outside the scan, or in a part of it that has been blanked.
	unscanned float64
	// sure counts those that are surely tissue in the atlas, and lost those of them that are no brain in the scan.
	sure, lost float64
}

// whole allows more to be lost than to be unscanned, since no morph follows every gyrus of a shrunken brain.
func (r regionSurvey) whole() bool {
	const mostUnscanned, mostLost = 0.02, 0.2
	return r.unscanned <= mostUnscanned*r.voxels && r.lost <= mostLost*r.sure
}

// surveyRegions looks at a lattice of the atlas's voxels. maps may be nil.
func surveyRegions(a *align.Alignment, maps *tissue.Maps) map[int]regionSurvey {
	const latticePoints, sureTissue = 300_000, 0.9
	at, surveys := a.Atlas, map[int]regionSurvey{}
	grid, scanPoint, scanned := at.Grid(), a.ScanPoints(), sample.Covers(a.Scan.Grid)
	missing := func(geom.Vec) float32 { return 0 }
	if a.Evidence != nil {
		missing = sample.Linear(a.Evidence.Frame(verdict.Missing))
	}
	var voxelAt func(geom.Vec) tissue.Voxel
	if maps != nil && at.Grey != nil && at.White != nil {
		voxelAt = maps.Nearest()
	}
	step := max(1, int(math.Cbrt(float64(grid.Len())/latticePoints)))
	for z := 0; z < grid.Size[2]; z += step {
		for y := 0; y < grid.Size[1]; y += step {
			for x := 0; x < grid.Size[0]; x += step {
				i := grid.Index(x, y, z)
				id := int(at.Labels.Data[i])
				if id == 0 {
					continue
				}
				r, p := surveys[id], scanPoint(grid.World(x, y, z))
				if r.voxels++; !scanned(p) || missing(grid.World(x, y, z)) > 0.5 {
					r.unscanned++
				}
				if at.Grey != nil {
					r.grey += float64(at.Grey.Data[i])
				}
				if voxelAt != nil && at.Grey.Data[i]+at.White.Data[i] > sureTissue {
					if r.sure++; !voxelAt(p).Brain {
						r.lost++
					}
				}
				surveys[id] = r
			}
		}
	}
	return surveys
}

// countRegions returns the voxels that each label has, and their grey matter unless that is nil.
func countRegions(labels, grey *volume.Volume) (voxels, greyVoxels map[int]float64) {
	voxels, greyVoxels = map[int]float64{}, map[int]float64{}
	for start, end := 0, 0; start < len(labels.Data); start = end {
		for end++; end < len(labels.Data) && labels.Data[end] == labels.Data[start]; end++ {
		}
		id := int(labels.Data[start])
		if voxels[id] += float64(end - start); id != 0 && grey != nil {
			var sum float64
			for _, share := range grey.Data[start:end] {
				sum += float64(share)
			}
			greyVoxels[id] += sum
		}
	}
	return voxels, greyVoxels
}

// measureRegions returns the size of each region that the scan shows whole. A region
// of grey matter counts only that, since its label also covers white matter and fluid.
// maps and grey may be nil.
func measureRegions(a *align.Alignment, maps *tissue.Maps, labels, grey *volume.Volume) map[int]float64 {
	var voxels, greyVoxels map[int]float64
	var surveys map[int]regionSurvey
	parallel.Do(func() { surveys = surveyRegions(a, maps) }, func() { voxels, greyVoxels = countRegions(labels, grey) })
	sizes := map[int]float64{}
	for _, region := range a.Atlas.Regions {
		switch r := surveys[region.ID]; {
		case !r.whole():
		// A user's atlas may have ventricles and white matter among its regions, and the embedded one has none.
		case grey != nil && (a.Atlas.Structures != nil || r.grey > r.voxels/2):
			sizes[region.ID] = cubicMM(greyVoxels[region.ID], labels.Grid)
		default:
			sizes[region.ID] = cubicMM(voxels[region.ID], labels.Grid)
		}
	}
	return sizes
}

// writeVolumes writes a row for each region, and then the totals, which have no label.
func writeVolumes(out io.Writer, regions []atlas.Region, sizes map[int]float64, totals Volumes) error {
	w := table.NewWriter(out, '\t')
	w.Text("label", "name", "volume_mm3")
	w.EndRow()
	for _, region := range regions {
		w.Int(region.ID)
		w.Text(region.Name)
		if mm3, ok := sizes[region.ID]; ok {
			w.Float(mm3)
		} else {
			w.Text("n/a")
		}
		w.EndRow()
	}
	names := [...]string{"brain", "grey_matter", "white_matter", "csf"}
	for i, mm3 := range [...]float64{totals.Brain, totals.Grey, totals.White, totals.CSF} {
		if mm3 > 0 {
			w.Text("n/a", names[i])
			w.Float(mm3)
			w.EndRow()
		}
	}
	return w.Flush()
}
