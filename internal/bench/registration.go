package bench

import (
	"fmt"
	"os"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/volume"
)

func timeRegistration(b *runner) error {
	target, err := b.atlas()
	if err != nil {
		return err
	}
	var r registration
	defer r.close()
	if !b.time("prepare the atlas", func() error { return r.prepare(b.dev, target) }) {
		return nil
	}
	if len(b.Scans) == 0 {
		r.time(b, atlas.DemoScan())
	}
	for _, path := range b.Scans {
		file, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if r.time(b, file); b.err != nil {
			b.err = fmt.Errorf("%s: %w", path, b.err)
			break
		}
	}
	return nil
}

func (b *runner) atlas() (*atlas.Atlas, error) {
	if b.To == "" {
		return atlas.Embedded()
	}
	image, err := volume.Read(b.To)
	if err != nil {
		return nil, err
	}
	return atlas.FromImage(image), nil
}

type registration struct {
	search  *register.Search
	morpher *morph.Morpher
}

func (r *registration) prepare(dev *device.Device, a *atlas.Atlas) (err error) {
	r.close()
	if r.search, err = register.NewSearch(dev, a); err == nil {
		r.morpher, err = morph.New(dev, a)
	}
	return err
}

func (r *registration) close() {
	if r.search != nil {
		r.search.Close()
	}
	if r.morpher != nil {
		r.morpher.Close()
	}
	*r = registration{}
}

func (r *registration) time(b *runner, file []byte) {
	var (
		voxels *volume.Volume
		scan   *device.Image
		fit    register.Result
		warp   morph.Result
	)
	defer func() {
		scan.Free()
		warp.Warp.Free()
	}()
	if !b.time("read", func() (err error) {
		voxels, err = volume.Decode(file)
		return err
	}) {
		return
	}
	b.note("%d × %d × %d voxels", voxels.Size[0], voxels.Size[1], voxels.Size[2])

	b.time("affine, with the upload", func() (err error) {
		scan.Free()
		scan = b.dev.Upload(voxels)
		fit, err = r.search.Run(b.ctx, scan, register.Options{})
		return err
	})
	b.note("correlation %.2f", fit.Quality.Correlation)
	b.time("morph", func() (err error) {
		warp.Warp.Free()
		warp, err = r.morpher.Run(b.ctx, scan, fit.AtlasFromScan, morph.DefaultOptions())
		return err
	})
	b.note("%d folds", warp.Quality.Folds)
	b.time("inverse", func() error {
		warp.Warp.Invert().Free()
		return nil
	})
	b.time("resample", func() error {
		through := transform.Map{Before: geom.Identity(), Warp: warp.Warp, After: fit.AtlasFromScan.Inverse()}
		transform.Resample(scan, warp.Warp.Grid, through, transform.Linear).Free()
		return nil
	})
}
