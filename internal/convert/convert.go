// Package convert turns images, DICOM series and transforms into other formats.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"atlasd/device"
	"atlasd/internal/format/mgh"
	"atlasd/internal/format/nifti"
	"atlasd/internal/imagefile"
	"atlasd/internal/series"
	"atlasd/transform"
	"atlasd/volume"
)

// ImageOptions apply to images and DICOM series.
type ImageOptions struct {
	// Conform resamples to FreeSurfer's standard grid.
	Conform bool
	// Labels makes Conform keep the values as they are.
	Labels bool
}

// TransformOptions apply to transforms.
type TransformOptions struct {
	// Src and Dst are the paths of the moving and the fixed image, or empty.
	Src, Dst string
	// Affine is the path of an affine that follows the input's field, or empty.
	Affine  string
	Inverse bool
	transform.WriteOptions
}

// Result says what was written.
type Result struct {
	Files    []string `json:"files"`
	Warnings []string `json:"warnings"`
}

// Kind is what a path holds.
type Kind int

// The kinds of input.
const (
	Image Kind = iota
	DICOM
	Transform
)

// KindOf tells an input's kind from its content, or for a damaged file from its name.
func KindOf(path string) (Kind, error) {
	if series.IsDICOM(path) {
		return DICOM, nil
	}
	kind := Image
	err := imagefile.Read(path, func(image *imagefile.Image) error {
		isField := image.Kind == imagefile.NIfTI && image.Components == 3 && image.Frames == 3 &&
			(image.Intent == nifti.IntentVector || image.Intent == nifti.IntentDisplacement || image.Intent == 0)
		if isField || image.Kind == imagefile.MGH && (image.Intent == mgh.IntentWarp || image.Intent == mgh.IntentInverseWarp) {
			kind = Transform
		}
		return nil
	})
	if _, namedAsImage := volume.Stem(path); err != nil && !namedAsImage && !errors.Is(err, fs.ErrNotExist) {
		return Transform, nil
	}
	return kind, err
}

// ImageFile converts one image.
func ImageFile(dev *device.Device, in, out string, opts ImageOptions) (*Result, error) {
	v, err := volume.Read(in)
	if err != nil {
		return nil, err
	}
	result := &Result{Warnings: []string{}}
	return result, result.addImage(dev, out, v, opts)
}

// Series converts every image in a DICOM folder or file. The main one goes to
// out, and the others beside it with a suffix. One that fails does not stop the rest.
func Series(dev *device.Device, in, out string, opts ImageOptions) (*Result, error) {
	images, err := series.ReadAll(in)
	if err != nil {
		return nil, err
	}
	stem, _ := volume.Stem(out)
	result := &Result{Warnings: []string{}}
	var failure error
	for _, image := range images {
		path := stem + image.Suffix + out[len(stem):]
		v, err := image.Volume()
		switch {
		case err == nil:
			failure = errors.Join(failure, result.addImage(dev, path, v, opts))
		case image.Skip != "" && len(result.Files) > 0:
			result.Warnings = append(result.Warnings, fmt.Sprintf("%s was not written: %v", path, err))
		default:
			failure = errors.Join(failure, fmt.Errorf("%s was not written: %w", path, err))
		}
	}
	return result, failure
}

func (r *Result) addImage(dev *device.Device, path string, v *volume.Volume, opts ImageOptions) (err error) {
	if opts.Conform {
		if v, err = conform(dev, v, opts.Labels); err != nil {
			return err
		}
	}
	r.Files, r.Warnings = append(r.Files, path), append(r.Warnings, v.Warnings...)
	return volume.Write(path, v, volume.Compact)
}

// TransformFile converts one transform.
func TransformFile(dev *device.Device, in, out string, opts TransformOptions) (*Result, error) {
	r, err := readTransform(in, opts)
	if err == nil && opts.Inverse {
		r, err = r.Inverse(dev)
	}
	if err == nil {
		err = transform.Write(out, r, opts.WriteOptions)
	}
	if errors.Is(err, transform.ErrNeedsSpaces) {
		return nil, fmt.Errorf("%w; give them with --src and --dst", err)
	} else if err != nil {
		return nil, err
	}
	result := &Result{Files: []string{out}, Warnings: []string{}}
	if cmp.Or(opts.Format, transform.FormatOf(out)) == transform.LTA && !(r.Moving.Known() && r.Fixed.Known()) {
		result.Warnings = append(result.Warnings, "without --src and --dst the LTA lacks its volume info, which many FreeSurfer programs need")
	}
	return result, nil
}

// ReadSpaces reads the grids of a transform's source and destination images. Either path may be empty.
func ReadSpaces(src, dst string) (transform.Spaces, error) {
	moving, errMoving := readSpace(src)
	fixed, errFixed := readSpace(dst)
	return transform.Spaces{Moving: moving, Fixed: fixed}, cmp.Or(errMoving, errFixed)
}

func readTransform(path string, opts TransformOptions) (*transform.Registration, error) {
	given, err := ReadSpaces(opts.Src, opts.Dst)
	if err != nil {
		return nil, err
	}
	r, err := transform.Read(path, given)
	if err != nil || opts.Affine == "" {
		return r, err
	}
	affine, err := transform.Read(opts.Affine, given)
	if err != nil {
		return nil, err
	}
	if affine.Field != nil {
		return nil, fmt.Errorf("%s is not an affine", opts.Affine)
	}
	r.FixedFromMoving, r.Moving = r.FixedFromMoving.Mul(affine.FixedFromMoving), affine.Moving
	return r, nil
}

func readSpace(path string) (transform.Space, error) {
	if path == "" {
		return transform.Space{}, nil
	}
	h, err := volume.ReadHeader(path)
	return transform.Space{Grid: h.Grid, Name: path}, err
}
