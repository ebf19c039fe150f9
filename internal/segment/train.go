package segment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/format/gca"
	"atlasd/internal/format/mgh"
	"atlasd/internal/format/raster"
	"atlasd/internal/parallel"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/volume"
)

// Example is a labelled scan. It is read anew for each round, so that only one is in memory.
type Example struct {
	Name string
	// Read returns two images of one frame, which may be on different grids in one world.
	Read func() (scan, labels *volume.Volume, err error)
}

// Training holds the choices for [Training.Run].
type Training struct {
	// Reference sets the atlas's space. If it is nil, the examples are taken to be aligned already.
	Reference *atlas.Atlas
	Names     map[int]string
	// Done is called after each example in each of the [Training.Rounds], with what was doubtful about its fit.
	Done func(example Example, doubts []string)
}

// Rounds returns how often each example is read. With a reference, the first
// round aligns the examples to that, and the second to the atlas from the first.
func (t Training) Rounds() int {
	if t.Reference == nil {
		return 1
	}
	return 2
}

// Run trains a probabilistic atlas on FreeSurfer's standard grid.
func (t Training) Run(ctx context.Context, dev *device.Device, examples []Example) (*atlas.Atlas, error) {
	space, err := t.space(examples)
	trained := t.Reference
	for round := 0; round < t.Rounds() && err == nil; round++ {
		var priors *atlas.Priors
		if priors, err = t.round(ctx, dev, trained, space, examples); err == nil {
			trained, err = atlas.FromPriors("trained", priors)
		}
		if err == nil && t.Reference != nil {
			trained.Head = t.Reference.Head
		}
	}
	return trained, err
}

// space checks every example before the long work starts, and returns the grid to train on.
func (t Training) space(examples []Example) (space volume.Grid, err error) {
	for i, example := range examples {
		scan, labels, err := example.Read()
		if err != nil {
			return space, err
		}
		if err := checkExample(scan, labels); err != nil {
			return space, fmt.Errorf("%s: %w", example.Name, err)
		}
		if i == 0 {
			space = scan.Grid
		}
	}
	if t.Reference != nil {
		space = t.Reference.Grid()
	}
	// With a whole voxel at its centre, a grid of 1 mm keeps its voxels where they are.
	for axis := range space.Size {
		space.Size[axis] &^= 1
	}
	return volume.Grid(mgh.Conform(raster.Grid(space))), nil
}

func checkExample(scan, labels *volume.Volume) error {
	switch {
	case scan.Frames() > 1 || labels.Frames() > 1:
		return errors.New("the scan or its labels have several frames")
	case scan.SidesUncertain || labels.SidesUncertain:
		return errors.New("the header of the scan or of its labels does not tell left from right")
	case slices.Max(labels.Data) > gca.MaxLabel:
		return fmt.Errorf("it has the label %.0f, and the limit is %d", slices.Max(labels.Data), gca.MaxLabel)
	}
	if err := atlas.CheckLabels(labels); err != nil {
		return fmt.Errorf("its labels: %w", err)
	}
	if roughness(labels) > 0.5 {
		return errors.New("its labels change from voxel to voxel as a scan does; give each scan first and then its labels")
	}
	return nil
}

// roughness returns the share of the labelled voxels that differ from the next one.
func roughness(labels *volume.Volume) float64 {
	labelled, changes := 0, 0
	for i, label := range labels.Data[1:] {
		if label != 0 {
			if labelled++; label != labels.Data[i] {
				changes++
			}
		}
	}
	return float64(changes) / float64(labelled)
}

func (t Training) round(ctx context.Context, dev *device.Device, reference *atlas.Atlas, space volume.Grid, examples []Example) (*atlas.Priors, error) {
	placer, err := newPlacer(dev, reference, space)
	if err != nil {
		return nil, err
	}
	defer placer.close()
	counted := newTally(space)
	for _, example := range examples {
		scan, labels, doubts, err := placer.place(ctx, example)
		if err == nil {
			err = normalise(scan, labels, reference)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", example.Name, err)
		}
		counted.add(scan.Data, labels.Data)
		t.Done(example, doubts)
	}
	priors := counted.priors()
	priors.Names = t.Names
	return priors, nil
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

func (p *placer) place(ctx context.Context, example Example) (scan, labels *volume.Volume, doubts []string, err error) {
	if scan, labels, err = example.Read(); err != nil {
		return nil, nil, nil, err
	}
	scanImage, labelImage := p.dev.Upload(scan), p.dev.Upload(labels)
	defer scanImage.Free()
	defer labelImage.Free()
	scanFromSpace, judgement, err := p.align(ctx, scanImage)
	defer scanFromSpace.Warp.Free()
	if err != nil {
		return nil, nil, nil, err
	}
	if judgement.Verdict == verdict.Failed {
		return nil, nil, nil, fmt.Errorf("it could not be aligned: %s", strings.Join(judgement.Reasons, "; "))
	}
	carry := func(image *device.Image, how transform.Interpolation) (*volume.Volume, error) {
		carried := transform.Resample(image, p.space, scanFromSpace, how)
		defer carried.Free()
		return carried.Download()
	}
	if scan, err = carry(scanImage, transform.Linear); err == nil {
		labels, err = carry(labelImage, transform.Nearest)
	}
	return scan, labels, judgement.Reasons, err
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
