//go:build ignore

// This program writes minplus_amd64.s.
package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const vectors, vectorBytes = 4, 32 // to a band

func main() {
	TEXT("minPlusAVX", NOSPLIT, "func(least *[16]float64, table *[16]float64, costs []float64)")
	table, costs, count := Load(Param("table"), GP64()), Load(Param("costs").Base(), GP64()), Load(Param("costs").Len(), GP64())
	infinity := ConstData("infinity", U64(math.Float64bits(math.Inf(1))))
	var least [vectors]reg.VecVirtual
	for i := range least {
		least[i] = YMM()
		VBROADCASTSD(infinity, least[i])
	}

	Label("next")
	cost := YMM()
	VBROADCASTSD(Mem{Base: costs}, cost)
	for i := range least {
		sum := YMM()
		VADDPD(Mem{Base: table, Disp: i * vectorBytes}, cost, sum)
		VMINPD(sum, least[i], least[i])
	}
	ADDQ(U32(vectors*vectorBytes), table)
	ADDQ(U8(8), costs)
	DECQ(count)
	JNZ(LabelRef("next"))

	dst := Load(Param("least"), GP64())
	for i := range least {
		VMOVUPD(least[i], Mem{Base: dst, Disp: i * vectorBytes})
	}
	VZEROUPPER()
	RET()
	Generate()
}
