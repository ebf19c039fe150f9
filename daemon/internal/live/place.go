package live

import (
	"context"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/bold"
	"atlasd/internal/decoding"
	"atlasd/internal/format"
	"atlasd/internal/pipeline"
	"atlasd/internal/verdict"
	"atlasd/network/decode"
	"atlasd/volume"
)

// spacingMM is that of the grid on which regions are averaged, as for a finished run.
const spacingMM = 3

// placement knows where the atlas's regions and the model's voxels lie in a run's reference.
type placement struct {
	announcement *regionsEvent
	centre       geom.Vec // of the reference's grid

	atlasSpace *bold.Space // nil if there are no regions
	regions    bold.Nodes

	modelSpace  *bold.Space // nil if there is no model, or it does not fit
	modelVoxels []int32
	decoder     *decode.Stream
}

func newPlacement(reference *volume.Volume) *placement {
	announcement := &regionsEvent{header: header{Event: "regions"}, Judgement: verdict.New(), Regions: []region{}}
	return &placement{announcement: announcement, centre: reference.Centre()}
}

// placeReference never fails: what went wrong is in the announcement, and motion is tracked all the same.
func (s *Service) placeReference(ctx context.Context, run Run, reference *volume.Volume) *placement {
	select {
	case s.placing <- struct{}{}:
		defer func() { <-s.placing }()
	case <-ctx.Done():
		return nil
	}
	p, err := s.placeOn(ctx, s.options.Device, run, reference)
	if device.IsFault(err) && s.options.Device == device.Auto {
		p, err = s.placeOn(ctx, device.CPU, run, reference)
	}
	if err != nil {
		p.announcement.Add(verdict.Failed, "the run could not be aligned to the atlas: %v", format.WithoutPath(err))
	}
	return p
}

func (s *Service) placeOn(ctx context.Context, kind device.Kind, run Run, reference *volume.Volume) (*placement, error) {
	p := newPlacement(reference)
	dev, err := device.OpenBackground(kind)
	if err != nil {
		return p, err
	}
	defer dev.Close()
	return p, recovering(func() error {
		if s.model != nil {
			if err := p.placeModel(dev, s.model, reference); err != nil {
				return err
			}
		}
		fit, err := s.align(ctx, dev, run, reference)
		if err == nil {
			p.placeRegions(fit)
		}
		return err
	})
}

// align goes through the exam's T1 if that is ready by now.
func (s *Service) align(ctx context.Context, dev *device.Device, run Run, reference *volume.Volume) (*pipeline.Alignment, error) {
	engine := pipeline.NewEngine(dev, s.options.Atlas)
	defer engine.Close()
	var options pipeline.Options
	if run.Anatomy != nil {
		if dir := run.Anatomy(); dir != "" {
			var err error
			// The verdict says so if there is no T1 to go by.
			if options.T1, err = engine.Open(dir); device.IsFault(err) {
				return nil, err
			}
		}
	}
	return engine.Align(ctx, &pipeline.Scan{Volume: reference, Contrast: pipeline.EPI}, options)
}

func (p *placement) placeRegions(fit *pipeline.Alignment) {
	p.announcement.Merge(fit.Judgement)
	p.announcement.Route = string(fit.Route)
	if fit.Verdict == verdict.Failed {
		return
	}
	space := bold.NewSpace(fit, bold.Grid(fit.Atlas, spacingMM))
	p.setRegions(space, space.RegionNodes())
}

func (p *placement) setRegions(space *bold.Space, regions bold.Nodes) {
	if regions.Len() == 0 {
		p.announcement.Add(verdict.Doubtful, "the run covers none of the atlas's regions, so there are no region signals")
		return
	}
	p.atlasSpace, p.regions = space, regions
	for node, centre := range regions.Centres() {
		p.announcement.Regions = append(p.announcement.Regions, region{regions.Names[node], roundedVec(centre)})
	}
}

func (p *placement) placeModel(dev *device.Device, model *decode.Model, reference *volume.Volume) error {
	referenceFromModel, judgement, err := decoding.Locate(dev, model, reference)
	if device.IsFault(err) {
		return err
	} else if err != nil {
		p.announcement.Add(verdict.Doubtful, "no state is decoded: %v", err)
		return nil
	}
	p.announcement.Merge(judgement)
	p.modelSpace, p.decoder = bold.RigidSpace(model.Reference().Grid, referenceFromModel), model.NewStream()
	for voxel := range int32(p.modelSpace.Len()) {
		p.modelVoxels = append(p.modelVoxels, voxel)
	}
	return nil
}

// measure resamples a volume once for each use. The decoder passes over a late
// volume, as it has moved on.
func (p *placement) measure(a arrival, m motion) (found findings) {
	movement := m.movement(p.centre)
	if p.atlasSpace != nil {
		samples, means := make([]float32, len(p.regions.Voxels)), make([]float64, p.regions.Len())
		p.atlasSpace.Sample(samples, a.frame, movement, p.regions.Voxels)
		p.regions.Average(means, samples)
		for _, mean := range means {
			found.Signals = append(found.Signals, float32(mean))
		}
	}
	if p.modelSpace != nil {
		samples := make([]float32, len(p.modelVoxels))
		p.modelSpace.Sample(samples, a.frame, movement, p.modelVoxels)
		if state, ready := p.decoder.Next(a.index, samples); ready {
			found.State = &state
		}
	}
	return found
}
