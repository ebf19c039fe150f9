package transform

import (
	"io"

	"atlasd/geom"
	"atlasd/internal/format"
	"atlasd/internal/format/gz"
	"atlasd/internal/format/m3z"
	"atlasd/internal/format/matrix"
	"atlasd/internal/format/mgh"
	"atlasd/internal/format/nifti"
	"atlasd/internal/imagefile"
)

var errNoTransform = format.Errorf(format.ErrUnknownFormat, "it is not an LTA, xfm, FSL or ITK affine, an ITK field, an M3Z or an MGZ warp")

// Read reads a transform in any [Format], which is told by the content.
//
// The spaces that are given stand in for those that the file lacks, and take
// the place of its own in the result; they do not change what the file means.
// Errors are those of [volume.Read], or [ErrNeedsSpaces].
func Read(path string, given Spaces) (r *Registration, err error) {
	err = gz.ReadFile(path, func(content *gz.Reader) error {
		r, err = decode(content, given)
		return err
	})
	if err != nil {
		return nil, format.InFile(path, err)
	}
	return r, nil
}

func decode(content *gz.Reader, given Spaces) (*Registration, error) {
	const signatureSize = 4
	start, err := content.Peek(signatureSize)
	var r *Registration
	switch {
	case err != nil && err != io.EOF:
	case err == nil && nifti.Detect(start):
		r, err = readITKField(content)
	case err == nil && mgh.Detect(start):
		r, err = readMGZWarp(content, given)
	case err == nil && m3z.Detect(start):
		r, err = readM3Z(content, given)
	default:
		r, err = readAffine(content, given)
	}
	if err != nil {
		return nil, err
	}
	r.Spaces = given.or(r.Spaces)
	return r, matrix.Check(r.FixedFromMoving)
}

func readAffine(content io.Reader, given Spaces) (*Registration, error) {
	const longest = 1 << 20
	file, err := io.ReadAll(io.LimitReader(content, longest))
	if err != nil {
		return nil, err
	}
	if len(file) == longest {
		return nil, errNoTransform
	}
	return decodeAffine(file, given)
}

func readITKField(content *gz.Reader) (*Registration, error) {
	image, err := imagefile.Open(content)
	if err != nil {
		return nil, err
	}
	field, err := decodeField(image)
	if err != nil {
		return nil, err
	}
	return &Registration{FixedFromMoving: geom.Identity(), Field: field, Spaces: Spaces{Fixed: Space{Grid: field.Grid}}}, nil
}
