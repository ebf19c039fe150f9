package morph_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/devicetest"
	"atlasd/internal/score"
	"atlasd/internal/testenv"
	"atlasd/internal/verdict"
	"atlasd/morph"
	"atlasd/register"
	"atlasd/transform"
	"atlasd/volume"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readShared(t *testing.T, format string, args ...any) *volume.Volume {
	t.Helper()
	if testing.Short() {
		t.Skip("aligns real scans at full size")
	}
	return must(volume.Read(testenv.Shared(t, "data/"+fmt.Sprintf(format, args...))))
}

// aligner runs the affine and the morph with their default settings.
type aligner struct {
	dev     *device.Device
	search  *register.Search
	morpher *morph.Morpher
}

func newAligner(dev *device.Device, a *atlas.Atlas) aligner {
	return aligner{dev, must(register.NewSearch(dev, a)), must(morph.New(dev, a))}
}

func (a aligner) close() {
	a.search.Close()
	a.morpher.Close()
}

// align fails the test unless the verdict is ok and the warp has no fold. The caller frees the warp.
func (a aligner) align(t *testing.T, scan *volume.Volume) transform.Map {
	t.Helper()
	image := a.dev.Upload(scan)
	defer image.Free()
	fit := must(a.search.Run(t.Context(), image, register.Options{}))
	morphed := must(a.morpher.Run(t.Context(), image, fit.AtlasFromScan, morph.DefaultOptions()))
	judgement := verdict.OfAffine(fit)
	if judgement.Merge(verdict.OfMorph(morphed.Quality)); judgement.Verdict != verdict.OK || morphed.Quality.MinJacobian <= 0 {
		t.Errorf("%+v from %+v and %+v", judgement, fit.Quality, morphed.Quality)
	}
	return transform.Map{Before: geom.Identity(), Warp: morphed.Warp, After: fit.AtlasFromScan.Inverse()}
}

func (a aligner) carry(labels *volume.Volume, onto volume.Grid, through transform.Map) *volume.Volume {
	image := a.dev.Upload(labels)
	defer image.Free()
	carried := transform.Resample(image, onto, through, transform.Nearest)
	defer carried.Free()
	return must(carried.Download())
}

// pairScores are the figures of one pair of brains.
type pairScores struct {
	scanFromFixed            geom.Affine
	mask                     *volume.Volume
	affineDice, dice, tripMM float64
}

func scorePair(t *testing.T, dev *device.Device, pair int) pairScores {
	moving, fixed := 1001+2*pair, 1000+2*pair
	target := atlas.FromImage(readShared(t, "brains/%d_t1.nii.gz", fixed))
	labels, want := readShared(t, "brains/%d_labels.nii.gz", moving), readShared(t, "brains/%d_labels.nii.gz", fixed)
	a := newAligner(dev, target)
	defer a.close()
	through := a.align(t, readShared(t, "brains/%d_t1.nii.gz", moving))
	defer through.Warp.Free()
	inverse := through.Warp.Invert()
	defer inverse.Free()
	there, back := must(through.Warp.Download()), must(inverse.Download())
	return pairScores{
		scanFromFixed: through.After, mask: target.Mask,
		affineDice: score.Dice(a.carry(labels, want.Grid, transform.AffineMap(through.After)), want),
		dice:       score.Dice(a.carry(labels, want.Grid, through), want),
		tripMM:     max(score.RoundTripMM(target.Mask, there, back), score.RoundTripMM(target.Mask, back, there)),
	}
}

func TestDiceOfSixPairs(t *testing.T) {
	const pairs = 6
	var onCPU []pairScores
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		var affineDice, dice float64
		for pair := range pairs {
			s := scorePair(t, dev, pair)
			affineDice, dice = affineDice+s.affineDice/pairs, dice+s.dice/pairs
			t.Logf("pair %d: Dice %.4f, affine %.4f; the inverse returns within %.3f mm", pair, s.dice, s.affineDice, s.tripMM)
			if s.tripMM > 0.1 {
				t.Errorf("pair %d: the inverse is off", pair)
			}
			if dev.Kind() == device.CPU {
				onCPU = append(onCPU, s)
			} else if len(onCPU) == pairs {
				apartMM, gap := score.ApartMM(s.mask, s.scanFromFixed.Apply, onCPU[pair].scanFromFixed.Apply), math.Abs(s.dice-onCPU[pair].dice)
				if t.Logf("the devices differ by %.4f mm and a Dice of %.5f", apartMM, gap); apartMM > 0.05 || gap > 0.003 {
					t.Errorf("pair %d: the devices disagree", pair)
				}
			}
		}
		if t.Logf("mean Dice %.4f, affine %.4f", dice, affineDice); dice < 0.665 || affineDice < 0.445 {
			t.Error("want 0.665 and 0.445")
		}
	})
}

func TestGroupDiceOfElderlyHeads(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		target := must(atlas.Embedded())
		a := newAligner(dev, target)
		defer a.close()
		var group []*volume.Volume
		for head := 1; head <= 8; head++ {
			through := a.align(t, readShared(t, "elderly/head%d_t1.nii.gz", head))
			group = append(group, a.carry(readShared(t, "elderly/head%d_labels.nii.gz", head), target.Grid(), through))
			through.Warp.Free()
		}
		each, mean := score.GroupDice(group)
		if t.Logf("group Dice %.4f, lowest %.4f", mean, slices.Min(each)); mean < 0.65 || slices.Min(each) < 0.62 {
			t.Error("want 0.65 and 0.62")
		}
	})
}

func TestRawHeadsAlignTheSameUnderATurnedHeader(t *testing.T) {
	heads := []string{
		"heads/siemens_trio_t1.nii.gz", "heads/siemens_xa30_quick_t1.nii.gz", "heads/t1_neck_1p6mm.nii.gz",
		"heads/qap_t1_3mm.nii.gz", "heads/chris_t1.nii.gz", "freesurfer/sample/T1.mgz",
	}
	target := must(atlas.Embedded())
	onCPU := map[string]geom.Affine{}
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		search := must(register.NewSearch(dev, target))
		defer search.Close()
		scanFromAtlas := func(name string, by geom.Affine) geom.Affine {
			scan := readShared(t, "%s", name)
			scan.WorldFromVoxel = by.Mul(scan.WorldFromVoxel)
			image := dev.Upload(scan)
			defer image.Free()
			fit := must(search.Run(t.Context(), image, register.Options{}))
			if judgement := verdict.OfAffine(fit); judgement.Verdict != verdict.OK {
				t.Errorf("%s: %+v", name, judgement)
			}
			return fit.AtlasFromScan.Mul(by).Inverse()
		}
		for i, name := range heads {
			var turn, shift geom.Vec
			turn[i%3], shift[(i+1)%3] = math.Pi/4*float64(1-i/3*2), 150
			plain, turned := scanFromAtlas(name, geom.Identity()), scanFromAtlas(name, geom.Translation(shift).Mul(geom.Rotation(turn)))
			if apartMM := score.ApartMM(target.Mask, plain.Apply, turned.Apply); apartMM > 1 {
				t.Errorf("%s: turning the header moves the fit by %.2f mm", name, apartMM)
			}
			if dev.Kind() == device.CPU {
				onCPU[name] = plain
			} else if twin, ok := onCPU[name]; ok {
				apartMM := score.ApartMM(target.Mask, plain.Apply, twin.Apply)
				if t.Logf("%s: the devices differ by %.4f mm", name, apartMM); apartMM > 0.05 {
					t.Fail()
				}
			}
		}
	})
}
