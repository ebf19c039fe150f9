// Package pipeline takes one scan to one result folder, for the daemon and the
// commands alike.
//
// The work has two phases. [Engine.Compute] does all that needs the device, and
// announces the targets as soon as the morph ends. [Output.Write] compresses and
// publishes the files while the device goes on to the next scan.
package pipeline

import (
	"context"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/volume"
)

// Engine keeps an atlas ready on a device. Each part is prepared when it is first needed.
//
// Like its device, it serves one goroutine at a time. After an error for which
// [device.IsFault] holds, both must be closed.
type Engine struct {
	dev   *device.Device
	atlas *atlas.Atlas
	// pairwise says that the atlas is just another scan.
	pairwise bool
	// reference is what is amiss with that scan.
	reference verdict.Judgement

	search   *register.Search
	morpher  *morph.Morpher
	uploaded map[*volume.Volume]*device.Image
}

// NewEngine returns an engine that aligns scans to an atlas.
func NewEngine(dev *device.Device, a *atlas.Atlas) *Engine {
	return &Engine{dev: dev, atlas: a, uploaded: map[*volume.Volume]*device.Image{}}
}

// NewPairEngine returns an engine for which an image of any contrast plays the atlas.
func NewPairEngine(dev *device.Device, reference *Scan) *Engine {
	e := NewEngine(dev, atlas.FromImage(reference.Volume))
	e.pairwise, e.reference = true, reference.judge()
	return e
}

// Warm aligns the atlas's own template, so that the first real scan is as quick as the rest.
func (e *Engine) Warm(ctx context.Context) error {
	f, err := e.fit(ctx, &Scan{Volume: e.atlas.Template, Contrast: T1}, Options{})
	if err != nil {
		return err
	}
	defer f.free()
	_, err = e.resample(f)
	return err
}

// Close frees what the engine holds on the device, which stays open.
func (e *Engine) Close() {
	if e.search != nil {
		e.search.Close()
	}
	if e.morpher != nil {
		e.morpher.Close()
	}
	for _, image := range e.uploaded {
		image.Free()
	}
}

func (e *Engine) register(ctx context.Context, scan *device.Image, opts register.Options) (_ register.Result, err error) {
	if e.search == nil {
		if e.search, err = register.NewSearch(e.dev, e.atlas); err != nil {
			return register.Result{}, err
		}
	}
	return e.search.Run(ctx, scan, opts)
}

func (e *Engine) morph(ctx context.Context, f *fit, opts morph.Options) (_ morph.Result, err error) {
	if e.morpher == nil {
		if e.morpher, err = morph.New(e.dev, e.atlas); err != nil {
			return morph.Result{}, err
		}
	}
	return e.morpher.Run(ctx, f.image, f.AtlasFromScan, opts)
}

// resident returns one of the atlas's volumes on the device.
func (e *Engine) resident(v *volume.Volume) *device.Image {
	if e.uploaded[v] == nil {
		e.uploaded[v] = e.dev.Upload(v)
	}
	return e.uploaded[v]
}
