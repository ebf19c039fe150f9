//go:build ignore

// Gen writes the AVX2 twins of the kernels in rows.go.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"

	"atlasd/internal/simd/asm"
)

func main() {
	asm.Rows("clampRow", "row", "lo hi", func(l *asm.Loop) {
		l.Store("row", asm.Clamp(l.Load("row"), asm.Scalar("lo"), asm.Scalar("hi")))
	})
	asm.Rows("roundRow", "row", "steps", func(l *asm.Loop) {
		const toNearestEven = 8
		scaled := asm.Mul(l.Load("row"), asm.Scalar("steps"))
		build.VROUNDPS(operand.Imm(toNearestEven), scaled, scaled)
		l.Store("row", asm.Div(scaled, asm.Scalar("steps")))
	})
	asm.Rows("determinants", "dst a b c d e f g h i", "scale", func(l *asm.Loop) {
		d, e, f, g, h, i := l.Load("d"), l.Load("e"), l.Load("f"), l.Load("g"), l.Load("h"), l.Load("i")
		sum := asm.Mul(l.Load("a"), asm.Sub(asm.Mul(e, i), asm.Mul(f, h)))
		sum = asm.MulAdd(l.Load("b"), asm.Sub(asm.Mul(f, g), asm.Mul(d, i)), sum)
		sum = asm.MulAdd(l.Load("c"), asm.Sub(asm.Mul(d, h), asm.Mul(e, g)), sum)
		l.Store("dst", asm.Mul(sum, asm.Scalar("scale")))
	})
	asm.Generate()
}
