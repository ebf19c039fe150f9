package morph

import (
	"atlasd/internal/parallel"
	"atlasd/internal/simd"
)

// rowFunc works on the three channels of the row that starts at a voxel.
type rowFunc func(y, z int, channels [3][]float32)

// filter applies the taps along each axis to three images that exist only a few
// planes at a time: produce fills their rows, and consume gets the filtered ones.
// Beyond the grid lies 0. The result does not depend on the number of workers.
func (c *cpuSteps) filter(size [3]int, taps []float32, produce, consume rowFunc) {
	slabs := min(parallel.Workers(), size[2])
	for len(c.planes) < slabs {
		c.planes = append(c.planes, new(planes))
	}
	parallel.For(slabs, func(_, slab int) {
		p := c.planes[slab]
		p.reset(size, taps)
		first, end, radius := slab*size[2]/slabs, (slab+1)*size[2]/slabs, len(taps)/2
		for z := first - radius; z < end+radius; z++ {
			p.take(z, produce)
			if z >= first+radius {
				p.give(z-radius, consume)
			}
		}
	})
}

// planes is one worker's share of a filter. Planes are padded with zeros, so
// that a pass along x or y is one long row.
type planes struct {
	size   [3]int
	taps   []float32
	stride int // of a padded row
	memory []float32

	raw    [3][]float32
	alongX []float32
	ring   [3][][]float32 // the last planes, filtered along x and y
	out    [3][]float32   // one row
	shifts [][]float32
}

func (p *planes) reset(size [3]int, taps []float32) {
	padding := len(taps) - 1
	p.size, p.taps, p.stride = size, taps, size[0]+padding
	plane := p.stride*(size[1]+padding) + padding
	if need := (4+3*len(taps))*plane + 3*size[0]; len(p.memory) < need {
		p.memory = make([]float32, need)
	}
	free := p.memory
	cut := func(n int) (part []float32) {
		part, free = free[:n], free[n:]
		return part
	}
	p.alongX, p.shifts = cut(plane)[:plane-padding], make([][]float32, len(taps))
	for c := range 3 {
		p.raw[c], p.out[c], p.ring[c] = cut(plane), cut(size[0]), p.ring[c][:0]
		clear(p.raw[c])
		for range taps {
			p.ring[c] = append(p.ring[c], cut(plane)[:p.stride*size[1]])
		}
	}
}

func (p *planes) slot(z int) int { return (z + len(p.taps)) % len(p.taps) }

// take produces a plane and puts it in the ring.
func (p *planes) take(z int, produce rowFunc) {
	if z < 0 || z >= p.size[2] {
		for c := range 3 {
			clear(p.ring[c][p.slot(z)])
		}
		return
	}
	radius, nx := len(p.taps)/2, p.size[0]
	for y := range p.size[1] {
		at := (y+radius)*p.stride + radius
		produce(y, z, [3][]float32{p.raw[0][at:][:nx], p.raw[1][at:][:nx], p.raw[2][at:][:nx]})
	}
	for c := range 3 {
		p.convolve(p.alongX, p.raw[c], 1)
		p.convolve(p.ring[c][p.slot(z)], p.alongX, p.stride)
	}
}

func (p *planes) convolve(dst, src []float32, stride int) {
	for k := range p.shifts {
		p.shifts[k] = src[k*stride:]
	}
	simd.Combine(dst, p.shifts, p.taps)
}

// give filters the ring along z, around its middle plane.
func (p *planes) give(z int, consume rowFunc) {
	oldest := p.slot(z - len(p.taps)/2)
	for y := range p.size[1] {
		for c, ring := range p.ring {
			for k, slot := 0, oldest; k < len(ring); k, slot = k+1, slot+1 {
				if slot == len(ring) {
					slot = 0
				}
				p.shifts[k] = ring[slot][y*p.stride:]
			}
			simd.Combine(p.out[c], p.shifts, p.taps)
		}
		consume(y, z, p.out)
	}
}
