package geom

import (
	"math"
	"math/rand/v2"
	"testing"
)

func randomVec(r *rand.Rand, size float64) Vec {
	return Vec{r.Float64() - 0.5, r.Float64() - 0.5, r.Float64() - 0.5}.Scale(2 * size)
}

func TestInverseAndPolarUndoComposition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		turn := Rotation(randomVec(r, math.Pi))
		a := Translation(randomVec(r, 100)).Mul(turn).Mul(Scaling(Vec{0.5, 2, 1.25}))
		p := randomVec(r, 100)
		if back := a.Inverse().Apply(a.Apply(p)); back.Sub(p).Norm() > 1e-10 {
			t.Fatalf("%v came back as %v", p, back)
		}
		rotation, stretches := a.Polar()
		if rotation.Apply(p).Sub(turn.Apply(p)).Norm() > 1e-9 || stretches.Sub(Vec{2, 1.25, 0.5}).Norm() > 1e-10 {
			t.Fatalf("Polar(%v) = %v, %v", a, rotation, stretches)
		}
	}
}

func TestRotationIsRightHanded(t *testing.T) {
	if got := Rotation(Vec{2: math.Pi / 2}).Apply(Vec{0: 1}); got.Sub(Vec{1: 1}).Norm() > 1e-15 {
		t.Errorf("a quarter turn about z takes x to %v, want y", got)
	}
}

func TestInvertible(t *testing.T) {
	for name, a := range map[string]Affine{
		"flat":     Scaling(Vec{1, 0, 1}),
		"NaN":      Translation(Vec{0: math.NaN()}),
		"infinite": Scaling(Vec{math.Inf(1), 1, 1}),
	} {
		if a.Invertible() {
			t.Errorf("a map that is %s counts as invertible", name)
		}
	}
	if !Scaling(Vec{-1e-3, 1e-3, 1e-3}).Invertible() {
		t.Error("a small mirror image does not count as invertible")
	}
}
