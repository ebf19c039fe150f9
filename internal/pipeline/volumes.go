package pipeline

import (
	"io"
	"math"

	"atlasd/atlas"
	"atlasd/internal/format/table"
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

// totalMM3 returns the size of what a mask or a map of fractions shows, or 0 for nil.
func totalMM3(v *volume.Volume) float64 {
	if v == nil {
		return 0
	}
	var voxels float64
	for _, fraction := range v.Data {
		if fraction != 0 {
			voxels += float64(fraction)
		}
	}
	return cubicMM(voxels, v.Grid)
}

// writeVolumes writes a row for each region, and then the totals, which have no label.
func writeVolumes(out io.Writer, regions []atlas.Region, labels *volume.Volume, totals Volumes) error {
	voxels := map[int]int{}
	for start, end := 0, 0; start < len(labels.Data); start = end {
		for end++; end < len(labels.Data) && labels.Data[end] == labels.Data[start]; end++ {
		}
		voxels[int(labels.Data[start])] += end - start
	}
	w := table.NewWriter(out, '\t')
	w.Text("label", "name", "volume_mm3")
	w.EndRow()
	for _, region := range regions {
		w.Int(region.ID)
		w.Text(region.Name)
		w.Float(cubicMM(float64(voxels[region.ID]), labels.Grid))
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
