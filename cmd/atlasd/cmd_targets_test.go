package main

import (
	"os"
	"strings"
	"testing"

	"atlasd/internal/phantom"
	"atlasd/internal/target"
	"atlasd/internal/testenv"
	"atlasd/internal/verdict"
)

func TestTargetsArePrintedAndPlacedAgain(t *testing.T) {
	s := newStudy(t)
	s.align(exitDone, "morph", s.save("t1.nii", phantom.Head(1)), "out")
	var stored, again target.Sheet
	s.run(exitDone, &stored, "targets", s.path("out"))
	text := atlasd(t, "targets", s.path("out"), "--vendor", "Siemens").stdout
	if len(stored.Targets) != len(target.Builtin()) || !strings.Contains(text, stored.Targets[0].Siemens.Position) || strings.Contains(text, "Philips") {
		t.Errorf("%d targets:\n%s", len(stored.Targets), text)
	}

	edited := strings.Replace(atlasd(t, "targets", "--builtin").stdout, `"posterior_cingulate"`, `"pcc"`, 1)
	s.check(os.WriteFile(s.path("study.toml"), []byte(edited), 0o666))
	s.run(exitDone, &again, "targets", s.path("out"), "--targets", s.path("study.toml"), "--out", s.path("boxes"))
	if got, want := again.Targets[0], stored.Targets[0]; got.Name != "pcc" || got.Siemens != want.Siemens {
		t.Errorf("got %+v, want %+v", got, want)
	}
	s.wantAlike(s.path("boxes", "target_pcc_mask.nii.gz"), s.path("out", stored.Targets[0].Mask), 0)
}

func TestAnEarlierBoxIsCarriedOnlyToTheSamePerson(t *testing.T) {
	s := newStudy(t)
	s.align(exitDone, "morph", s.save("t1.nii", phantom.Head(1)), "earlier")
	s.align(exitDone, "register", s.save("t1.nii", phantom.Head(2)), "today")
	var earlier, today target.Sheet
	s.run(exitDone, &earlier, "targets", s.path("earlier"))
	s.run(exitDone, &today, "targets", s.path("today"), "--from", s.path("earlier"))
	for i, placed := range earlier.Targets {
		if overlap := placed.Moved(phantom.Pose(2).Mul(phantom.Pose(1).Inverse())).Overlap(today.Targets[i].Box); overlap < 0.96 {
			t.Errorf("%s overlaps by %.3f", placed.Name, overlap)
		}
	}

	s.align(exitDone, "morph", testenv.Shared(t, "data/heads/qap_t1_3mm.nii.gz"), "stranger")
	var stranger target.Sheet
	s.run(exitNotOK, &stranger, "targets", s.path("stranger"), "--from", s.path("earlier"))
	if stranger.Verdict != verdict.Failed || len(stranger.Targets) > 0 {
		t.Errorf("%+v", stranger)
	}
}
