package group

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"atlasd/daemon/internal/job"
	"atlasd/device"
	"atlasd/internal/atomicfile"
	"atlasd/internal/format/table"
	"atlasd/internal/pipeline"
	"atlasd/internal/series"
	"atlasd/internal/verdict"
)

const (
	tableFile   = "group.tsv"
	summaryFile = "summary.json"
)

// Member is a job that has ended.
type Member struct {
	job.Job
	// Failure says why there is no result, or is "".
	Failure string
}

// Group is the outcome of a submission.
type Group struct {
	// Table is the path of the group's table.
	Table string `json:"table"`
	Scans []Scan `json:"scans"`
}

// Scan is one row of the table.
type Scan struct {
	// Name is the result folder, below that of the group.
	Name string      `json:"name"`
	Job  string      `json:"job"`
	Kind series.Kind `json:"kind"`
	verdict.Judgement
	Device device.Kind `json:"device,omitempty"`
	// VolumesMM3 and Network are empty for a fit that failed.
	VolumesMM3 map[string]float64 `json:"volumes_mm3,omitempty"`
	Network    map[string]float64 `json:"network,omitempty"`
}

// Write writes the table, and the BIDS derivatives of the members that come from a dataset.
func Write(out string, members []Member, version string) (*Group, error) {
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	g := &Group{Table: filepath.Join(out, tableFile)}
	derivatives := dataset{root: out}
	var regions []string // in the atlas's order
	for _, m := range members {
		scan := Scan{Name: m.Name, Job: m.ID(), Kind: m.Scan.Kind, Judgement: verdict.New()}
		result := m.Done()
		if result == nil || m.Failure != "" {
			result = nil
			scan.Add(verdict.Failed, "%s", cmp.Or(m.Failure, "its result cannot be read"))
		} else if err := scan.read(m.Dir(), result, &regions); err != nil {
			return nil, err
		}
		if err := derivatives.link(m.Job, result); err != nil {
			return nil, err
		}
		g.Scans = append(g.Scans, scan)
	}
	if err := derivatives.describe(version); err != nil {
		return nil, err
	}
	return g, atomicfile.Write(g.Table, func(w io.Writer) error { return g.write(w, regions) })
}

func (s *Scan) read(dir string, result *pipeline.Result, regions *[]string) error {
	s.Judgement, s.Device = result.Judgement, result.Device
	if !usable(result) {
		return nil
	}
	return errors.Join(s.readVolumes(filepath.Join(dir, pipeline.VolumesFile), regions), s.readNetwork(filepath.Join(dir, summaryFile)))
}

func usable(result *pipeline.Result) bool {
	return result != nil && (result.Verdict == verdict.OK || result.Verdict == verdict.Doubtful)
}

func (s *Scan) readVolumes(path string, regions *[]string) error {
	t, err := table.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	name, nameErr := t.Column("name")
	size, sizeErr := t.Column("volume_mm3")
	if err := cmp.Or(nameErr, sizeErr); err != nil {
		return err
	}
	sizes, err := t.Numbers(size)
	s.VolumesMM3 = map[string]float64{}
	for row, mm3 := range sizes {
		region := t.Text(row, name)
		if s.VolumesMM3[region] += mm3; !slices.Contains(*regions, region) {
			*regions = append(*regions, region)
		}
	}
	return err
}

// readNetwork takes each single number of a network's summary, under a dotted name such as leiden.q.
func (s *Scan) readNetwork(path string) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var summary map[string]any
	if err := cmp.Or(err, json.Unmarshal(content, &summary)); err != nil {
		return err
	}
	s.Network = map[string]float64{}
	var flatten func(prefix string, object map[string]any)
	flatten = func(prefix string, object map[string]any) {
		for key, value := range object {
			switch value := value.(type) {
			case float64:
				s.Network[prefix+key] = value
			case map[string]any:
				flatten(prefix+key+".", value)
			}
		}
	}
	delete(summary, "format")
	delete(summary, "timings_ms")
	flatten("", summary)
	return nil
}

func (g *Group) write(out io.Writer, regions []string) error {
	found := map[string]float64{}
	for _, scan := range g.Scans {
		maps.Copy(found, scan.Network)
	}
	measures := slices.Sorted(maps.Keys(found))

	w := table.NewWriter(out, '\t')
	w.Text("scan", "job", "kind", "verdict", "reasons", "device")
	for _, region := range regions {
		w.Text(region + "_mm3")
	}
	w.Text(measures...)
	w.EndRow()
	const missing = "n/a" // as BIDS has it
	numbers := func(values map[string]float64, keys []string) {
		for _, key := range keys {
			if value, ok := values[key]; ok {
				w.Float(value)
			} else {
				w.Text(missing)
			}
		}
	}
	for _, s := range g.Scans {
		for _, text := range []string{s.Name, s.Job, string(s.Kind), string(s.Verdict), strings.Join(s.Reasons, "; "), string(s.Device)} {
			w.Text(cmp.Or(text, missing))
		}
		numbers(s.VolumesMM3, regions)
		numbers(s.Network, measures)
		w.EndRow()
	}
	return w.Flush()
}
