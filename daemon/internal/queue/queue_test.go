package queue

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const testLease = 200 * time.Millisecond

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(t testing.TB, dir string, access Access) (*Server, *Queue) {
	s := must(Serve(dir, "", access))
	t.Cleanup(s.Close)
	q := must(s.Connect(testLease))
	t.Cleanup(q.Close)
	return s, q
}

func push(t testing.TB, q *Queue, lane Lane, id string) {
	t.Helper()
	if err := q.Push(t.Context(), lane, id, []byte(id)); err != nil {
		t.Fatal(err)
	}
}

// take returns the next job of a lane, and finishes it or gives it back.
func take(t testing.TB, q *Queue, lane Lane, done bool) (id string) {
	t.Helper()
	err := q.Take(t.Context(), lane, func(job []byte) (bool, time.Duration) {
		id = string(job)
		return done, 0
	})
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestLanesAreSeparateAndHoldAJobOnce(t *testing.T) {
	_, q := serve(t, t.TempDir(), Access{})
	for _, id := range []string{"a", "b", "a"} {
		push(t, q, Backlog, id)
	}
	push(t, q, Scanner, "c")
	if depth := must(q.Depth(t.Context(), Backlog)); depth != 2 {
		t.Errorf("the backlog holds %d jobs", depth)
	}
	got := take(t, q, Scanner, true) + take(t, q, Backlog, true) + take(t, q, Backlog, false) + take(t, q, Backlog, true)
	if got != "cabb" {
		t.Errorf("took %q", got)
	}
}

func TestJobStaysWithItsWorkerUntilThatDies(t *testing.T) {
	dir := t.TempDir()
	_, q := serve(t, dir, Access{})
	push(t, q, Scanner, "a")
	doomed := must(Dial(must(Find(dir, Access{})), time.Hour))
	taken := make(chan string, 1)
	doomed.Take(t.Context(), Scanner, func([]byte) (bool, time.Duration) {
		go func() { taken <- take(t, q, Scanner, true) }()
		time.Sleep(3 * testLease)
		if len(taken) > 0 {
			t.Error("the job was taken from a living worker")
		}
		doomed.Close()
		return true, 0
	})
	if id := <-taken; id != "a" {
		t.Errorf("the second worker got %q", id)
	}
}

func TestJobsAndAddressOutliveTheServer(t *testing.T) {
	dir := t.TempDir()
	s, q := serve(t, dir, Access{})
	push(t, q, Network, "a")
	before := must(Find(dir, Access{}))
	q.Close()
	s.Close()
	_, q = serve(t, dir, Access{})
	if id, after := take(t, q, Network, true), must(Find(dir, Access{})); id != "a" || after != before {
		t.Errorf("took %q from %v, which was %v", id, after, before)
	}
}

func TestMendBringsBackStorage(t *testing.T) {
	s, q := serve(t, t.TempDir(), Access{})
	push(t, q, Backlog, "a")
	s.running.ShutdownJetStream() // as after a full disk
	if q.Push(t.Context(), Backlog, "b", nil) == nil {
		t.Fatal("a server without storage accepted a job")
	}
	if err := s.Mend(); err != nil {
		t.Fatal(err)
	}
	for q.conn.Stats().Reconnects == 0 || !q.conn.IsConnected() {
		time.Sleep(10 * time.Millisecond)
	}
	if id := take(t, q, Backlog, true); id != "a" {
		t.Errorf("took %q", id)
	}
}

func TestClientNeedsTheTokenAndTrust(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		must(0, os.WriteFile(path, content, 0o600))
		return path
	}
	web := httptest.NewTLSServer(nil) // for its certificate, which is for 127.0.0.1
	web.Close()
	cert := write("cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}))
	key := write("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey))}))
	_, own := serve(t, dir, Access{URL: "tls://localhost", CertFile: cert, KeyFile: key})
	good := must(Find(dir, Access{CAFile: cert}))

	for want, access := range map[string]Access{
		"refused the credentials": {URL: good.URL, CAFile: cert},
		"Authorization":           {URL: good.URL, CAFile: cert, TokenFile: write("wrong", []byte("wrong"))},
		"certificate":             {URL: good.URL, TokenFile: good.TokenFile},
	} {
		if _, err := Dial(access, testLease); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", access, err)
		}
	}
	q := must(Dial(good, testLease))
	defer q.Close()
	heard := make(chan []byte, 1)
	must(0, q.Hear(func(news []byte) { heard <- news }))
	own.Announce([]byte("hello"))
	if news := <-heard; string(news) != "hello" {
		t.Errorf("heard %q", news)
	}
}

func TestNoPlainTextBeyondLoopback(t *testing.T) {
	if _, err := Serve(t.TempDir(), ":0", Access{}); err == nil || !strings.Contains(err.Error(), "cert_file") {
		t.Error(err)
	}
}

// BenchmarkJob is the queue's whole cost for one job: stored, handed out and acknowledged.
func BenchmarkJob(b *testing.B) {
	dir := b.TempDir()
	_, q := serve(b, dir, Access{})
	worker := must(Dial(must(Find(dir, Access{})), time.Minute))
	defer worker.Close()
	for i := 0; b.Loop(); i++ {
		push(b, q, Backlog, strconv.Itoa(i))
		take(b, worker, Backlog, true)
	}
}

// BenchmarkScaling has workers that only wait, as long as a GPU's worker is busy with a scan.
func BenchmarkScaling(b *testing.B) {
	const busy, jobsEach = 350 * time.Millisecond, 8
	for _, workers := range []int{1, 10, 100} {
		b.Run(strconv.Itoa(workers), func(b *testing.B) {
			dir := b.TempDir()
			_, q := serve(b, dir, Access{})
			var all []*Queue
			for range workers {
				all = append(all, must(Dial(must(Find(dir, Access{})), time.Minute)))
				defer all[len(all)-1].Close()
			}
			for b.Loop() {
				var working sync.WaitGroup
				for _, worker := range all {
					working.Go(func() {
						for done := 0; done < jobsEach; {
							worker.Take(b.Context(), Backlog, func([]byte) (bool, time.Duration) {
								time.Sleep(busy)
								done++
								return true, 0
							})
						}
					})
				}
				for range workers * jobsEach {
					push(b, q, Backlog, rand.Text())
				}
				working.Wait()
			}
			b.ReportMetric(float64(b.N*workers*jobsEach)/b.Elapsed().Seconds(), "jobs/s")
		})
	}
}
