package connectome

import (
	"context"
	"math/rand/v2"

	"atlasd/device"
	"atlasd/network"
	"atlasd/network/mic"
	"atlasd/register"
	"atlasd/volume"
)

// Warm has the driver compile the kernels that runs will need, by using them on
// a head and on made-up series. While it compiles, all other work on the GPU waits.
func Warm(ctx context.Context, dev *device.Device, head *volume.Volume, s Settings) error {
	image := dev.Upload(head)
	defer image.Free()
	motion, err := register.NewMotion(image)
	if err != nil {
		return err
	}
	defer motion.Close()
	if _, err := motion.Run(image); err != nil {
		return err
	}

	// A small graph would be measured on the host.
	const nodes, samples, micNodes = 4096, 32, 8
	series, random := network.NewSeries(nodes, samples), rand.New(rand.NewPCG(1, 1))
	for i := range series.Values {
		series.Values[i] = random.NormFloat64() + float64(i/samples%4*(i%3))
	}
	if s.Edges == MIC {
		few := network.Series{Nodes: micNodes, Samples: samples, Values: series.Values[:micNodes*samples]}
		if _, err := network.MIC(ctx, dev, []network.Series{few}, mic.Options{}); err != nil {
			return err
		}
	}
	built, err := network.Construct(ctx, dev, series, network.Rule{Density: 0.01, Weighted: s.Weighted})
	if err != nil {
		return err
	}
	options := s.options()
	options.RandomNetworks = min(options.RandomNetworks, 2)
	_, err = network.Analyse(ctx, dev, built.Graph, options)
	return err
}
