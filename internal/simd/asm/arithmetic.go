package asm

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// Binary returns the result of a three-operand instruction on a and b, in Intel's order.
func Binary(instruction func(...operand.Op), a, b Vec) Vec {
	v := build.YMM()
	instruction(b, a, v)
	return v
}

// Add returns a + b.
func Add(a, b Vec) Vec { return Binary(build.VADDPS, a, b) }

// Sub returns a - b.
func Sub(a, b Vec) Vec { return Binary(build.VSUBPS, a, b) }

// Mul returns a·b.
func Mul(a, b Vec) Vec { return Binary(build.VMULPS, a, b) }

// Div returns a / b.
func Div(a, b Vec) Vec { return Binary(build.VDIVPS, a, b) }

// Min returns the smaller of a and b, or b if either is NaN.
func Min(a, b Vec) Vec { return Binary(build.VMINPS, a, b) }

// Max returns the larger of a and b, or b if either is NaN.
func Max(a, b Vec) Vec { return Binary(build.VMAXPS, a, b) }

// Clamp returns a held between lo and hi, or lo if a is NaN.
func Clamp(a, lo, hi Vec) Vec { return Min(Max(a, lo), hi) }

// Sqrt returns the square root of a.
func Sqrt(a Vec) Vec {
	v := build.YMM()
	build.VSQRTPS(a, v)
	return v
}

// MulAdd returns a·b + c.
func MulAdd(a, b, c Vec) Vec {
	v := build.YMM()
	build.VMOVAPS(c, v)
	build.VFMADD231PS(a, b, v)
	return v
}

// Mix returns a + t·(b - a).
func Mix(a, b, t Vec) Vec {
	v := Sub(b, a)
	build.VFMADD213PS(a, t, v)
	return v
}

// Zero returns a vector of zeros.
func Zero() Vec {
	v := build.YMM()
	build.VXORPS(v, v, v)
	return v
}
