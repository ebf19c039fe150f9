package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/parallel"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/volume"
)

// placed is an example on the grid that is trained on.
type placed struct {
	scan, labels *volume.Volume
	doubts       []string
}

// placer brings examples onto the grid that is trained on.
type placer struct {
	dev     *device.Device
	space   volume.Grid
	search  *register.Search // nil if the examples are aligned already
	morpher *morph.Morpher
}

func newPlacer(dev *device.Device, reference *atlas.Atlas, space volume.Grid) (p *placer, err error) {
	p = &placer{dev: dev, space: space}
	if reference == nil {
		return p, nil
	}
	if p.search, err = register.NewSearch(dev, reference); err != nil {
		return nil, err
	}
	if p.morpher, err = morph.New(dev, reference); err != nil {
		p.search.Close()
		return nil, err
	}
	return p, nil
}

func (p *placer) close() {
	if p.search != nil {
		p.search.Close()
		p.morpher.Close()
	}
}

func (p *placer) place(ctx context.Context, example Example) (placed, error) {
	scan, labels, err := example.Read()
	if err != nil {
		return placed{}, err
	}
	scanImage, labelImage := p.dev.Upload(scan), p.dev.Upload(labels)
	defer scanImage.Free()
	defer labelImage.Free()
	scanFromSpace, judgement, err := p.align(ctx, scanImage)
	defer scanFromSpace.Warp.Free()
	if err != nil {
		return placed{}, err
	}
	if judgement.Verdict == verdict.Failed {
		return placed{}, fmt.Errorf("it could not be aligned: %s", strings.Join(judgement.Reasons, "; "))
	}
	fetch := func(image *device.Image) *volume.Volume {
		defer image.Free()
		v, failure := image.Download()
		err = cmp.Or(err, failure)
		return v
	}
	result := placed{
		scan:   fetch(transform.Resample(scanImage, p.space, scanFromSpace, transform.Linear)),
		labels: fetch(transform.Resample(labelImage, p.space, scanFromSpace, transform.Nearest)),
		doubts: judgement.Reasons,
	}
	return result, err
}

func (p *placer) align(ctx context.Context, scan *device.Image) (scanFromSpace transform.Map, judgement verdict.Judgement, err error) {
	if p.search == nil {
		return transform.AffineMap(geom.Identity()), verdict.New(), ctx.Err()
	}
	affine, err := p.search.Run(ctx, scan, register.Options{})
	if err != nil {
		return scanFromSpace, judgement, err
	}
	morphed, err := p.morpher.Run(ctx, scan, affine.AtlasFromScan, morph.DefaultOptions())
	if err != nil {
		return scanFromSpace, judgement, err
	}
	judgement = verdict.OfAffine(affine)
	judgement.Merge(verdict.OfMorph(morphed.Quality))
	return transform.Map{Before: geom.Identity(), Warp: morphed.Warp, After: affine.AtlasFromScan.Inverse()}, judgement, nil
}

// normalise scales a placed scan so that its white matter is near 110, as
// FreeSurfer does. Given a probabilistic atlas, it also takes out the bias against that.
func normalise(scan, labels *volume.Volume, reference *atlas.Atlas) error {
	const whiteLevel, whiteQuantile, step = 110, 0.87, 7
	var brain []float32
	labelled := 0
	for i := 0; i < len(labels.Data); i += step {
		if labels.Data[i] != 0 {
			if labelled++; scan.Data[i] > 0 {
				brain = append(brain, scan.Data[i])
			}
		}
	}
	if len(brain) < max(leastObservations, labelled*9/10) {
		return errors.New("its labels do not lie on its signal; their headers must place both in one world")
	}
	slices.Sort(brain)
	b := newBias(scan.Size, brain[int(whiteQuantile*float64(len(brain)))]/whiteLevel)
	cellsPerVoxel := float32(1)
	if reference != nil && reference.Priors != nil && reference.Priors.Grid().Matches(scan.Grid) {
		model, err := fitAppearance(reference, scan, Alignment{AtlasFromScan: geom.Identity()})
		if err != nil {
			return err
		}
		b, cellsPerVoxel = model.bias, float32(1/reference.Priors.CellSpacing)
	}
	parallel.For(scan.Size[2], func(_, z int) {
		for y := range scan.Size[1] {
			row := scan.Data[scan.Index(0, y, z):][:scan.Size[0]]
			for x, value := range row {
				if value != 0 {
					row[x] = value / b.at(float32(x)*cellsPerVoxel, float32(y)*cellsPerVoxel, float32(z)*cellsPerVoxel)
				}
			}
		}
	})
	return nil
}
