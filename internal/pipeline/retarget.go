package pipeline

import (
	"context"
	"fmt"
	"os"

	"atlasd/internal/atomicfile"
	"atlasd/internal/resultdir"
	"atlasd/internal/target"
	"atlasd/internal/verdict"
	"atlasd/volume"
)

// Aim is targets that were placed on a result afterwards.
type Aim struct {
	*target.Sheet
	scan *volume.Volume
}

// Request says which targets to place on a result afterwards.
type Request struct {
	// Definitions may be nil for the targets that the result has, or else the built-in ones.
	Definitions []target.Definition
	// Earlier is "", or the result folder of an earlier visit. The targets are then
	// placed there, and carried over by a rigid alignment of the two scans.
	Earlier string
}

// Aim places targets on a result. If two visits do not look like one person's,
// the verdict is failed and there are no targets.
func (e *Engine) Aim(ctx context.Context, f *Folder, r Request) (*Aim, error) {
	today, err := e.open(f)
	if err != nil {
		return nil, err
	}
	tissue, _ := today.fitTissue(f.Scan.Contrast) // without it the atlas's maps serve, and the sheet says so
	subject := today.subject(f.Scan.Exam, tissue)
	if r.Earlier != "" {
		sheet, err := e.carry(ctx, r, subject)
		return &Aim{sheet, today.Scan}, err
	}
	sheet, err := f.targets(r.Definitions, subject)
	return &Aim{sheet, today.Scan}, err
}

func (f *Folder) targets(definitions []target.Definition, s target.Subject) (*target.Sheet, error) {
	switch {
	case definitions != nil:
		return target.Place(definitions, s), nil
	case f.Has(TargetsFile):
		return target.ReadSheet(f.Path(TargetsFile))
	}
	return target.Place(target.Builtin(), s), nil
}

func (e *Engine) carry(ctx context.Context, r Request, today target.Subject) (*target.Sheet, error) {
	folder, err := OpenFolder(r.Earlier)
	if err != nil {
		return nil, err
	}
	earlier, err := e.open(folder)
	if err != nil {
		return nil, err
	}
	sheet, err := folder.targets(r.Definitions, earlier.subject(folder.Scan.Exam, nil))
	if err != nil {
		return nil, err
	}
	earlierFromToday, judgement, err := e.alignVisits(ctx, earlier, today)
	if err != nil {
		return nil, err
	}
	today.Merge(judgement)
	today.Merge(about("the earlier visit", earlier.Judgement))
	if today.Verdict == verdict.Failed {
		sheet.Targets = nil
	}
	return target.Carry(sheet, earlierFromToday.Inverse(), today), nil
}

// Write stores the targets with their pictures and masks, in a folder that holds no result.
func (a *Aim) Write(ctx context.Context, dir string) error {
	files := batch{dir: dir}
	if _, err := ReadResult(dir); err == nil {
		return fmt.Errorf("%s holds a result, whose targets stay as they are: give another folder", dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	a.NameFiles()
	content, err := resultdir.Encode(a.Sheet)
	if err != nil {
		return err
	}
	files.targets(a.Sheet, a.scan)
	files.file(TargetsFile, func(path string) error { return atomicfile.WriteBytes(path, content) })
	return files.write(ctx)
}
