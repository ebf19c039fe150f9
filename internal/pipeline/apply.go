package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/format"
	"atlasd/internal/format/raster"
	"atlasd/internal/imagefile"
	"atlasd/internal/sample"
	"atlasd/internal/verdict"
	"atlasd/transform"
	"atlasd/volume"
)

// Resampling carries images onto a grid.
type Resampling struct {
	Onto volume.Grid
	How  transform.Interpolation
	// OnFrame, if set, is called as each frame is done.
	OnFrame func()

	imageFromOnto transform.Map
}

// Resampling returns the way from the scan to the atlas, or back if inverse is set.
// A space that is given takes the place of the folder's own as the grid to land on.
func (f *Folder) Resampling(dev *device.Device, given transform.Spaces, inverse bool) (Resampling, error) {
	name, r := WarpFile, Resampling{Onto: cmp.Or(given.Fixed.Grid, volume.Grid(f.Atlas.Grid))}
	r.imageFromOnto = transform.Map{Before: geom.Identity(), After: f.AtlasFromScan.Inverse()}
	if inverse {
		name, r.Onto = InverseWarpFile, cmp.Or(given.Moving.Grid, volume.Grid(f.Scan.Grid))
		r.imageFromOnto = transform.Map{Before: *f.AtlasFromScan, After: geom.Identity()}
	}
	field, err := f.field(name)
	if field != nil {
		r.imageFromOnto.Warp = transform.UploadField(dev, field)
	}
	return r, err
}

// ThroughFiles returns the way through transform files from their moving image to
// their fixed one, or back if inverse is set. They are listed from the fixed side,
// and only the first may be a field. The image to be resampled stands in for its
// own side where a format needs that.
func ThroughFiles(dev *device.Device, paths []string, given transform.Spaces, image volume.Grid, inverse bool) (Resampling, error) {
	chain, err := readChain(paths, given)
	if errors.Is(err, transform.ErrNeedsSpaces) {
		own := &given.Moving
		if inverse {
			own = &given.Fixed
		}
		own.Grid = cmp.Or(own.Grid, image)
		chain, err = readChain(paths, given)
	}
	switch {
	case err != nil:
		return Resampling{}, err
	case inverse && chain.Moving.Known():
		return Resampling{Onto: chain.Moving.Grid, imageFromOnto: chain.Backward(dev)}, nil
	case !inverse && chain.Fixed.Known():
		return Resampling{Onto: chain.Fixed.Grid, imageFromOnto: chain.Forward(dev)}, nil
	}
	return Resampling{}, transform.ErrNeedsSpaces
}

func readChain(paths []string, given transform.Spaces) (chain *transform.Registration, _ error) {
	for _, path := range paths {
		link, err := transform.Read(path, given)
		switch {
		case err != nil:
			return nil, err
		case chain == nil:
			chain = link
		case link.Field != nil:
			return nil, format.InFile(path, errors.New("only the first of several transforms may be a field"))
		default:
			chain.FixedFromMoving, chain.Moving = chain.FixedFromMoving.Mul(link.FixedFromMoving), link.Moving
		}
	}
	return chain, nil
}

// Free releases what the resampling holds on its device.
func (r Resampling) Free() { r.imageFromOnto.Warp.Free() }

// Judge says what is doubtful about resampling an image this way.
func (r Resampling) Judge(image *volume.Volume) verdict.Judgement {
	j := verdict.New()
	if image.SidesUncertain {
		j.Add(verdict.Doubtful, sidesUncertain)
	}
	imageFromOnto := r.imageFromOnto.After.Mul(r.imageFromOnto.Before)
	if !sample.Covers(r.Onto)(imageFromOnto.Inverse().Apply(image.Centre())) && !sample.Covers(image.Grid)(imageFromOnto.Apply(r.Onto.Centre())) {
		j.Add(verdict.Doubtful, "the image and the output grid hardly overlap: check that the image is in the space that the transform starts from")
	}
	return j
}

// WriteFile resamples every frame of an image into a file, one frame at a time.
func (r Resampling) WriteFile(ctx context.Context, dev *device.Device, image *volume.Volume, path string) error {
	header := raster.Header{Grid: raster.Grid(r.Onto), Frames: image.Frames(), FrameSeconds: image.FrameSeconds}
	if r.How == transform.Nearest {
		header.Type = raster.Narrowest(image.Data)
	}
	return imagefile.Write(path, header, nil, func(w io.Writer, encoding raster.Encoding) error {
		for t := range image.Frames() {
			frame, err := r.frame(dev, image.Frame(t))
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			if err := encoding.Write(w, frame.Data); err != nil {
				return err
			}
			if r.OnFrame != nil {
				r.OnFrame()
			}
		}
		return nil
	})
}

func (r Resampling) frame(dev *device.Device, frame *volume.Volume) (*volume.Volume, error) {
	source := dev.Upload(frame)
	defer source.Free()
	resampled := transform.Resample(source, r.Onto, r.imageFromOnto, r.How)
	defer resampled.Free()
	return resampled.Download()
}
