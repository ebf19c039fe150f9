package transform

import (
	"io"
	"io/fs"
	"slices"

	"atlasd/internal/format"
	"atlasd/internal/format/nifti"
	"atlasd/internal/format/raster"
	"atlasd/internal/imagefile"
	"atlasd/internal/simd"
	"atlasd/volume"
)

// ReadField reads a displacement field in NIfTI, as ITK and ANTs write them.
func ReadField(path string) (f *Field, err error) {
	err = imagefile.Read(path, func(image *imagefile.Image) error {
		f, err = decodeField(image)
		return err
	})
	return f, err
}

func decodeField(image *imagefile.Image) (*Field, error) {
	switch {
	case image.Components != 3 || image.Frames != 3:
		return nil, format.Errorf(format.ErrUnknownFormat, "it is an image, not an ITK displacement field, which has the dimensions X, Y, Z, 1, 3")
	case image.Intent != nifti.IntentVector && image.Intent != nifti.IntentDisplacement && image.Intent != 0:
		return nil, format.Errorf(format.ErrUnsupported, "a field with the NIfTI intent %d", image.Intent)
	}
	components, err := readComponents(image)
	if err != nil {
		return nil, err
	}
	// ITK takes plain vectors to be LPS, and those marked as displacements to be RAS.
	if image.Intent != nifti.IntentDisplacement {
		negate(components[0], components[0])
		negate(components[1], components[1])
	}
	f := &Field{Grid: volume.Grid(image.Grid), MM: components}
	return f.turned(image.Forms.ITKFromWorld().Inverse()), nil
}

// readComponents reads the first three frames of an image.
func readComponents(image *imagefile.Image) ([3][]float32, error) {
	values, err := image.ReadValues()
	if err != nil {
		return [3][]float32{}, err
	}
	if image.NotFinite > 0 {
		return [3][]float32{}, format.Errorf(format.ErrCorrupt, "%d of its values are NaN or infinite", image.NotFinite)
	}
	n := image.Len()
	return [3][]float32{values[:n:n], values[n : 2*n : 2*n], values[2*n : 3*n]}, nil
}

// WriteField replaces the file at path atomically with a displacement field as
// ANTs writes them: NIfTI, with vectors in LPS millimetres.
func WriteField(path string, f *Field) error { return Space{}.WriteField(path, f) }

// WriteField is [WriteField] for a field in the space of an image, whose forms the file gets.
func (s Space) WriteField(path string, f *Field) error {
	if imagefile.ParseName(path).Kind != imagefile.NIfTI {
		err := format.Errorf(format.ErrUnknownFormat, "an ITK field's name must end in .nii or .nii.gz")
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	h := raster.Header{Grid: raster.Grid(f.Grid), Forms: s.Forms.On(raster.Grid(f.Grid)), Frames: 3, Components: 3, Intent: nifti.IntentVector}
	f = f.turned(h.Forms.ITKFromWorld())
	return imagefile.Write(path, h, nil, func(w io.Writer, e raster.Encoding) error {
		flipped := make([]float32, 16<<10)
		for _, component := range f.MM[:2] {
			for part := range slices.Chunk(component, len(flipped)) {
				negate(flipped, part)
				if err := e.Write(w, flipped[:len(part)]); err != nil {
					return err
				}
			}
		}
		return e.Write(w, f.MM[2])
	})
}

// negate turns R into L and A into P, or back. It never gives -0.
func negate(dst, src []float32) { simd.Combine(dst[:len(src)], [][]float32{src}, []float32{-1}) }
