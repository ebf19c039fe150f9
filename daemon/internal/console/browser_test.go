package console

import (
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"atlasd/geom"
	"atlasd/internal/testenv"
	"atlasd/volume"
)

// tab is the page, open on a console of its own.
type tab struct {
	*testing.T
	*Console
	ctx context.Context
}

func TestPageInChromium(t *testing.T) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")),
		chromedp.NoSandbox, chromedp.Flag("enable-unsafe-swiftshader", true), chromedp.WindowSize(1024, 768),
		// The page must work without the internet.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	browser, quit := chromedp.NewContext(allocator)
	defer quit()
	for _, test := range []struct {
		name string
		run  func(tab)
	}{
		{"from slices to numbers", fromSlicesToNumbers},
		{"withdrawal", withdrawnNumbers},
		{"failure", failedFit},
		{"lost connection", lostConnection},
		{"viewer", viewer},
		{"viewer without WebGL", viewerWithoutWebGL},
		{"live run", liveRun},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newConsole(t, Options{Token: "s3cret", Live: http.HandlerFunc(serveRun)})
			page := tab{t, c, browser}
			page.do(chromedp.Navigate(serve(t, c) + "/?token=s3cret"))
			page.sees("#idle", "Waiting for a scan")
			test.run(page)
		})
	}
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		p.Fatalf("%v; the page says:\n%s", err, text)
	}
}

func (p tab) until(condition string) {
	p.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if met, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); met {
			return
		}
		if time.Now().After(deadline) {
			p.do(chromedp.Func(func(context.Context, *chromedp.Target) error { return fmt.Errorf("never true: %s", condition) }))
		}
	}
}

// sees waits for text in a visible element.
func (p tab) sees(selector, text string) {
	p.Helper()
	p.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.offsetHeight && e.textContent.includes(%q))", selector, text))
}

func (p tab) click(selector string) {
	p.Helper()
	p.until(fmt.Sprintf("document.querySelector(%q).click() || true", selector))
}

func (p tab) showsNoNumbers() {
	p.Helper()
	p.until(`!document.body.textContent.includes("R23.0") && !document.querySelector("img[src*=target_]")`)
}

func fromSlicesToNumbers(p tab) {
	const title = `<img src=x onerror="document.title='run'"> T1`
	p.Update("t1", func(s *Scan) { s.Title, s.Received, s.Expected, s.Unit = title, 143, 176, "slices" })
	p.sees("#notice", "143 of 176 slices")
	p.sees("#title", title)
	p.Update("t1", func(s *Scan) { s.Reasons = []string{"slice 88 is missing"} })
	p.sees("#reasons", "slice 88 is missing")

	// The numbers come before the files do.
	p.Update("t1", func(s *Scan) {
		s.Stage, s.Reasons, s.Targets, s.Arrived = Working, nil, json.RawMessage(sheet), time.Now().Add(-20*time.Minute)
	})
	p.sees("#numbers .position", "R23.0 A29.0 H22.0")
	p.sees("#verdict", "ok")
	p.sees("#age.old", "20 min ago")
	p.until(`document.title === "atlasd" && document.documentElement.scrollWidth <= innerWidth`)

	p.click("#vendors [value=philips]")
	p.click("#target-names [value=acc]")
	p.Update("t2", func(s *Scan) { s.Received, s.Unit = 3, "slices" })
	p.sees("#scans", "3 slices")
	p.sees("#numbers", "AP 2.0 RL 1.0 FH -3.0")
	p.sees("#target-warnings", "near the scalp")
}

// publish writes a result folder with a picture and a box to explore.
func (p tab) publish() {
	var picture strings.Builder
	png.Encode(&picture, image.NewGray(image.Rect(0, 0, 30, 10)))
	dir := filepath.Dir(put(p.T, p.Console, "t1/target_pcc.png", picture.String()))
	cube := volume.New(volume.Grid{Size: [3]int{8, 8, 8}, WorldFromVoxel: geom.Identity()})
	cube.Data[cube.Index(4, 4, 4)] = 1
	for _, name := range []string{"preview.nii.gz", "target_pcc_mask.nii.gz"} {
		if err := volume.Write(filepath.Join(dir, name), cube, volume.Compact); err != nil {
			p.Fatal(err)
		}
	}
	p.Update("t1", func(s *Scan) { s.Scanner, s.Frame, s.Folder = "A", "1", "t1"; fitted(s) })
	p.until(`document.querySelector("#picture img").naturalWidth === 30`)
}

func withdrawnNumbers(p tab) {
	p.publish()
	p.Update("localizer", func(s *Scan) { s.Scanner, s.Frame, s.Stage, s.Verdict = "A", "2", Done, "skipped" })
	p.sees("#notice", "Numbers withdrawn")
	p.showsNoNumbers()
}

func failedFit(p tab) {
	p.publish()
	p.Update("t1", func(s *Scan) { s.Verdict, s.Reasons = "failed", []string{"this is a knee"} })
	p.sees("#reasons", "this is a knee")
	p.sees("#notice", "No numbers")
	p.showsNoNumbers()
}

func lostConnection(p tab) {
	p.SetAlert("disk", "the disk is full")
	p.sees("#alerts", "the disk is full")
	p.Close()
	p.sees(".offline #alerts", "do not use these numbers")
}

func viewer(p tab) {
	p.publish()
	p.click("#views [value='Explore the box']")
	p.until(`document.querySelector("#viewer-canvas").offsetHeight > 0 && document.querySelector("#picture").hidden`)
}

func viewerWithoutWebGL(p tab) {
	p.publish()
	p.until("HTMLCanvasElement.prototype.getContext = () => null")
	p.click("#views [value='Explore the box']")
	p.sees("#views", "no WebGL 2")
	p.until(`document.querySelector("#picture img").offsetHeight > 0`)
}

func serveRun(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(line string, args ...any) { fmt.Fprintf(w, "data: "+line+"\n\n", args...) }
	send(`{"event":"start","usable_below_mm":0.5,"classes":["face","<house>"]}`)
	send(`{"event":"regions","reasons":["no T1"],"regions":[{"centre_ras":[9,0,0]},{"centre_ras":[-9,0,0]},{"centre_ras":[0,9,0]}]}`)
	for _, index := range []int{0, 2, 3} {
		send(`{"event":"volume","volume":%d,"shift_mm":[0,0.%[1]d,0],"turn_degrees":[0,0,0],"displacement_mm":0.%[1]d,"usable":true,`+
			`"received":3,"missing":1,"usable_minutes":0.1,"signals":[%[1]d,1,2],"state":{"label":"<house>","scores":[0.2,0.8]},`+
			`"network":{"q":0.25,"modules":[0,0,1],"edges":[[0,1]]}}`, index)
	}
	http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func liveRun(p tab) {
	p.Update("run", func(s *Scan) { s.Received, s.Unit = 3, "volumes" })
	p.sees("#live-figures", "0.30 mm")
	p.sees("#live-figures", "<house>")
	p.sees("#live-warnings", "no T1")
	p.sees("#live-warnings", "have not arrived: 1")
	p.sees("#network-caption", "modules: 1 · Q: 0.25")
	p.until(`[...document.querySelectorAll("#plots canvas")].every(c => c.getContext("2d").getImageData(0, 0, c.width, c.height).data.some(Boolean))`)
}
