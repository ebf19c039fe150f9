package device_test

import (
	"errors"
	"slices"
	"testing"

	"atlasd/device"
	"atlasd/geom"
	"atlasd/internal/cuda"
	"atlasd/testkit/cudatest"
	"atlasd/testkit/devicetest"
	"atlasd/volume"
)

func counting(voxels int) *volume.Volume {
	v := volume.New(volume.Grid{Size: [3]int{voxels, 1, 1}, WorldFromVoxel: geom.Identity()})
	for i := range v.Data {
		v.Data[i] = float32(i)
	}
	return v
}

func eachWithFake(t *testing.T, test func(*testing.T, *device.Device)) {
	devicetest.Each(t, test)
	t.Run("fake", func(t *testing.T) {
		dev, _ := devicetest.Fake(t)
		test(t, dev)
	})
}

func wantDownload(image *device.Image, want *volume.Volume) error {
	got, err := image.Download()
	if err == nil && !slices.Equal(got.Data, want.Data) {
		err = errors.New("the image has changed on its way")
	}
	return err
}

func TestBothSidesReadAnImageThatWasJustQueued(t *testing.T) {
	want := counting(5_000_011)
	eachWithFake(t, func(t *testing.T, dev *device.Device) {
		image := dev.Upload(want)
		defer image.Free()
		err := dev.SideBySide(func() error { return wantDownload(image, want) }, func(other *device.Device) error {
			lent := image.On(other)
			defer lent.Free()
			return wantDownload(lent, want)
		})
		if err := errors.Join(err, wantDownload(image, want)); err != nil {
			t.Error(err)
		}
	})
}

func TestAFaultOnTheOtherSideIsTheDevices(t *testing.T) {
	for _, call := range []string{"NewStream", "AllocPinned", "Alloc", "Upload"} {
		dev, driver := devicetest.Fake(t)
		driver.FailAt(call, 1)
		err := dev.SideBySide(func() error { return errors.New("not a fault") }, func(other *device.Device) error {
			other.Upload(counting(10)).Free()
			return nil
		})
		if !device.IsFault(err) || !errors.Is(dev.Sync(), cudatest.ErrInjected) {
			t.Errorf("%s: got %v, and then %v", call, err, dev.Sync())
		}
	}
}

func TestExpectedDownloadsShareNoMemory(t *testing.T) {
	eachWithFake(t, func(t *testing.T, dev *device.Device) {
		defer dev.Expect(1000, 1000, 50)()
		var got []*volume.Volume
		for _, voxels := range []int{1001, 700, 1000, 1000, 10} {
			var from device.Fetcher
			v := from.Fetch(dev.Upload(counting(voxels)))
			if from.Err != nil || !slices.Equal(v.Data, counting(voxels).Data) {
				t.Fatalf("%d voxels came back as others: %v", voxels, from.Err)
			}
			v.Data[0], got = float32(len(got)), append(got, v)
		}
		for i, v := range got {
			if v.Data[0] != float32(i) {
				t.Errorf("download %d was written over", i)
			}
		}
	})
}

func TestWithLittleMemoryBothSidesShareIt(t *testing.T) {
	stream, err := cuda.NewStream(cudatest.New(100<<20), false)
	if err != nil {
		t.Fatal(err)
	}
	dev := device.FromStream(stream)
	useMost := func(dev *device.Device) error {
		dev.NewImage(volume.Grid{Size: [3]int{1 << 10, 1 << 10, 16}}).Free()
		return dev.Sync()
	}
	if err := errors.Join(dev.SideBySide(func() error { return useMost(dev) }, useMost), dev.Close()); err != nil {
		t.Error(err)
	}
}
