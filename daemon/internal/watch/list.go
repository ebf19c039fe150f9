package watch

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"atlasd/internal/parallel"
	"atlasd/internal/series"
	"atlasd/volume"
)

// List returns the scans in a file or folder as they are now, in order of name,
// with the names and ids that a watcher of root would give them.
func List(root, path string, rules series.Rules) (ready []Scan, rejected []Rejected, err error) {
	if root, err = filepath.Abs(root); err != nil {
		return nil, nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, nil, err
	}
	files, err := series.ListFiles(path)
	if err != nil {
		return nil, nil, err
	}
	groups, stamps := gather(root, files, rules)
	for _, group := range groups {
		for _, c := range group.candidates() {
			c.seal(&c.Scan)
			c.Folder, c.Backlog, c.Arrived = root, true, time.Now()
			c.Stamp = stampAll(c.Files, func(path string) stamp { return stamps[path] })
			switch outcome := c.outcome().(type) {
			case Ready:
				ready = append(ready, outcome.Scan)
			case Rejected:
				rejected = append(rejected, outcome)
			}
		}
	}
	byName := func(a, b Scan) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) }
	slices.SortFunc(ready, byName)
	slices.SortFunc(rejected, func(a, b Rejected) int { return byName(a.Scan, b.Scan) })
	return ready, rejected, nil
}

func gather(root string, files []string, rules series.Rules) (map[string]content, map[string]stamp) {
	const batch = 256 // a finding holds its whole file until it has joined a group
	groups, stamps := map[string]content{}, map[string]stamp{}
	for paths := range slices.Chunk(files, batch) {
		found := make([]finding, len(paths))
		parallel.For(len(paths), func(_, i int) {
			state, _ := statFile(paths[i])
			found[i] = inspection{folder: root, path: paths[i], rules: rules}.run(state)
		})
		for _, f := range found {
			if _, named := volume.Stem(f.path); named && f.err == errOutside {
				f.image = new(imageFile) // whoever asked for it must hear why it is left out
			}
			if id, start := groupOf(f, rules); id != "" {
				if groups[id] == nil {
					groups[id] = start()
				}
				groups[id].add(f)
				stamps[f.path] = f.stamp
			}
		}
	}
	return groups, stamps
}
