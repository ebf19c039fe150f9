package console

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const sheet = `{"format":1,"verdict":"ok","reasons":[],"warnings":[],"targets":[
{"name":"pcc","label":"Posterior cingulate","centre_ras":[4,4,4],"picture":"target_pcc.png","mask":"target_pcc_mask.nii.gz",
 "siemens":{"position":"R23.0 A29.0 H22.0","orientation":"T>C -6.2"},"philips":{"position":"AP -29.0 RL -23.0 FH 22.0"},"ge":{"position":"R23.0 A29.0 S22.0"}},
{"name":"acc","label":"Anterior cingulate","centre_ras":[0,0,0],"warnings":["near the scalp"],
 "siemens":{"position":"L1.0 P2.0 F3.0"},"philips":{"position":"AP 2.0 RL 1.0 FH -3.0"},"ge":{"position":"L1.0 P2.0 I3.0"}}]}`

func address(text string) net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(text)) }

func newConsole(t *testing.T, options Options) *Console {
	t.Helper()
	options.Results = t.TempDir()
	if options.Listen == nil {
		options.Listen = address("127.0.0.1:8080")
	}
	c, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func serve(t *testing.T, c *Console) string {
	server := httptest.NewServer(c)
	t.Cleanup(func() { c.Close(); server.Close() })
	return server.URL
}

func get(c *Console, url string, header ...string) *httptest.ResponseRecorder {
	if strings.HasPrefix(url, "/") {
		url = "http://localhost:8080" + url
	}
	request, response := httptest.NewRequest("GET", url, nil), httptest.NewRecorder()
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	c.ServeHTTP(response, request)
	return response
}

func put(t *testing.T, c *Console, name, content string) string {
	t.Helper()
	path := filepath.Join(c.options.Results, name)
	os.MkdirAll(filepath.Dir(path), 0o777)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func fitted(s *Scan) { s.Stage, s.Verdict, s.Targets = Done, "ok", json.RawMessage(sheet) }

func TestWhenNumbersAreShown(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(minutes time.Duration) time.Time { return noon.Add(minutes * time.Minute) }
	for name, test := range map[string]struct {
		change func(*Scan)
		other  Scan
		shown  bool
	}{
		"alone":                  {shown: true},
		"same frame":             {other: Scan{Scanner: "A", Frame: "1", Started: at(1)}, shown: true},
		"another scanner":        {other: Scan{Scanner: "B", Frame: "2", Started: at(1)}, shown: true},
		"unknown frame":          {other: Scan{Scanner: "A", Started: at(1)}, shown: true},
		"backlog comes later":    {other: Scan{Scanner: "A", Frame: "2", Started: at(-60), Acquired: at(-60)}, shown: true},
		"new frame's localizer":  {other: Scan{Scanner: "A", Frame: "2", Started: at(1), Verdict: "skipped"}},
		"scanner clock set back": {other: Scan{Scanner: "A", Frame: "2", Started: at(1), Acquired: at(-59)}},
		"an old exam sent again": {other: Scan{Scanner: "A", Frame: "2", Started: at(-5), Acquired: at(600)}},
		"failed":                 {change: func(s *Scan) { s.Verdict = "failed" }},
		"changing again":         {change: func(s *Scan) { s.Stage = Arriving }},
		"cut-off targets":        {change: func(s *Scan) { s.Targets = s.Targets[:200] }},
	} {
		c := newConsole(t, Options{})
		c.Update("t1", func(s *Scan) {
			*s = Scan{Scanner: "A", Frame: "1", Started: noon, Acquired: noon}
			if fitted(s); test.change != nil {
				test.change(s)
			}
		})
		c.Update("other", func(s *Scan) { *s = test.other })
		for _, path := range []string{"/api/scans", "/plain"} {
			body := get(c, path).Body.String()
			if shown := strings.Contains(body, "R23.0 A29.0 H22.0"); shown != test.shown || body == "" {
				t.Errorf("%s: %s shows numbers: %v", name, path, shown)
			}
		}
	}
}

func TestNewFrameWithdrawsAtOnce(t *testing.T) {
	c := newConsole(t, Options{})
	c.Update("t1", func(s *Scan) { s.Scanner, s.Frame, s.Started = "A", "1", s.Started.Add(-time.Second); fitted(s) })
	for _, frame := range []string{"1", "2"} {
		c.NewFrame("A", frame)
		if shown := c.state().Scans[0].Targets != nil; shown != (frame == "1") {
			t.Errorf("in frame %s numbers are shown: %v", frame, shown)
		}
	}
}

func TestNumbersFollowTheFolder(t *testing.T) {
	c := newConsole(t, Options{})
	for _, position := range []string{"R23.0", "R24.5"} {
		put(t, c, "a/b/targets.json", strings.ReplaceAll(sheet, "R23.0", position))
		c.Update("t1", func(s *Scan) { s.Stage, s.Verdict, s.Folder = Done, "ok", "a/b" })
		if body := get(c, "/api/scans").Body.String(); !strings.Contains(body, position) {
			t.Errorf("no %s in %s", position, body)
		}
	}
}

func TestBoardForgetsOnlyOldFinishedScans(t *testing.T) {
	c := newConsole(t, Options{})
	c.Update("unfinished", func(s *Scan) { s.Source = "scanner" })
	for i := range 10000 {
		c.Update(fmt.Sprint(i), func(s *Scan) { s.Stage, s.Started = Done, time.Now().Add(time.Duration(i)*time.Second) })
	}
	scans := c.state().Scans
	if len(c.entries) > 3*keptScans || len(scans) != shownScans+1 || scans[0].ID != "9999" || scans[shownScans].ID != "unfinished" {
		t.Errorf("kept %d and showed %d, from %s", len(c.entries), len(scans), scans[0].ID)
	}
}

func TestServesOnlyResultFolders(t *testing.T) {
	c := newConsole(t, Options{})
	secret := put(t, c, "secret.txt", "secret")
	outside := filepath.Join(t.TempDir(), "secret.txt")
	os.WriteFile(outside, []byte("secret"), 0o666)
	put(t, c, "scan/report.png", "picture")
	put(t, c, "scan/page.html", "<script>")
	put(t, c, "scan/.atlasd-half", "secret")
	put(t, c, "scan/below/secret.txt", "secret")
	os.Symlink(secret, filepath.Join(c.options.Results, "scan/link.txt"))
	os.Symlink(filepath.Dir(outside), filepath.Join(c.options.Results, "linked"))
	for id, folder := range map[string]string{"scan": "scan", "none": "", "linked": "linked", "up": "../" + filepath.Base(filepath.Dir(outside))} {
		c.Update(id, func(s *Scan) { s.Folder = folder })
	}

	if got := get(c, "/results/scan/report.png"); got.Body.String() != "picture" || got.Header().Get("Content-Type") != "image/png" {
		t.Errorf("got %d %q", got.Code, got.Body)
	}
	if got := get(c, "/results/scan/page.html").Header().Get("Content-Type"); got != "application/octet-stream" {
		t.Errorf("HTML is served as %s", got)
	}
	var listed []listedFile
	if json.Unmarshal(get(c, "/results/scan/").Body.Bytes(), &listed); len(listed) != 2 {
		t.Errorf("listed %v", listed)
	}
	for _, path := range []string{
		"secret.txt", "scan/../secret.txt", "scan/..%2fsecret.txt", "%2e%2e/secret.txt", "scan/link.txt", "scan/.atlasd-half",
		"scan/below", "scan/below%2fsecret.txt", "none/secret.txt", "none/", "linked/secret.txt", "up/secret.txt", "unknown/secret.txt",
	} {
		if got := get(c, "/results/"+path); got.Code == http.StatusOK {
			t.Errorf("%s gave %q", path, got.Body)
		}
	}
}

func TestHostIsChecked(t *testing.T) {
	c := newConsole(t, Options{Hosts: []string{"Console.example"}})
	for host, want := range map[string]int{
		"localhost:8080": 200, "127.0.0.1": 200, "[::1]:8080": 200, "console.example:443": 200,
		"other.example:8080": 403, "localhost.other.example": 403, "192.0.2.1:8080": 403,
	} {
		if got := get(c, "http://"+host+"/api/scans").Code; got != want {
			t.Errorf("%s: status %d", host, got)
		}
	}
}

func TestTokenBeyondLoopback(t *testing.T) {
	for _, listen := range []string{"0.0.0.0:80", "[::]:80", "192.0.2.1:80"} {
		if _, err := New(Options{Listen: address(listen)}); err == nil {
			t.Errorf("%s needs no token", listen)
		}
	}
	c := newConsole(t, Options{Listen: address("0.0.0.0:8080"), Token: "s3cret"})
	signIn := get(c, "/?token=s3cret&vendor=ge")
	cookie, _, _ := strings.Cut(signIn.Header().Get("Set-Cookie"), ";")
	if signIn.Header().Get("Location") != "/?vendor=ge" || strings.Contains(cookie, "s3cret") {
		t.Errorf("signing in gave %v", signIn.Header())
	}
	for i, test := range []struct {
		got  *httptest.ResponseRecorder
		want int
	}{
		{get(c, "/"), 401},
		{get(c, "/api/scans"), 401},
		{get(c, "/results/a/b"), 401},
		{get(c, "/api/scans?token=s3cre"), 401},
		{get(c, "/api/scans", "Authorization", "Bearer "), 401},
		{get(c, "/api/scans", "Cookie", "atlasd_8080="), 401},
		{get(c, "http://other.example/api/scans?token=s3cret"), 403},
		{get(c, "http://192.0.2.1:8080/api/scans?token=s3cret"), 200},
		{get(c, "/api/scans", "Authorization", "Bearer s3cret"), 200},
		{get(c, "/", "Cookie", cookie), 200},
	} {
		if test.got.Code != test.want {
			t.Errorf("request %d: status %d, want %d", i, test.got.Code, test.want)
		}
	}
}

func TestEventsCarryOnlyChanges(t *testing.T) {
	c := newConsole(t, Options{})
	c.Update("t1", fitted)
	response, err := http.Get(serve(t, c) + "/api/events")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	until := func(order int) (event update) {
		for len(event.Order) != order && lines.Scan() {
			json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &event)
		}
		return event
	}
	if first := until(1); len(first.Scans) != 1 || first.Scans[0].Targets == nil {
		t.Errorf("got %+v", first)
	}
	c.Update("t2", func(s *Scan) { s.Received = 143 })
	if second := until(2); len(second.Scans) != 1 || second.Scans[0].Received != 143 {
		t.Errorf("got %+v", second)
	}
	c.Close()
	for lines.Scan() { // ends, or the test times out
	}
}

func TestPlainPageKeepsTextAsText(t *testing.T) {
	c := newConsole(t, Options{})
	c.Update("t1", func(s *Scan) { s.Title, s.Vendor = "<b>T1</b>", "Philips"; fitted(s) })
	if body := get(c, "/plain").Body.String(); !strings.Contains(body, "&lt;b&gt;T1") || !strings.Contains(body, "AP 2.0 RL 1.0") {
		t.Errorf("got %s", body)
	}
}
