package atlas

import (
	"slices"
	"strings"
	"testing"
)

func TestEmbeddedRegionsLieInTheBrainOnTheirOwnSide(t *testing.T) {
	a, err := Embedded()
	if err != nil {
		t.Fatal(err)
	}
	voxels, sumX := map[int]float64{}, map[int]float64{}
	for i, label := range a.Labels.Data {
		if label == 0 {
			continue
		}
		if a.Mask.Data[i] == 0 {
			t.Fatalf("voxel %d has the label %g outside the brain", i, label)
		}
		voxels[int(label)]++
		sumX[int(label)] += a.Labels.World(i%a.Labels.Size[0], 0, 0)[0]
	}
	if len(a.Regions) != 116 || len(voxels) != 116 || slices.Max(a.Grey.Data) != 1 {
		t.Errorf("%d regions, %d labels, and grey matter up to %g", len(a.Regions), len(voxels), slices.Max(a.Grey.Data))
	}
	for _, r := range a.Regions {
		if x := sumX[r.ID]; voxels[r.ID] < 100 || strings.HasSuffix(r.Name, "_L") && x > 0 || strings.HasSuffix(r.Name, "_R") && x < 0 {
			t.Errorf("%s has %g voxels around x = %g", r.Name, voxels[r.ID], x/voxels[r.ID])
		}
	}
}
