package report

import (
	"image"
	"image/color"
	"math"

	"atlasd/geom"
	"atlasd/internal/sample"
)

// plane is a square of the sheet that shows a section of the world.
type plane struct {
	sheet       *image.RGBA
	corner      image.Point
	pixels      int
	centre      geom.Vec
	right, down geom.Vec // the world step of one pixel
}

// sample returns f at every pixel, row after row.
func (p *plane) sample(f sample.Func) []float32 {
	values := make([]float32, 0, p.pixels*p.pixels)
	half := float64(p.pixels-1) / 2
	for y := range p.pixels {
		at := p.centre.Add(p.down.Scale(float64(y) - half)).Sub(p.right.Scale(half))
		for range p.pixels {
			values = append(values, f(at))
			at = at.Add(p.right)
		}
	}
	return values
}

// paint lays a colour over the pixel that [plane.sample] put at index i.
func (p *plane) paint(i int, c color.NRGBA) {
	pixel := p.sheet.Pix[p.sheet.PixOffset(p.corner.X+i%p.pixels, p.corner.Y+i/p.pixels):]
	for channel, value := range [3]uint8{c.R, c.G, c.B} {
		pixel[channel] = uint8((int(value)*int(c.A) + int(pixel[channel])*int(255-c.A)) / 255)
	}
}

// markSides names the side of the world that each edge of the plane faces.
func (p *plane) markSides(pen *pen) {
	const inset = 10
	middle := p.pixels / 2
	mark := func(x, y int, direction geom.Vec) {
		letter := sideLetter(direction)
		at := p.corner.Add(image.Pt(x-pen.width(letter)/2, y+textPoints/3))
		write(p.sheet, pen.text, color.Black, at.Add(image.Pt(1, 1)), letter)
		write(p.sheet, pen.text, color.White, at, letter)
	}
	mark(inset, middle, p.right.Scale(-1))
	mark(p.pixels-inset, middle, p.right)
	mark(middle, inset, p.down.Scale(-1))
	mark(middle, p.pixels-inset, p.down)
}

func sideLetter(direction geom.Vec) string {
	main := 0
	for axis, v := range direction {
		if math.Abs(v) > math.Abs(direction[main]) {
			main = axis
		}
	}
	if direction[main] < 0 {
		return "LPI"[main : main+1]
	}
	return "RAS"[main : main+1]
}
