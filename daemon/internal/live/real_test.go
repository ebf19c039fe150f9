package live

import (
	"testing"
	"time"

	"atlasd/atlas"
	"atlasd/device"
	"atlasd/internal/bold"
	"atlasd/internal/devicetest"
	"atlasd/internal/testenv"
	"atlasd/internal/verdict"
	"atlasd/volume"
)

func realScanner(t testing.TB, kind device.Kind) (*scanner, *volume.Volume) {
	t.Helper()
	run, err := volume.Read(testenv.Shared(t, "data/fmri/studyforrest/sub-02_task-oneback_bold.nii.gz"))
	if err != nil {
		t.Fatal(err)
	}
	embedded, err := atlas.Embedded()
	if err != nil {
		t.Fatal(err)
	}
	return newScanner(t, t.TempDir(), Options{Device: kind, Atlas: embedded}), run
}

func TestRealRunAgreesWithOffline(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, dev *device.Device) {
		s, run := realScanner(t, dev.Kind())
		run.Data = run.Data[:24*run.Len()]
		for index := range run.Frames() {
			s.Add(s.run, index, run.Frame(index), time.Now())
		}
		lines := s.finish()
		offline, err := bold.Realign(t.Context(), device.Host(), run)
		volumes := only("volume", lines)
		if err != nil || len(volumes) != len(offline) {
			t.Fatalf("%d volumes, %v", len(volumes), err)
		}
		for index, l := range volumes {
			// The displacement between the two bounds the distance anywhere within 50 mm of the centre.
			if mm := l.movement(run.Centre()).DisplacementMM(offline[index]); mm > 0.1 {
				t.Errorf("volume %d is %.3f mm from the offline estimate", index, mm)
			}
		}
		regions, end := only("regions", lines)[0], lines[len(lines)-1]
		if regions.Verdict != verdict.Doubtful || len(regions.Regions) < 50 || end.Network == nil || end.Network.Q < 0.2 {
			t.Errorf("got %+v with %d regions, and the network %+v", regions.Judgement, len(regions.Regions), end.Network)
		}
	})
}
