package gz

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"atlasd/internal/format"
)

// head resembles a scan in 16 bits: noise on a slope, with stretches of nothing.
func head(voxels int) (content []byte) {
	random := rand.New(rand.NewPCG(3, 4))
	for i := range voxels {
		value := (i%300 + random.IntN(40)) * min(i/9000%5, 1)
		content = append(content, byte(value), byte(value>>8))
	}
	return content
}

func packStandard(level int, content []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, level)
	w.Name = "scan.nii"
	w.Write(content)
	w.Close()
	return packed.Bytes()
}

func padded(packed []byte) []byte { return slices.Concat(packed, make([]byte, padding)) }

func TestInflatingInPieces(t *testing.T) {
	for i, content := range append(samples(), head(400_000), []byte("short short short")) {
		for j, packed := range [][]byte{
			packStandard(gzip.NoCompression, content), packStandard(gzip.DefaultCompression, content),
			pack(t, General, content, 1<<20), pack(t, Runs, content, 1<<20),
		} {
			if got, ok := inflateAll(padded(packed), 7, len(content)); !ok || !bytes.Equal(got, content) {
				t.Errorf("sample %d, writer %d: %d of %d bytes, %v", i, j, len(got), len(content), ok)
			}
		}
	}
}

func TestEachPieceFindsABlockAndAFalseStartIsPassedOver(t *testing.T) {
	const headerSize, trailerSize = 10 + len("scan.nii\x00"), 8
	content := head(400_000)
	packed := packStandard(gzip.DefaultCompression, content)
	stream := padded(packed[headerSize : len(packed)-trailerSize])
	starts := findStarts(stream, 5)
	if len(starts) != 6 {
		t.Fatalf("the pieces start at %v", starts)
	}
	starts[2] += 1001
	got := make([]byte, len(content))
	if cells := inflatePieces(stream, starts, len(content)); len(cells) != 4 || !resolve(got, cells) || !bytes.Equal(got, content) {
		t.Errorf("%d pieces give other content", len(cells))
	}
}

func TestHurryChangesNothingButSpeed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	content := head(2_500_000) // enough for six pieces
	whole := packStandard(gzip.BestSpeed, content)
	damaged := bytes.Clone(whole)
	damaged[len(whole)-6]++
	for name, test := range map[string]struct {
		packed  []byte
		hurried bool
		want    error
	}{
		"whole":       {whole, true, nil},
		"our own":     {pack(t, General, content, 1<<20), true, nil},
		"two members": {append(pack(t, General, content[:999], 999), pack(t, General, content[999:], 1<<20)...), false, nil},
		"truncated":   {whole[:len(whole)-9], false, format.ErrTruncated},
		"damaged":     {damaged, false, format.ErrCorrupt},
	} {
		r, err := NewReader(bytes.NewReader(test.packed), int64(len(test.packed)))
		if err != nil {
			t.Fatal(err)
		}
		r.Discard(352)
		r.Hurry(int64(len(content)))
		got, err := io.ReadAll(r)
		if !errors.Is(err, test.want) || err == nil && !bytes.Equal(got, content[352:]) || (r.members == nil) != test.hurried {
			t.Errorf("%s: %d bytes, %v, hurried %v", name, len(got), err, r.members == nil)
		}
	}
}

func FuzzInflatingInPieces(f *testing.F) {
	f.Add(packStandard(gzip.BestSpeed, head(10_000)[17_500:18_500]))
	f.Add(packStandard(gzip.BestCompression, []byte("short short short")))
	f.Add(pack(f, Runs, field(100), 1000))
	f.Fuzz(func(t *testing.T, packed []byte) {
		got, ok := inflateAll(padded(packed), 3, 1<<20)
		if want, err := unpack(packed); ok && err == nil && !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// BenchmarkRead inflates as much as a head of 1 mm in 16 bits.
func BenchmarkRead(b *testing.B) {
	content := head(176 * 256 * 256)
	packed := packStandard(gzip.DefaultCompression, content)
	for name, hurry := range map[string]bool{"serial": false, "hurried": true} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r, _ := NewReader(bytes.NewReader(packed), int64(len(packed)))
				if hurry {
					r.Hurry(int64(len(content)))
				}
				io.Copy(io.Discard, r)
			}
			b.ReportMetric(float64(len(packed))/1e6, "MB-packed")
		})
	}
}
