package atlas

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"atlasd/internal/atomicfile"
	"atlasd/internal/format"
	"atlasd/internal/format/table"
)

// ReadNames reads the names of labels from a table. Without a header that says
// otherwise, the first column has the labels and the second their names, as in
// FreeSurfer's colour tables.
func ReadNames(path string) (map[int]string, error) {
	t, err := table.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if t.Columns() < 2 {
		return nil, format.InFile(path, format.Errorf(format.ErrUnknownFormat, "it needs a column of labels and one of names"))
	}
	labels, err := t.Column("index", "id", "label number", "number", "value")
	if err != nil {
		labels = 0
	}
	words, err := t.Column("name", "label name", "region", "structure")
	if err != nil {
		words = 1
	}
	names := map[int]string{}
	for row := range t.Rows() {
		number, err := t.Number(row, labels)
		if err != nil {
			return nil, err
		}
		label, name := int(number), t.Text(row, words)
		if old, twice := names[label]; twice && old != name {
			return nil, t.Errorf(row, labels, "the label %d is already named %q", label, old)
		}
		if float64(label) != number || label < 0 {
			return nil, t.Errorf(row, labels, "%g is not a label", number)
		}
		names[label] = name
	}
	return names, nil
}

func writeNames(path string, regions []Region) error {
	return atomicfile.Write(path, func(file io.Writer) error {
		w := table.NewWriter(file, '\t')
		w.Text("index", "name")
		w.EndRow()
		for _, region := range regions {
			w.Int(region.ID)
			w.Text(region.Name)
			w.EndRow()
		}
		return w.Flush()
	})
}

func regionsOf(labels []int, names map[int]string) []Region {
	slices.Sort(labels)
	regions := make([]Region, len(labels))
	for i, label := range labels {
		regions[i] = Region{label, cmp.Or(names[label], fmt.Sprintf("label_%d", label))}
	}
	return regions
}
