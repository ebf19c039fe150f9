package volume_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"atlasd/geom"
	"atlasd/volume"
)

// The places of fields in nifti1.h.
const (
	atDim, atDatatype, atPixdim, atOffset, atSlope, atUnits = 40, 70, 76, 108, 112, 123
	atQformCode, atSformCode, atQuatern, atSrow, atMagic    = 252, 254, 256, 280, 344
)

// nifti is a file put together from the standard's offsets, without the writer.
type nifti struct {
	order   binary.ByteOrder
	content []byte
}

var sampleGrid = volume.Grid{
	Size:           [3]int{2, 2, 2},
	WorldFromVoxel: geom.Affine{{0, -2, 0, 10}, {1, 0, 0, 20}, {0, 0, 3, 30}, {0, 0, 0, 1}},
}

var sampleValues = []float32{0, 1, 2, 3, 4, 5, 6, 100}

func newNIfTI(order binary.ByteOrder) *nifti {
	n := &nifti{order, make([]byte, 352)}
	n.set(0, int32(348)).set(atDim, []int16{3, 2, 2, 2, 1, 1, 1, 1}).set(atPixdim, []float32{1, 1, 2, 3})
	n.set(atOffset, float32(352)).set(atMagic, []byte("n+1")).set(atQformCode, []int16{1, 1})
	n.set(atQuatern, []float32{0, 0, math.Sqrt2 / 2, 10, 20, 30}).set(atSrow, []float32{0, -2, 0, 10, 1, 0, 0, 20, 0, 0, 3, 30})
	return n.voxels(16, sampleValues)
}

func plain() *nifti { return newNIfTI(binary.LittleEndian) }

func (n *nifti) set(at int, value any) *nifti {
	binary.Encode(n.content[at:], n.order, value)
	return n
}

func (n *nifti) voxels(datatype int16, values any) *nifti {
	n.content, _ = binary.Append(n.content[:352], n.order, values)
	return n.set(atDatatype, datatype)
}

func zipped(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	w.Write(content)
	w.Close()
	return packed.Bytes()
}

func as[T int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float64](values []float32) (stored []T) {
	for _, value := range values {
		stored = append(stored, T(value))
	}
	return stored
}

func save(t *testing.T, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, content, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantSample(t *testing.T, name string, v *volume.Volume, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("%s: %v", name, err)
	} else if !v.Matches(sampleGrid) || !slices.Equal(v.Data, sampleValues) || v.Warnings != nil || v.SidesUncertain {
		t.Errorf("%s: got %+v", name, v)
	}
}

func TestEveryStoredTypeInEitherOrder(t *testing.T) {
	v := sampleValues
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		for datatype, stored := range map[int16]any{
			2: as[uint8](v), 256: as[int8](v), 4: as[int16](v), 512: as[uint16](v), 8: as[int32](v),
			768: as[uint32](v), 1024: as[int64](v), 1280: as[uint64](v), 16: v, 64: as[float64](v),
		} {
			got, err := volume.Decode(newNIfTI(order).voxels(datatype, stored).content)
			wantSample(t, order.String(), got, err)
		}
	}
}

func nifti2(order binary.ByteOrder) []byte {
	n := &nifti{order, make([]byte, 544+4*len(sampleValues))}
	n.set(0, int32(540)).set(4, []byte("n+2\x00\r\n\x1a\n")).set(12, int16(16)).set(16, []int64{3, 2, 2, 2})
	n.set(104, []float64{1, 1, 2, 3}).set(168, int64(544)).set(348, int32(2))
	return n.set(400, sampleGrid.WorldFromVoxel[:3]).set(544, sampleValues).content
}

func TestOneImageSavedManyWays(t *testing.T) {
	nan, whole := float32(math.NaN()), plain().content
	for name, content := range map[string][]byte{
		"gzip":               zipped(whole),
		"two gzip members":   append(zipped(whole[:100]), zipped(whole[100:])...),
		"NIfTI-2":            nifti2(binary.LittleEndian),
		"NIfTI-2 big-endian": nifti2(binary.BigEndian),
		"qform alone":        plain().set(atSformCode, int16(0)).set(atSrow, make([]float32, 12)).content,
		"sform alone":        plain().set(atQformCode, int16(0)).set(atQuatern, make([]float32, 6)).content,
		"scaled":             plain().voxels(4, []int16{-4, -2, 0, 2, 4, 6, 8, 196}).set(atSlope, []float32{0.5, 2}).content,
		"NaN for no scaling": plain().set(atSlope, []float32{nan, nan}).content,
		"offset left at 0":   plain().set(atOffset, float32(0)).content,
		"an extension":       slices.Insert(plain().set(atOffset, float32(368)).content, 352, make([]byte, 16)...),
		"a fourth size of 0": plain().set(atDim, []int16{4, 2, 2, 2, 0}).content,
		"negative pixdim":    plain().set(atPixdim+4, float32(-1)).content,
		"bytes left over":    append(plain().content, 1, 2, 3),
	} {
		v, err := volume.Read(save(t, t.TempDir(), "misnamed.mgz", content))
		wantSample(t, name, v, err)
	}
}

