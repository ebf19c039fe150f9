package transform

import (
	"errors"

	"atlasd/geom"
	"atlasd/internal/format/mgh"
	"atlasd/internal/format/raster"
	"atlasd/volume"
)

// Registration is what a transform file holds: how a moving image, such as a
// scan, lies on a fixed one, such as an atlas. FreeSurfer calls them src and dst.
type Registration struct {
	FixedFromMoving geom.Affine
	// Field is nil for an affine. Otherwise the fixed point p matches the
	// moving point that FixedFromMoving takes to p + u(p).
	Field *Field
	// Labels is nil, or the fixed image's labels, which only FreeSurfer's morphs keep.
	Labels *volume.Volume
	Spaces
}

// Spaces holds the two images of a registration.
type Spaces struct{ Moving, Fixed Space }

// Space is an image's grid and file name. Its zero value is an image that is not known.
type Space struct {
	volume.Grid
	Name string
}

// Known reports whether the space has a grid.
func (s Space) Known() bool { return s.Size != [3]int{} }

// ErrNeedsSpaces says that a format cannot be read or written without a grid that is not known.
var ErrNeedsSpaces = errors.New("the format needs the grids of the moving and the fixed image")

func (s Spaces) needBoth() error {
	if !s.Moving.Known() || !s.Fixed.Known() {
		return ErrNeedsSpaces
	}
	return nil
}

// or fills the spaces that are not known from others.
func (s Spaces) or(others Spaces) Spaces {
	if !s.Moving.Known() {
		s.Moving = others.Moving
	}
	if !s.Fixed.Known() {
		s.Fixed = others.Fixed
	}
	return s
}

func (s Space) stored() mgh.Space { return mgh.Space{Grid: raster.Grid(s.Grid), Name: s.Name} }

func spaceOf(s mgh.Space) Space { return Space{volume.Grid(s.Grid), s.Name} }
