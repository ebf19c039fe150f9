package parallel

import (
	"runtime"
	"slices"
	"testing"
)

func TestEveryItemIsVisitedOnce(t *testing.T) {
	for _, n := range []int{0, 1, 2, 1001} {
		visits := make([]int, n)
		For(n, func(_, i int) { visits[i]++ })
		Ranges(n, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				visits[i] += 10
			}
		})
		if !slices.Equal(visits, slices.Repeat([]int{11}, n)) {
			t.Errorf("n = %d: visits = %v", n, visits)
		}
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "broken" {
			t.Errorf("recovered %v", cause)
		}
	}()
	For(8, func(_, _ int) { panic("broken") })
}

func TestHelpersThatStartLateDoNoHarm(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	for round := range 20_000 {
		var visits [16]int
		For(len(visits), func(_, i int) {
			if visits[i]++; i == round%len(visits) {
				runtime.Gosched()
			}
		})
		if slices.Min(visits[:]) != 1 || slices.Max(visits[:]) != 1 {
			t.Fatalf("visits = %v", visits)
		}
	}
}
