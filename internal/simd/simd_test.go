package simd

import (
	"math"
	"math/rand/v2"
	"testing"
)

func randomRow(random *rand.Rand, n int, lo, hi float32) []float32 {
	row := make([]float32, n)
	for i := range row {
		row[i] = lo + (hi-lo)*random.Float32()
	}
	return row
}

func near(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }

func TestDotAndCombineAtEveryLength(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 150 {
		a, b, c := randomRow(random, n, -1, 1), randomRow(random, n, -1, 1), randomRow(random, n, -1, 1)
		var want float32
		for i := range a {
			want += a[i] * b[i]
		}
		if !near(Dot(a, b), want) || !near(dotGo(a, b), want) {
			t.Fatalf("length %d: Dot gives %g and its twin %g, want %g", n, Dot(a, b), dotGo(a, b), want)
		}
		for _, combine := range []func([]float32, [][]float32, []float32){Combine, combineGo} {
			dst := append(make([]float32, n), 7)
			combine(dst[:n], [][]float32{a, b, c}, []float32{2, -1, 0.5})
			for i := range n {
				if want := 2*a[i] - b[i] + 0.5*c[i]; !near(dst[i], want) {
					t.Fatalf("length %d: element %d is %g, want %g", n, i, dst[i], want)
				}
			}
			if dst[n] != 7 {
				t.Fatalf("length %d: wrote past the end", n)
			}
		}
	}
}

func TestSampleReproducesARampAndIsZeroOutside(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, size := range [][3]int{{5, 4, 3}, {2, 2, 2}, {6, 1, 4}} {
		v := Voxels{Size: size}
		for i := range size[0] * size[1] * size[2] {
			v.Data = append(v.Data, float32(1+i))
		}
		const n = 1003
		var at [3][]float32
		for axis := range at {
			at[axis] = randomRow(random, n, -1, float32(size[axis]))
		}
		at[0][0], at[1][1], at[2][2] = float32(math.NaN()), float32(math.Inf(1)), -1e30

		for _, sample := range []func(dst, x, y, z []float32){v.Sample, v.sampleGo} {
			got := make([]float32, n)
			sample(got, at[0], at[1], at[2])
			for i := range got {
				want, stride := float32(1), 1
				for axis, n := range size {
					if c := at[axis][i]; !(c >= -0.5 && c < float32(n)-0.5) {
						want = 0
						break
					}
					want += float32(stride) * min(max(at[axis][i], 0), float32(n-1))
					stride *= n
				}
				if !near(got[i], want) {
					t.Fatalf("size %v at (%g, %g, %g): got %g, want %g", size, at[0][i], at[1][i], at[2][i], got[i], want)
				}
			}
		}
	}
}

func BenchmarkSample(b *testing.B) {
	const n = 2048
	random := rand.New(rand.NewPCG(5, 6))
	v := Voxels{randomRow(random, 64*64*64, 0, 1), [3]int{64, 64, 64}}
	dst, x, y, z := make([]float32, n), randomRow(random, n, 0, 63), randomRow(random, n, 30, 33), randomRow(random, n, 30, 33)
	for b.Loop() {
		v.Sample(dst, x, y, z)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/sample")
}
