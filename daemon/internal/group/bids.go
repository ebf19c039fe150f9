package group

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"atlasd/daemon/internal/job"
	"atlasd/internal/atomicfile"
	"atlasd/internal/pipeline"
	"atlasd/internal/resultdir"
)

var (
	subjectFolder = regexp.MustCompile(`^sub-[[:alnum:]+]+$`)
	// bidsName splits a result's name into folder, entities and suffix.
	bidsName = regexp.MustCompile(`^` + resultsFolder + `/(sub-.+)/(sub-[^/]+)_([[:alnum:]]+)$`)
	notLabel = regexp.MustCompile(`[^[:alnum:]]`)
)

// derivatives gives the BIDS name of a result's files, as they follow the scan's entities.
// SPACE stands for the atlas, SUFFIX for the scan's suffix and OWN for the entity of its grid, if any.
var derivatives = []struct{ file, name string }{
	{pipeline.AlignedFile, "space-SPACE_desc-preproc_SUFFIX.nii.gz"},
	{pipeline.ITKFile, "from-SUFFIX_to-SPACE_mode-image_xfm.txt"},
	{pipeline.WarpFile, "from-SUFFIX_to-SPACE_mode-image_desc-warp_xfm.nii.gz"},
	{pipeline.InverseWarpFile, "from-SPACE_to-SUFFIX_mode-image_desc-warp_xfm.nii.gz"},
	{pipeline.BrainMaskFile, "OWNdesc-brain_mask.nii.gz"},
	{pipeline.LabelsFile, "OWNdseg.nii.gz"},
	{pipeline.GreyFile, "OWNlabel-GM_probseg.nii.gz"},
	{pipeline.WhiteFile, "OWNlabel-WM_probseg.nii.gz"},
	{pipeline.CSFFile, "OWNlabel-CSF_probseg.nii.gz"},
}

// dataset is a folder of BIDS derivatives. Its files are relative links into the result folders.
type dataset struct {
	root string
	used bool
}

// link gives a result's files their BIDS names. A scan without a usable result loses those that it had.
func (d *dataset) link(j job.Job, result *pipeline.Result) error {
	match := bidsName.FindStringSubmatch(j.Scan.Name)
	if match == nil || j.Name != j.Scan.Name { // the second of two datasets with the same subject
		return nil
	}
	d.used = true
	dir, entities, suffix := filepath.Join(d.root, filepath.FromSlash(match[1])), match[2], match[3]
	target, err := filepath.Rel(dir, j.Dir())
	if err := cmp.Or(err, unlink(dir, target)); err != nil || !usable(result) {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// Files on the scan's grid need its suffix too, or those of a T1 and a T2 would collide.
	own := "space-" + suffix + "_"
	if suffix == "T1w" || suffix == "bold" {
		own = ""
	}
	if suffix == "bold" {
		suffix = "boldref" // only the first volume is aligned
	}
	names := strings.NewReplacer("SPACE", notLabel.ReplaceAllString(result.Atlas.Name, ""), "SUFFIX", suffix, "OWN", own)
	for _, derivative := range derivatives {
		if slices.Contains(result.Files, derivative.file) {
			link := filepath.Join(dir, entities+"_"+names.Replace(derivative.name))
			if err := os.Symlink(filepath.Join(target, derivative.file), link); err != nil {
				return err
			}
		}
	}
	return nil
}

// unlink removes the links in dir that lead into the target folder.
func unlink(dir, target string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if to, notLink := os.Readlink(path); notLink == nil && filepath.Dir(to) == target {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// describe adds the files that make the folder a dataset, unless someone has written their own.
func (d *dataset) describe(version string) error {
	if !d.used {
		return nil
	}
	description, err := resultdir.Encode(map[string]any{
		"Name": "atlasd", "BIDSVersion": "1.10.0", "DatasetType": "derivative",
		"GeneratedBy": []map[string]string{{"Name": "atlasd", "Version": version}},
	})
	if err != nil {
		return err
	}
	// Transforms are only a draft in BIDS.
	ignored := []byte(resultsFolder + "/\n" + tableFile + "\n*_xfm.*\n")
	for name, content := range map[string][]byte{descriptionFile: description, ".bidsignore": ignored} {
		if _, absent := os.Stat(filepath.Join(d.root, name)); absent != nil {
			err = errors.Join(err, atomicfile.WriteBytes(filepath.Join(d.root, name), content))
		}
	}
	return err
}
