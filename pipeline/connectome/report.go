package connectome

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"atlasd/pipeline/report"
	"atlasd/pipeline/verdict"
)

// ReportFile is a page that shows the runs of a result and their networks, and needs no other file.
const ReportFile = "report.html"

// The pictures that it holds.
const (
	alignmentPicture = "alignment.png"
	motionPicture    = "motion.png"
	carpetPicture    = "carpet.png"
	snrPicture       = "tsnr.png"
	matrixPicture    = "matrix.png"
)

//go:embed report.html
var reportTemplate string

type reportSection struct {
	Title    string
	Facts    [][2]string
	Pictures []reportPicture
}

type reportPicture struct {
	Caption string
	Source  template.HTMLAttr
}

func (s *reportSection) fact(name, format string, args ...any) {
	s.Facts = append(s.Facts, [2]string{name, fmt.Sprintf(format, args...)})
}

// show adds one of the folder's pictures, if it was drawn.
func (s *reportSection) show(path, caption string) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	s.Pictures = append(s.Pictures, reportPicture{caption, report.Inline(content)})
	return err
}

func (j *job) writeReport(w io.Writer) error {
	page := struct {
		verdict.Judgement
		Warnings []string
		Sections []*reportSection
	}{Judgement: verdict.New(), Warnings: j.warnings}
	page.Merge(j.ofFit)
	page.Merge(j.judgement)
	var failures []error
	for i, run := range j.runs {
		section := runSection(run)
		if j.members > 1 {
			section.Title = fmt.Sprint("Run ", i+1)
		}
		in := func(name string) string { return filepath.Join(j.dir, j.runPrefix(i)+name) }
		page.Sections, failures = append(page.Sections, section), append(failures,
			section.show(in(alignmentPicture), "Alignment. The outlines should follow the brain's edge and its white matter."),
			section.show(in(motionPicture), "Motion against the reference volume."),
			section.show(in(carpetPicture), "Carpets. A stripe from top to bottom is motion or breathing, and cleaning should remove it."),
			section.show(in(snrPicture), "Temporal SNR. Grey matter without colour has no signal."))
	}
	if j.summary != nil {
		for i, s := range j.summary.All() {
			section := networkSection(s)
			if i == 0 {
				failures = append(failures, section.show(filepath.Join(j.dir, matrixPicture), "The matrix, before any threshold."))
			}
			in := func(name string) string { return filepath.Join(j.dir, s.Prefix+name) }
			page.Sections, failures = append(page.Sections, section), append(failures,
				section.show(in("modules.png"), "Modules."), section.show(in("hubs.png"), "Hubs."), section.show(in("seed.png"), "The seed's map."))
		}
	}
	return cmp.Or(errors.Join(failures...), template.Must(template.New("").Parse(reportTemplate)).Execute(w, page))
}

func runSection(run RunSummary) *reportSection {
	s := &reportSection{Title: "Run"}
	s.fact("Usable volumes", "%d of %d", run.KeptVolumes, run.Volumes)
	if run.UsableMinutes != nil {
		s.fact("Usable time", "%.1f min, at %v s a volume", *run.UsableMinutes, run.FrameSeconds)
	}
	if run.MeanDisplacementMM != nil {
		s.fact("Framewise displacement", "mean %.2f mm, highest %.2f mm", *run.MeanDisplacementMM, *run.MaxDisplacementMM)
	}
	if run.TemporalSNR != nil {
		s.fact("Temporal SNR", "%.0f", *run.TemporalSNR)
	}
	s.fact("Cleaning", "%d motion terms and %d other confounds leave %d degrees of freedom", run.MotionTerms, run.OtherConfounds, run.DegreesOfFreedom)
	return s
}

func networkSection(n NetworkSummary) *reportSection {
	s := &reportSection{Title: "Network at " + n.Rule}
	s.fact("Size", "%d nodes, %d edges, %d hubs", n.Nodes, n.Edges, n.Hubs)
	s.fact("Cutoff", "%.3f", *n.Threshold)
	var modules []string
	for i, name := range n.ModuleNames[:min(len(n.ModuleNames), mostModulesShown)] {
		modules = append(modules, fmt.Sprint(i+1, " ", name))
	}
	if modules != nil {
		s.fact("Largest modules", "%s", strings.Join(modules, ", "))
	}
	return s
}
