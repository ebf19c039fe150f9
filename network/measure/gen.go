//go:build ignore

// Gen writes the AVX2 twins of the loops in inner.go.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"atlasd/internal/simd/asm"
)

const vectorBytes = 32

func main() {
	countCommon()
	extractCommon()
	unite()
	sumMarked()
	relaxRow()
	asm.Generate()
}

func pointer(name string) operand.Mem {
	return operand.Mem{Base: build.Load(build.Param(name), build.GP64())}
}

func slice(name string) operand.Mem {
	return operand.Mem{Base: build.Load(build.Param(name).Base(), build.GP64())}
}

// cursor walks along a slice parameter.
type cursor struct {
	at        operand.Mem
	left      reg.Register
	itemBytes int
}

func newCursor(name string, itemBytes int) cursor {
	return cursor{slice(name), build.Load(build.Param(name).Len(), build.GP64()), itemBytes}
}

// while runs body on so many items at a time, for as long as there are that many.
func (c cursor) while(items int, body func(item func(int) operand.Mem)) {
	again, done := asm.NewLabel(), asm.NewLabel()
	build.CMPQ(c.left, operand.Imm(uint64(items)))
	build.JL(operand.LabelRef(done))
	build.Label(again)
	body(func(i int) operand.Mem { return c.at.Offset(i * c.itemBytes) })
	build.ADDQ(operand.Imm(uint64(items*c.itemBytes)), c.at.Base)
	build.SUBQ(operand.Imm(uint64(items)), c.left)
	build.CMPQ(c.left, operand.Imm(uint64(items)))
	build.JGE(operand.LabelRef(again))
	build.Label(done)
}

// load32 widens a word with zeros.
func load32(from operand.Mem) reg.GPVirtual {
	r := build.GP64()
	build.MOVLQZX(from, r)
	return r
}

func loadVectors(from operand.Mem, n int) []asm.Vec {
	vectors := make([]asm.Vec, n)
	for i := range vectors {
		vectors[i] = build.YMM()
		build.VMOVUPD(from.Offset(i*vectorBytes), vectors[i])
	}
	return vectors
}

func storeVectors(to operand.Mem, vectors []asm.Vec) {
	for i, v := range vectors {
		build.VMOVUPD(v, to.Offset(i*vectorBytes))
	}
}

// vectorOf loads a constant.
func vectorOf(name string, words ...uint64) asm.Vec {
	data := build.GLOBL(name, build.RODATA|build.NOPTR)
	for i, word := range words {
		build.DATA(8*i, operand.U64(word))
	}
	return loadVectors(data, 1)[0]
}

func countCommon() {
	const ones, eachBit = 0x0101010101010101, 0x8040201008040201
	asm.Begin("countCommonAVX2", "func(hits []uint8, set []uint32, row, next [][2]uint32) int")
	hits, set, count := slice("hits"), slice("set"), build.GP64()
	byteOfLane, bitOfLane := vectorOf("byteOfLane", 0, ones, 2*ones, 3*ones), vectorOf("bitOfLane", eachBit, eachBit, eachBit, eachBit)
	build.XORQ(count, count)
	next := slice("next")
	for line := range 8 {
		build.PREFETCHT0(next.Offset(64 * line))
	}
	newCursor("row", 8).while(1, func(chunk func(int) operand.Mem) {
		common, word, lanes, sums := load32(chunk(0)), load32(chunk(0).Offset(4)), build.YMM(), build.YMM()
		build.ANDL(set.Idx(word, 4), common.As32())
		build.VMOVQ(common, lanes.AsX())
		build.POPCNTQ(common, common)
		build.ADDQ(common, count)

		build.VPBROADCASTD(lanes.AsX(), lanes)
		build.VPSHUFB(byteOfLane, lanes, lanes)
		build.VPAND(bitOfLane, lanes, lanes)
		build.VPCMPEQB(bitOfLane, lanes, lanes) // -1 for each bit
		build.SHLQ(operand.Imm(5), word)
		build.VMOVDQU(hits.Idx(word, 1), sums)
		build.VPSUBB(lanes, sums, sums)
		build.VMOVDQU(sums, hits.Idx(word, 1))
	})
	build.Store(count, build.ReturnIndex(0))
	asm.End()
}

func extractCommon() {
	asm.Begin("extractCommonAVX2", "func(dst []uint64, set, before []uint32, row [][2]uint32)")
	dst, set, before := slice("dst"), slice("set"), slice("before")
	newCursor("row", 8).while(1, func(chunk func(int) operand.Mem) {
		common, word := load32(chunk(0)), load32(chunk(0).Offset(4))
		build.PEXTQ(load32(set.Idx(word, 4)), common, common)
		// The bits go into two halves of 32, so that none are shifted out.
		place, shift := load32(before.Idx(word, 4)), build.GP64()
		build.MOVQ(place, shift)
		build.ANDQ(operand.Imm(31), shift)
		build.SHRQ(operand.Imm(5), place)
		build.SHLXQ(shift, common, common)
		build.ORL(common.As32(), dst.Idx(place, 4))
		build.SHRQ(operand.Imm(32), common)
		build.ORL(common.As32(), dst.Idx(place, 4).Offset(4))
	})
	build.RET()
}

