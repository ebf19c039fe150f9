package recon

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"image/color"
	"image/png"
	"io"
	"math"
	"strings"

	"atlasd/atlas"
	"atlasd/internal/parallel"
	"atlasd/pipeline/cortex"
	"atlasd/pipeline/report"
	"atlasd/pipeline/verdict"
)

//go:embed report.html
var pageTemplate string

// picture is a PNG within a page.
type picture struct {
	Title  string
	Source template.HTMLAttr
	draw   func(io.Writer) error
}

func picturesOf(figures []report.Figure) (pictures []*picture) {
	for _, f := range figures {
		pictures = append(pictures, &picture{Title: f.Title, draw: f.WritePNG})
	}
	return pictures
}

// pair is a row of a table with left against right.
type pair struct {
	Name, Colour string
	Left, Right  float64
}

// Difference returns left less right, in percent of their mean.
func (p pair) Difference() string {
	if percent := 100 * asymmetry(p.Left, p.Right); !math.IsNaN(percent) {
		return fmt.Sprintf("%+.1f%%", percent)
	}
	return "n/a"
}

func hex(c color.NRGBA) string { return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B) }

func (s *Subject) writeReport(w io.Writer, version string) error {
	page := struct {
		verdict.Judgement
		Version                     string
		Notes, Scale                []string
		Labels, Surfaces, Inflated  []*picture
		Paired, Unpaired, Thickness []pair
		IntracranialML              float64
	}{
		Judgement: s.Judgement, Version: version, Notes: s.Notes, IntracranialML: s.model.IntracranialMM3 / 1000,
		Labels: picturesOf(s.labelViews()), Surfaces: picturesOf(s.surfaceViews()), Thickness: s.thicknessPairs(),
	}
	page.Paired, page.Unpaired = s.volumePairs()
	for _, ink := range thicknessInks {
		page.Scale = append(page.Scale, hex(ink))
	}
	for _, from := range []string{"outside", "the midline"} {
		for _, h := range s.sides {
			page.Inflated = append(page.Inflated, &picture{Title: "The " + h.Side.Word() + " hemisphere from " + from, draw: func(w io.Writer) error {
				return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, s.inflatedView(h, from == "outside"))
			}})
		}
	}
	pictures := append(append(page.Surfaces, page.Labels...), page.Inflated...)
	failures := make([]error, len(pictures))
	parallel.For(len(pictures), func(_, i int) {
		var content bytes.Buffer
		failures[i] = pictures[i].draw(&content)
		pictures[i].Source = report.Inline(content.Bytes())
	})
	if err := errors.Join(failures...); err != nil {
		return err
	}
	layout, err := template.New("report").Parse(pageTemplate)
	if err != nil {
		return err
	}
	return layout.Execute(w, page)
}

// volumePairs returns the volumes in mL. A structure without sides has its own as Left.
func (s *Subject) volumePairs() (paired, unpaired []pair) {
	byName := map[string]float64{}
	for structure := range atlas.Structure(atlas.StructureCount) {
		byName[structure.String()] = s.volumeMM3(structure) / 1000
	}
	for structure := range atlas.Structure(atlas.StructureCount) {
		name, isLeft := strings.CutPrefix(structure.String(), "Left-")
		row := pair{name, hex(kindColours[structure.Kind()]), byName[structure.String()], byName["Right-"+name]}
		if structure.Kind() == atlas.CerebralWhite {
			row.Colour = "transparent"
		}
		if isLeft {
			paired = append(paired, row)
		} else if structure.Kind() > atlas.CSF && !strings.HasPrefix(name, "Right-") {
			unpaired = append(unpaired, row)
		}
	}
	return paired, unpaired
}

func (s *Subject) thicknessPairs() (rows []pair) {
	if len(s.sides) == 0 {
		return nil
	}
	left, right := s.sides[cortex.Left], s.sides[cortex.Right]
	rows = []pair{{"whole cortex", "transparent", left.whole.ThicknessMM, right.whole.ThicknessMM}}
	for i, parcel := range s.average[cortex.Left].Parcels {
		if i > 0 && left.parcels[i].Vertices > 0 && right.parcels[i].Vertices > 0 {
			rows = append(rows, pair{parcel.Name, hex(color.NRGBA(parcel.Colour)), left.parcels[i].ThicknessMM, right.parcels[i].ThicknessMM})
		}
	}
	return rows
}
