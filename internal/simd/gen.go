//go:build ignore

// Gen writes the AVX2 twins of the kernels in simd.go.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"atlasd/internal/simd/asm"
)

// unrolled is the number of independent sums that hide the latency of a multiply-add.
const unrolled = 4

func main() {
	dot()
	combine()
	sample()
	asm.Generate()
}

func dot() {
	asm.Begin("dotAVX2", "func(a, b []float32) float32")
	l := asm.NewLoop("a", "b")
	sums := zeros(unrolled)
	l.While(unrolled, func() {
		for i, sum := range sums {
			build.VFMADD231PS(l.At("b", i), l.LoadFrom(l.At("a", i)), sum)
		}
	})
	l.Run(func(l *asm.Loop) { build.VFMADD231PS(l.Load("b"), l.Load("a"), sums[0]) })

	total, upper := asm.Add(asm.Add(sums[0], sums[1]), asm.Add(sums[2], sums[3])), build.XMM()
	build.VEXTRACTF128(operand.Imm(1), total, upper)
	build.VADDPS(total.AsX(), upper, upper)
	build.VHADDPS(upper, upper, upper)
	build.VHADDPS(upper, upper, upper)
	build.Store(upper, build.ReturnIndex(0))
	asm.End()
}

func combine() {
	const sliceBytes = 24
	asm.Begin("combineAVX2", "func(dst []float32, rows [][]float32, weights []float32)")
	l := asm.NewLoop("dst")
	weighted := func(vectors int) []asm.Vec {
		sums := zeros(vectors)
		header := build.Load(build.Param("rows").Base(), build.GP64())
		weight := build.Load(build.Param("weights").Base(), build.GP64())
		left := build.Load(build.Param("weights").Len(), build.GP64())
		again, row := asm.NewLabel(), build.GP64()
		build.Label(again)
		build.MOVQ(operand.Mem{Base: header}, row)
		factor := asm.Broadcast(operand.Mem{Base: weight})
		for i, sum := range sums {
			build.VFMADD231PS(l.LoadFrom(operand.Mem{Base: row, Index: l.Index, Scale: 4, Disp: 4 * asm.Lanes * i}), factor, sum)
		}
		build.ADDQ(operand.Imm(sliceBytes), header)
		build.ADDQ(operand.Imm(4), weight)
		build.DECQ(left)
		build.JNZ(operand.LabelRef(again))
		return sums
	}
	for _, vectors := range []int{2 * unrolled, unrolled / 2} {
		l.While(vectors, func() {
			for i, sum := range weighted(vectors) {
				build.VMOVUPS(sum, l.At("dst", i))
			}
		})
	}
	l.Run(func(l *asm.Loop) { l.Store("dst", weighted(1)[0]) })
	asm.End()
}

func sample() {
	asm.Begin("sampleAVX2", "func(dst, x, y, z, data []float32, sizeX, sizeY, sizeZ float32, strideY, strideZ int32)")
	indices := build.AllocLocal(4 * asm.Lanes)

	// The four rows of a cell, for the cell at index 0.
	var corners [4]reg.Register
	corners[0] = build.Load(build.Param("data").Base(), build.GP64())
	for i, from := range []struct {
		corner int
		stride string
	}{{0, "strideY"}, {0, "strideZ"}, {2, "strideY"}} {
		corners[i+1] = build.Load(build.Param(from.stride), build.GP64())
		build.LEAQ(operand.Mem{Base: corners[from.corner], Index: corners[i+1], Scale: 4}, corners[i+1])
	}

	asm.NewLoop("dst", "x", "y", "z").Run(func(l *asm.Loop) {
		cell, fx, inside := locate(l.Load("x"), asm.Scalar("sizeX"))
		var fractions []asm.Vec
		for _, axis := range [][3]string{{"y", "sizeY", "strideY"}, {"z", "sizeZ", "strideZ"}} {
			index, fraction, within := locate(l.Load(axis[0]), asm.Scalar(axis[1]))
			build.VPMULLD(asm.Scalar(axis[2]), index, index)
			build.VPADDD(index, cell, cell)
			build.VANDPS(within, inside, inside)
			fractions = append(fractions, fraction)
		}
		build.VMOVDQU(cell, indices)

		// Neighbours along x are loaded as pairs, and parted after the other two axes are mixed.
		var halves [2]asm.Vec
		for half, duplicate := range []func(...operand.Op){build.VUNPCKLPS, build.VUNPCKHPS} {
			rows := loadPairs(corners, indices.Offset(8*half))
			fy := asm.Binary(duplicate, fractions[0], fractions[0])
			fz := asm.Binary(duplicate, fractions[1], fractions[1])
			halves[half] = asm.Mix(asm.Mix(rows[0], rows[1], fy), asm.Mix(rows[2], rows[3], fy), fz)
		}
		left, right := build.YMM(), build.YMM()
		build.VSHUFPS(operand.Imm(0x88), halves[1], halves[0], left)
		build.VSHUFPS(operand.Imm(0xdd), halves[1], halves[0], right)
		l.Store("dst", asm.Binary(build.VANDPS, asm.Mix(left, right, fx), inside))
	})
	asm.End()
}

// locate splits coordinates into a cell that lies wholly in the grid and a place in that cell.
func locate(at, size asm.Vec) (index, fraction, inside asm.Vec) {
	const less, greaterOrEqual = 0x11, 0x1d
	index, inside = build.YMM(), build.YMM()
	below := build.YMM()
	build.VCMPPS(operand.Imm(greaterOrEqual), asm.Const(-0.5), at, inside)
	build.VCMPPS(operand.Imm(less), asm.Sub(size, asm.Const(0.5)), at, below)
	build.VANDPS(below, inside, inside)

	held := asm.Clamp(at, asm.Zero(), asm.Sub(size, asm.Const(1)))
	build.VCVTTPS2DQ(asm.Min(held, asm.Sub(size, asm.Const(2))), index)
	whole := build.YMM()
	build.VCVTDQ2PS(index, whole)
	return index, asm.Sub(held, whole), inside
}

// loadPairs reads two values at indices 0, 1, 4 and 5 from each of the rows.
// Plain loads beat the gather instruction on most processors.
func loadPairs(corners [4]reg.Register, indices operand.Mem) (rows [4]asm.Vec) {
	for i := range rows {
		rows[i] = asm.Zero() // or avo would keep the upper halves live throughout
	}
	for lane := range 2 {
		first, second := build.GP64(), build.GP64()
		build.MOVL(indices.Offset(16*lane), first.As32())
		build.MOVL(indices.Offset(16*lane+4), second.As32())
		for i, corner := range corners {
			pairs := reg.Register(build.XMM())
			if lane == 0 {
				pairs = rows[i].AsX()
			}
			build.VMOVQ(operand.Mem{Base: corner, Index: first, Scale: 4}, pairs)
			build.VMOVHPS(operand.Mem{Base: corner, Index: second, Scale: 4}, pairs, pairs)
			if lane == 1 {
				build.VINSERTF128(operand.Imm(1), pairs, rows[i], rows[i])
			}
		}
	}
	return rows
}

func zeros(n int) []asm.Vec {
	vectors := make([]asm.Vec, n)
	for i := range vectors {
		vectors[i] = asm.Zero()
	}
	return vectors
}