func unite() {
	asm.Begin("uniteAVX2", "func(dst, wanted, sets *uint64, nodes []int32)")
	sets, nodes, done := pointer("sets"), newCursor("nodes", 4), asm.NewLabel()
	wanted, heard := loadVectors(pointer("wanted"), 2), []asm.Vec{asm.Zero(), asm.Zero()}
	hear := func(node operand.Mem) {
		v := load32(node)
		build.SHLQ(operand.Imm(6), v)
		for i := range heard {
			build.VPOR(sets.Idx(v, 1).Offset(i*vectorBytes), heard[i], heard[i])
		}
	}
	nodes.while(8, func(node func(int) operand.Mem) {
		for i := range 8 {
			hear(node(i))
		}
		missing := asm.Binary(build.VORPD, asm.Binary(build.VANDNPD, heard[0], wanted[0]), asm.Binary(build.VANDNPD, heard[1], wanted[1]))
		build.VPTEST(missing, missing)
		build.JZ(operand.LabelRef(done))
	})
	nodes.while(1, func(node func(int) operand.Mem) { hear(node(0)) })
	build.Label(done)
	for i := range heard {
		build.VPAND(wanted[i], heard[i], heard[i])
	}
	storeVectors(pointer("dst"), heard)
	asm.End()
}

// sumMarked first lists the nodes of a stretch that have something to
// add, without a branch, so that the loads of their values can overlap.
func sumMarked() {
	const vectors, stretch = 8, 64
	toSign := build.GLOBL("toSign", build.RODATA|build.NOPTR)
	for bit := range 4 * vectors {
		build.DATA(8*bit, operand.U64(63-bit))
	}
	asm.Begin("sumMarkedAVX2", "func(sum, values *float64, marked []uint32, nodes []int32, wanted uint32)")
	values, marked, nodes := pointer("values"), slice("marked"), newCursor("nodes", 4)
	wanted, list := build.Load(build.Param("wanted"), build.GP32()), build.AllocLocal(8*stretch)
	var sums []asm.Vec
	for range vectors {
		sums = append(sums, asm.Zero())
	}

	again := asm.NewLabel()
	build.Label(again)
	part, useful := cursor{nodes.at, build.GP64(), 4}, cursor{operand.Mem{Base: build.GP64()}, build.GP64(), 8}
	build.MOVQ(operand.U32(stretch), part.left)
	build.CMPQ(nodes.left, part.left)
	build.CMOVQLT(nodes.left, part.left)
	build.SUBQ(part.left, nodes.left)
	build.LEAQ(list, useful.at.Base)
	build.XORQ(useful.left, useful.left)
	part.while(1, func(node func(int) operand.Mem) {
		v := load32(node(0))
		sources, entry := load32(marked.Idx(v, 4)), useful.at.Idx(useful.left, 8)
		build.ANDL(wanted, sources.As32())
		build.MOVL(sources.As32(), entry)
		build.MOVL(v.As32(), entry.Offset(4))
		build.NEGL(sources.As32()) // carries unless it is 0
		build.ADCQ(operand.Imm(0), useful.left)
	})
	useful.while(1, func(entry func(int) operand.Mem) {
		v, sources := load32(entry(0).Offset(4)), build.YMM()
		build.VPBROADCASTD(entry(0), sources)
		build.SHLQ(operand.Imm(8), v)
		for i, sum := range sums {
			signs := build.YMM()
			build.VPSLLVQ(toSign.Offset(i*vectorBytes), sources, signs)
			build.VMASKMOVPD(values.Idx(v, 1).Offset(i*vectorBytes), signs, signs)
			build.VADDPD(signs, sum, sum)
		}
	})
	build.TESTQ(nodes.left, nodes.left)
	build.JNZ(operand.LabelRef(again))
	storeVectors(pointer("sum"), sums)
	asm.End()
}

func relaxRow() {
	const tile, vectors = 64, 8
	asm.Begin("relaxRowAVX2", "func(dst, via, onward *float64)")
	for half := 0; half < 8*tile; half += vectors * vectorBytes {
		dst, onward, via := pointer("dst").Offset(half), pointer("onward").Offset(half), cursor{pointer("via"), build.GP64(), 8}
		best := loadVectors(dst, vectors)
		build.MOVQ(operand.U32(tile), via.left)
		via.while(1, func(item func(int) operand.Mem) {
			first := build.YMM()
			build.VBROADCASTSD(item(0), first)
			for i := range best {
				sum := build.YMM()
				build.VADDPD(onward.Offset(i*vectorBytes), first, sum)
				build.VMINPD(sum, best[i], best[i])
			}
			build.ADDQ(operand.U32(8*tile), onward.Base)
		})
		storeVectors(dst, best)
	}
	asm.End()
}
