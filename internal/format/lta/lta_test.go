package lta

import (
	"testing"

	"atlasd/geom"
	"atlasd/internal/format/mgh"
)

func TestANameCannotAddLines(t *testing.T) {
	want := File{DstFromSrc: geom.Identity(), Src: mgh.Space{Grid: standIn(), Name: "my scan\nvalid = 0 #"}}
	got, err := Decode(want.Encode("a\ntype = 0"))
	if err != nil || got.InVoxels || got.Src.Grid != want.Src.Grid || got.Src.Name != "my_scan_valid___0__" || got.Dst.Known() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	space := mgh.Space{Grid: standIn()}
	f.Add((&File{true, geom.Identity(), space, space}).Encode("seed"))
	f.Fuzz(func(t *testing.T, content []byte) {
		if file, err := Decode(content); err == nil && !file.DstFromSrc.Invertible() {
			t.Errorf("read %+v", file)
		}
	})
}
