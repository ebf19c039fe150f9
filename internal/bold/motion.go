// Package bold turns a BOLD run into clean time series: it corrects motion,
// takes each frame to the atlas in one resampling, and removes confounds.
package bold

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"atlasd/device"
	"atlasd/internal/parallel"
	"atlasd/register"
	"atlasd/volume"
)

// Realign returns the motion of each frame against the first.
func Realign(ctx context.Context, dev *device.Device, run *volume.Volume) ([]register.Movement, error) {
	reference := dev.Upload(run)
	defer reference.Free()
	motion, err := register.NewMotion(reference)
	if err != nil {
		return nil, fmt.Errorf("the run's first volume: %w", err)
	}
	defer motion.Close()

	movements, failures := make([]register.Movement, run.Frames()), make([]error, run.Frames())
	fit := func(_, t int) {
		if failures[t] = ctx.Err(); failures[t] == nil {
			frame := dev.Upload(run.Frame(t))
			defer frame.Free()
			movements[t], failures[t] = motion.Run(frame)
		}
	}
	if dev.Kind() == device.CPU {
		parallel.For(len(movements), fit)
	} else {
		for t := range movements {
			fit(0, t)
		}
	}
	return movements, cmp.Or(failures...)
}

// MotionConfounds returns what a run's movements say about its frames.
// A frame that fits much worse than the others, as a blank or spiked one does, is spoilt.
func MotionConfounds(movements []register.Movement) Confounds {
	const worstShortfall = 0.05 // of a frame's match below the median
	var c Confounds
	c.Motion = make([][]float64, 6)
	matches := make([]float64, len(movements))
	for t, m := range movements {
		matches[t] = m.Match
	}
	slices.Sort(matches)
	for _, m := range movements {
		for axis := range 3 {
			c.Motion[axis] = append(c.Motion[axis], m.ShiftMM[axis])
			c.Motion[3+axis] = append(c.Motion[3+axis], m.TurnDegrees[axis])
		}
		c.Spoilt = append(c.Spoilt, m.Match == 0 || m.Match < matches[len(matches)/2]-worstShortfall)
	}
	c.DisplacementMM = Displacements(c.Motion)
	return c
}

// Displacements returns the framewise displacement of the six series of [Confounds.Motion].
func Displacements(motion [][]float64) []float64 {
	at := func(t int) (m register.Movement) {
		for axis := range 3 {
			m.ShiftMM[axis], m.TurnDegrees[axis] = motion[axis][t], motion[3+axis][t]
		}
		return m
	}
	mm := make([]float64, len(motion[0]))
	for t := 1; t < len(mm); t++ {
		mm[t] = at(t).DisplacementMM(at(t - 1))
	}
	return mm
}
