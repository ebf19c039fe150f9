package morph

import (
	"math"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/transform"
	"atlasd/transform/filter"
	"atlasd/volume"
)

// subject is a scan as the descents see it: as bright as the template everywhere.
type subject struct {
	scanFromAtlas geom.Affine
	scan, ignore  *device.Image // the caller's; see [Options.Ignore]
	small         *device.Image // the scan for the overview
	even          *device.Image
	shrunk        map[float64]*device.Image // even, by the level's spacing
}

func newSubject(scan *device.Image, atlasFromScan geom.Affine, ignore *device.Image) *subject {
	s := &subject{scanFromAtlas: atlasFromScan.Inverse(), scan: scan, ignore: ignore, shrunk: map[float64]*device.Image{}}
	s.small = s.shrink(scan, overviewMM)
	return s
}

// on lends the subject, as it has been evened out, to the other device of [device.Device.SideBySide].
func (s *subject) on(dev *device.Device) *subject {
	return &subject{scanFromAtlas: s.scanFromAtlas, ignore: s.ignore.On(dev), even: s.even.On(dev), shrunk: map[float64]*device.Image{}}
}

// overview returns an image of the scan, and the share that is ignored, on a grid in the atlas. The warp may be nil.
func (s *subject) overview(image *device.Image, grid volume.Grid, warp *transform.Warp) (seen, ignored *volume.Volume, _ error) {
	var from device.Fetcher
	seen, ignored = from.Fetch(transform.Resample(image, grid, s.through(warp), transform.Linear)), volume.New(grid)
	if s.ignore != nil {
		ignored = from.Fetch(transform.Resample(s.ignore, grid, s.through(warp), transform.Linear))
	}
	return seen, ignored, from.Err
}

// likeness returns [Quality.Likeness].
func (s *subject) likeness(b *brightness, warp *transform.Warp) (float64, error) {
	seen, ignored, err := s.overview(s.at(b.overview), b.overview, warp)
	if err != nil {
		return 0, err
	}
	return b.likeness(seen, ignored), nil
}

// evenOut takes out the scan's bias against the template, as it shows under a warp or nil.
func (s *subject) evenOut(b *brightness, warp *transform.Warp) error {
	seen, ignored, err := s.overview(s.small, b.overview, warp)
	if err != nil {
		return err
	}
	gain := s.scan.Device().Upload(b.gain(seen, ignored))
	defer gain.Free()
	s.dropEven()
	s.even = transform.Resample(gain, s.scan.Grid, transform.AffineMap(s.scanFromAtlas.Inverse()), transform.Linear)
	filter.Rescale(s.even, s.scan, s.even, filter.Mapping{Factor: 1, Most: b.ceiling})
	return nil
}

func (s *subject) dropEven() {
	s.even.Free()
	for _, image := range s.shrunk {
		image.Free()
	}
	clear(s.shrunk)
}

func (s *subject) free() {
	s.small.Free()
	s.dropEven()
}

func (s *subject) through(warp *transform.Warp) transform.Map {
	return transform.Map{Before: geom.Identity(), Warp: warp, After: s.scanFromAtlas}
}

// inScan converts a length in the atlas. A small head is stretched, and with it its voxels.
func (s *subject) inScan(mm float64) float64 { return mm * math.Cbrt(math.Abs(s.scanFromAtlas.Det())) }

// shrink brings an image a little finer than a level, as interpolation blurs it again.
func (s *subject) shrink(image *device.Image, levelMM float64) *device.Image {
	const finer = 0.75
	return filter.Shrink(image, s.inScan(levelMM)*finer, s.inScan(levelMM)*blurPerSpacing)
}

// at returns the image that a level samples.
func (s *subject) at(level volume.Grid) *device.Image {
	const slack = 1.25 // a scan that is finer by less than this does not alias
	levelMM := finestMM(level)
	if finestMM(s.even.Grid)*slack >= s.inScan(levelMM) {
		return s.even
	}
	if s.shrunk[levelMM] == nil {
		s.shrunk[levelMM] = s.shrink(s.even, levelMM)
	}
	return s.shrunk[levelMM]
}
