package daemon

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"atlasd/daemon/internal/event"
	"atlasd/daemon/internal/queue"
	"atlasd/internal/phantom"
	"atlasd/internal/pipeline"
	"atlasd/internal/verdict"
)

// contents sums up each file of a result folder, apart from its timings and whose it is.
func (s *site) contents(name string) map[string][sha256.Size]byte {
	result := s.result(name)
	sums := map[string][sha256.Size]byte{}
	for _, entry := range must(os.ReadDir(filepath.Join(s.Out, name))) {
		content, _ := os.ReadFile(filepath.Join(s.Out, name, entry.Name())) // a stray folder shows by its name
		sums[entry.Name()] = sha256.Sum256(content)
	}
	result.TimingsMS, result.Origin = pipeline.Timings{}, nil
	sums[pipeline.ResultFile] = sha256.Sum256(must(json.Marshal(result)))
	return sums
}

// endure drops scans in while it causes faults, and then compares the results with an undisturbed run's.
func (s *site) endure(scans int, daemon *child, faults ...func()) {
	head := phantom.TinyHead(1)
	names := make([]string, scans)
	for i := range names {
		if names[i] = fmt.Sprint("head", i); i%*headsEvery > 0 {
			names[i] = fmt.Sprint(skippedName, i)
		}
	}
	calm := newSite(s.TB)
	calm.Device = s.Device
	stop := calm.start(Run)
	want := map[string]map[string][sha256.Size]byte{}
	for _, kind := range []string{"head", skippedName} {
		calm.drop(kind+".nii.gz", head)
		want[kind] = calm.contents(kind)
	}
	if stop(); len(want["head"]) < 10 {
		s.Fatalf("the undisturbed run did not align the head: %+v", calm.result("head").Judgement)
	}

	const batch = 14
	random := rand.New(rand.NewPCG(1, 2))
	for i, name := range names {
		s.drop(name+".nii.gz", head)
		if i%batch == batch-1 {
			if first := i + 1 - batch; random.IntN(2) == 0 { // strike while a head is written, and not while it is aligned
				s.untilFile(time.Now(), names[first-first%*headsEvery], pipeline.TargetsFile)
			}
			time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
			faults[i/batch%len(faults)]()
		}
	}
	s.eventually("the queue to empty", func() bool {
		results, _ := filepath.Glob(filepath.Join(s.Out, "*", pipeline.ResultFile))
		pending, _ := os.ReadDir(filepath.Join(s.State, "jobs", "pending"))
		status, err := ReadStatus(s.Context(), s.Config)
		return len(results) == scans && len(pending) == 0 && err == nil && len(status.Problems) == 0 &&
			maps.Equal(status.Queue, map[queue.Lane]int{queue.Scanner: 0, queue.Backlog: 0, queue.Network: 0})
	})
	daemon.stop()
	for _, name := range names {
		if got := s.contents(name); !maps.Equal(got, want[strings.TrimRight(name, "0123456789")]) {
			s.Errorf("the %d files of %s are not those of the undisturbed run: %+v", len(got), name, s.result(name))
		}
	}
	if entries := must(os.ReadDir(s.Out)); len(entries) != scans {
		s.Errorf("%d entries for %d scans, from %s", len(entries), scans, entries[0].Name())
	}
	for _, name := range []string{event.Started, event.JobStarted, event.JobPostponed, event.JobDropped, event.DiskFull, event.QueueDown, event.FolderMissing} {
		s.Logf("%s: %d", name, len(s.find(name)))
	}
	if lines := s.find("not JSON"); len(lines) > 0 {
		s.Errorf("%d lines of the log are not JSON", len(lines))
	}
}

const outage = 300 * time.Millisecond

func TestNoScanIsLostToKillsAFullDiskOrAMissingFolder(t *testing.T) {
	s := newSite(t)
	s.Queue.Lease = 0.5
	daemon := s.spawn("serve")
	s.await(event.Started, 1)
	all := []*child{daemon, s.spawn("work"), s.spawn("work"), s.spawn("work")}
	fillDisk := func() {
		for _, full := range []bool{true, false} {
			for _, c := range all {
				c.setDiskFull(full)
			}
			time.Sleep(outage)
		}
	}
	unmount := func() {
		check(os.Rename(s.incoming, s.incoming+".away"))
		time.Sleep(outage)
		check(os.Rename(s.incoming+".away", s.incoming))
	}
	s.endure(200, daemon, daemon.kill, all[1].kill, unmount, all[2].kill, daemon.kill, all[3].kill, fillDisk)
}

func TestNoScanIsLostWithTheSitesQueue(t *testing.T) {
	s := newSite(t)
	dir := t.TempDir()
	server := must(queue.Serve(dir, "", s.Queue.Access))
	defer func() { server.Close() }()
	s.Queue.Access = must(queue.Find(dir, s.Queue.Access))
	daemon, worker := s.spawn("serve"), s.spawn("work")
	defer worker.stop()
	restart := func(lost string) func() {
		return func() {
			server.Close()
			check(os.RemoveAll(filepath.Join(dir, lost)))
			time.Sleep(outage)
			server = must(queue.Serve(dir, "", DefaultConfig().Queue.Access))
		}
	}
	s.endure(28, daemon, restart("nothing"), restart("jetstream"))
}

func TestOperatorGetsNumbersWithTheDiskFull(t *testing.T) {
	s := newSite(t)
	daemon := s.spawn("serve")
	s.await(event.FolderAvailable, 1)
	s.eventually("the page", func() bool {
		s.url, _ = s.consoleURL()
		return s.url != ""
	})
	daemon.setDiskFull(true)
	for n, name := range []string{"a", "b", "c"} {
		s.drop(name+".nii.gz", phantom.TinyHead(1))
		s.eventually("numbers", func() bool {
			_, page := s.get("/api/scans")
			return strings.Count(page, `"targets":[`) > n
		})
	}
	s.awaitPage("/healthz", "disk_full")
	daemon.setDiskFull(false)
	if a := s.contents("a"); !maps.Equal(a, s.contents("b")) || !maps.Equal(a, s.contents("c")) || len(a) < 10 {
		t.Error("the results differ")
	}
	s.awaitPage("/healthz", "ok")
}

func TestScanThatKillsItsWorkerIsSetAside(t *testing.T) {
	s := newSite(t)
	s.Queue.Lease = 0.2
	s.drop("deadly_T2w.nii.gz", phantom.TinyHead(1))
	s.drop("harmless.nii.gz", phantom.TinyHead(2))
	s.spawn("serve", poisonVariable+`="event":"job.started" "kind":"t2"`)
	result := s.result("deadly_T2w")
	if result.Verdict != verdict.Failed || !strings.Contains(result.Reasons[0], "each of 4 attempts") {
		t.Errorf("%+v", result.Judgement)
	}
	if result := s.result("harmless"); result.Route != pipeline.ByMorph {
		t.Errorf("%+v", result.Judgement)
	}
}