func TestEitherHalfOfAPair(t *testing.T) {
	dir, n := t.TempDir(), plain().set(atMagic, []byte("ni1")).set(atOffset, float32(0))
	header := save(t, dir, "SCAN.HDR", n.content[:348])
	if _, err := volume.Read(header); !errors.Is(err, volume.ErrTruncated) || !strings.Contains(err.Error(), ".IMG") {
		t.Errorf("without its voxels: %v", err)
	}
	for _, path := range []string{header, save(t, dir, "SCAN.IMG", n.content[352:])} {
		v, err := volume.Read(path)
		wantSample(t, path, v, err)
	}
}

func TestFramesAndTheirTime(t *testing.T) {
	const millimetresAndMilliseconds = 2 | 16
	n := plain().set(atDim, []int16{4, 2, 2, 1, 2}).set(atPixdim+16, float32(1500)).set(atUnits, uint8(millimetresAndMilliseconds))
	v, err := volume.Decode(n.content)
	if err != nil || v.FrameSeconds != 1.5 || !slices.Equal(v.Frame(1).Data, sampleValues[4:]) {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestOddFilesGetAWarning(t *testing.T) {
	for _, test := range []struct {
		warning   string
		file      *nifti
		uncertain bool
	}{
		{"2 voxels were NaN", plain().voxels(16, []float32{float32(math.NaN()), float32(math.Inf(1)), 7: 1}), false},
		{"sheared", plain().set(atSrow, float32(0.02)), false},
		{"mm apart", plain().set(atSrow+12, float32(15)), false},
		{"disagree about left and right", plain().set(atPixdim, float32(-1)), true},
		{"no orientation", plain().set(atQformCode, []int16{0, 0}), true},
		{"1000 mm", plain().set(atUnits, uint8(1)), false},
		{"rounded", plain().voxels(8, []int32{7: 614454277}), false},
	} {
		v, err := volume.Decode(test.file.content)
		if err != nil || len(v.Warnings) != 1 || !strings.Contains(v.Warnings[0], test.warning) || v.SidesUncertain != test.uncertain || v.Data[0] != 0 {
			t.Errorf("want %q, got %+v, %v", test.warning, v, err)
		}
	}
}

func TestBadFilesAreRefusedBeforeMemoryIsTaken(t *testing.T) {
	for _, test := range []struct {
		cause   string
		kind    error
		content []byte
	}{
		{"empty", volume.ErrTruncated, nil},
		{"within the header", volume.ErrTruncated, plain().content[:200]},
		{"too short", volume.ErrTruncated, plain().content[:360]},
		{"within the voxels", volume.ErrTruncated, zipped(plain().content[:360])},
		{"too short", volume.ErrTruncated, zipped(plain().set(atDim, []int16{3, 1000, 1000, 1000}).content)},
		{"holds text", volume.ErrUnknownFormat, []byte(strings.Repeat("not a scan\n", 99))},
		{"not a NIfTI", volume.ErrUnknownFormat, make([]byte, 999)},
		{"10000 x 10000 x 10000", volume.ErrTooLarge, plain().set(atDim, []int16{3, 10000, 10000, 10000}).content},
		{"frames", volume.ErrTooLarge, plain().set(atDim, []int16{7, 2, 2, 2, 32767, 32767, 32767, 32767}).content},
		{"zero voxel size", volume.ErrCorrupt, plain().set(atPixdim+8, float32(0)).content},
		{"zero voxel size", volume.ErrCorrupt, plain().set(atSrow+4, float32(0)).content},
		{"not finite", volume.ErrCorrupt, plain().set(atSrow+12, float32(math.NaN())).content},
		{"dimensions", volume.ErrCorrupt, plain().set(atDim, []int16{3, 2, -2, 2}).content},
		{"colour", volume.ErrUnsupported, plain().set(atDatatype, int16(128)).content},
	} {
		path := save(t, t.TempDir(), "bad.nii", test.content)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := volume.Read(path)
		runtime.ReadMemStats(&after)
		pathErr, ok := errors.AsType[*fs.PathError](err)
		if !ok || !errors.Is(err, test.kind) || !strings.Contains(err.Error(), test.cause) || strings.Contains(pathErr.Err.Error(), "bad.nii") {
			t.Errorf("want %q, got %v", test.cause, err)
		}
		if taken := after.TotalAlloc - before.TotalAlloc; taken > 8<<20 {
			t.Errorf("%s: took %d bytes", test.cause, taken)
		}
	}
}

func FuzzDecode(f *testing.F) {
	path := filepath.Join(f.TempDir(), "seed.mgh")
	if err := volume.Write(path, &volume.Volume{Grid: sampleGrid, Data: sampleValues}, volume.Compact); err != nil {
		f.Fatal(err)
	}
	mgh, _ := os.ReadFile(path)
	for _, seed := range [][]byte{mgh, plain().content, zipped(plain().content), nifti2(binary.BigEndian)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		v, err := volume.Decode(content)
		if err == nil && (!v.WorldFromVoxel.Invertible() || v.Frames() < 1 || slices.ContainsFunc(v.Data, func(x float32) bool { return x-x != 0 })) {
			t.Errorf("read an unusable volume: %+v", v)
		}
	})
}
