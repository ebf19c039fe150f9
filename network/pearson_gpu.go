package network

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"atlasd/device"
	"atlasd/internal/cuda"
)

//go:generate go run atlasd/internal/cuda/ptxgen pearson.cu pairs.cu

//go:embed pearson.ptx
var pearsonPTX string

var (
	pearsonModule      = cuda.NewModule(pearsonPTX)
	standardiseKernel  = pearsonModule.Kernel("standardise")
	hideConstantKernel = pearsonModule.Kernel("hideConstant")
	samplePairsKernel  = pearsonModule.Kernel("samplePairs")
	recheckPairsKernel = pearsonModule.Kernel("recheckPairs")
	matrixRowsKernel   = pearsonModule.Kernel("matrixRows")
	screenKernel       = pearsonModule.Kernel("screen")
	screenFisherKernel = pearsonModule.Kernel("screenFisher")
)

// As in pearson.cu.
const (
	gpuTile = 128
	gpuBand = 16
)

const (
	warpThreads  = 32
	blockThreads = 256
)

// gpuSeries is Series of pearson.cu.
type gpuSeries struct {
	values, halves, starts      cuda.Address
	nodes, length, runs, fisher int32
}

type gpuCorrelator struct {
	dev    *device.Device
	stream *cuda.Stream
	arena  *cuda.Arena
	series gpuSeries
	slack  float64
	upload time.Duration
}

func newGPUCorrelator(dev *device.Device, l layout, runs []Series) (correlator, error) {
	c := &gpuCorrelator{dev: dev, stream: dev.Stream(), arena: dev.Stream().NewArena()}
	padded := roundUp(l.nodes, gpuTile)
	c.series = gpuSeries{
		values: cuda.Alloc[float64](c.arena, l.nodes*l.length()).Address(),
		halves: cuda.Zeros[uint16](c.arena, padded*l.length()).Address(),
		starts: cuda.From(c.arena, l.starts).Address(),
		nodes:  int32(l.nodes), length: int32(l.length()), runs: int32(l.runs()),
	}
	if l.fisher {
		c.series.fisher = 1
	}
	varies, worstError := cuda.Zeros[int32](c.arena, padded), cuda.Zeros[float32](c.arena, 1)
	for i, run := range runs {
		scratch := c.stream.NewArena()
		raw := c.send(scratch, run)
		c.stream.Launch(standardiseKernel, warps(l.nodes), c.series, varies, worstError, raw, int32(run.Samples), int32(i), l.scale)
		scratch.Free()
	}
	c.stream.Launch(hideConstantKernel, cuda.Threads(padded, blockThreads), c.series, varies, int32(padded))

	rounding, err := worstError.Read()
	if err == nil && !isFinite(float64(rounding[0])) {
		err = errNotFinite
	}
	if err != nil {
		c.free()
		return nil, err
	}
	c.slack = halfSlack(float64(rounding[0]), l.length())
	return c, nil
}

// send uploads a run. A failure stays with the stream.
func (c *gpuCorrelator) send(arena *cuda.Arena, run Series) cuda.Buffer[float64] {
	_ = c.stream.Sync()
	start := time.Now()
	raw := cuda.From(arena, run.Values)
	_ = c.stream.Sync()
	c.upload += time.Since(start)
	return raw
}

// halfSlack bounds the error of a tensor core's product of two series of length 1.
//
// Rounding to half precision adds to each series a vector no longer than
// rounding, which by Cauchy and Schwarz moves the product by at most
// 2·rounding + rounding². Each multiplication of 8 samples then cuts its 9 terms
// and their sum, none above about 1, to 23 bits or more after the point.
func halfSlack(rounding float64, samples int) float64 {
	return 1.01 * (2*rounding + rounding*rounding + float64(samples/8*10)*0x1p-23)
}

func warps(n int) cuda.Shape { return cuda.Threads(n*warpThreads, blockThreads) }

func (c *gpuCorrelator) sample(n int) pairList {
	list := c.newList(n)
	c.stream.Launch(samplePairsKernel, warps(n), list.pairs, c.series)
	return list
}

func (c *gpuCorrelator) screen(ctx context.Context, least float64, expected int) (pairList, float64, error) {
	kernel := screenKernel
	if c.series.fisher != 0 {
		kernel = screenFisherKernel
	}
	tiles := roundUp(int(c.series.nodes), gpuTile) / gpuTile
	shape := cuda.Shape{Grid: [3]int{gpuBand, tiles, roundUp(tiles, gpuBand) / gpuBand}, Block: [3]int{gpuTile}}
	for capacity := expected; ; {
		list := c.newList(capacity)
		length := cuda.Zeros[int64](list.arena, 1)
		c.stream.Launch(kernel, shape, list.pairs, length, int32(capacity), c.series, float32(least-c.slack), float32(c.slack))
		found, err := length.Read()
		if err = errors.Join(err, ctx.Err()); err == nil && int(found[0]) <= capacity {
			list.pairs = list.pairs.Slice(0, int(found[0]))
			return list, c.slack, nil
		}
		list.free()
		if capacity = int(found[0]); err == nil {
			err = checkRoom(c.dev, int(c.series.nodes), capacity)
		}
		if err != nil {
			return nil, 0, err
		}
	}
}

func (c *gpuCorrelator) rows(dst []float32, first int) error {
	arena := c.stream.NewArena()
	defer arena.Free()
	values := cuda.Alloc[float32](arena, len(dst))
	c.stream.Launch(matrixRowsKernel, warps(len(dst)), values, c.series, int32(first), int32(len(dst))/c.series.nodes)
	return values.Download(dst)
}

func (c *gpuCorrelator) free() { c.arena.Free() }
