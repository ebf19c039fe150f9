package console

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"html/template"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

//go:embed page/*.html page/*.css page/*.js page/*.svg page/niivue
var page embed.FS

//go:embed plain.html
var plainSource string

var plainPage = template.Must(template.New("plain").Parse(plainSource))

// assetTypes does not rely on the host's table of types, which may lack JavaScript.
var assetTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
	".txt":  "text/plain; charset=utf-8",
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(strings.TrimPrefix(r.URL.Path, "/"), "page/index.html")
	content, err := page.ReadFile(name)
	if err != nil {
		if content, err = page.ReadFile(name + ".gz"); err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
	}
	w.Header().Set("Content-Type", cmp.Or(assetTypes[path.Ext(name)], "application/octet-stream"))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

type plainScan struct {
	entry
	Age   time.Duration
	Sheet map[string]any // only for the newest scan of a source that has numbers
}

// servePlain serves browsers too old for the page's scripts, as scanners' own often are.
func (c *Console) servePlain(w http.ResponseWriter, r *http.Request) {
	const listed = 8
	now, query := c.state(), r.URL.Query()
	var (
		scans    []plainScan
		numbered []string // sources
		vendor   = query.Get("vendor")
	)
	for _, e := range now.Scans {
		if query.Has("source") && e.Source != query.Get("source") {
			continue
		}
		scan := plainScan{entry: e, Age: now.Now.Sub(cmp.Or(e.Arrived, e.Started)).Round(time.Second)}
		if !slices.Contains(numbered, e.Source) && json.Unmarshal(e.Targets, &scan.Sheet) == nil {
			numbered, vendor = append(numbered, e.Source), cmp.Or(vendor, e.Vendor)
		}
		if len(scans) < listed || scan.Sheet != nil {
			scans = append(scans, scan)
		}
	}
	w.Header().Set("Content-Type", assetTypes[".html"])
	plainPage.Execute(w, map[string]any{
		"Alerts": now.Alerts, "Scans": scans, "Source": query.Get("source"),
		"Vendor": strings.ToLower(cmp.Or(vendor, "siemens")),
	})
}
