package imagefile

import "strings"

// Kind is a family of image files.
type Kind int

// The kinds of file that a name can stand for.
const (
	Unknown Kind = iota
	NIfTI
	Pair // NIfTI or Analyze, as .hdr and .img
	MGH
)

// Name is a file name taken apart.
type Name struct {
	Stem, Extension string
	Kind            Kind
	Zipped          bool
}

var kinds = map[string]Kind{
	".nii": NIfTI, ".nii.gz": NIfTI,
	".hdr": Pair, ".hdr.gz": Pair, ".img": Pair, ".img.gz": Pair,
	".mgh": MGH, ".mgh.gz": MGH, ".mgz": MGH,
}

// ParseName reads a path's extension, in either case.
func ParseName(path string) Name {
	for extension, kind := range kinds {
		if cut := len(path) - len(extension); cut >= 0 && strings.EqualFold(path[cut:], extension) {
			return Name{path[:cut], path[cut:], kind, strings.HasSuffix(extension, "z")}
		}
	}
	return Name{Stem: path}
}

// half returns the path of a pair's ".hdr" or ".img", in the case of n's own extension.
func (n Name) half(extension string) string {
	if n.Extension[1] < 'a' {
		extension = strings.ToUpper(extension)
	}
	return n.Stem + extension + n.Extension[len(extension):]
}

// Files returns the files that the image at path consists of: that one, or a pair's header and voxels.
func Files(path string) []string {
	if name := ParseName(path); name.Kind == Pair {
		return []string{name.half(".hdr"), name.half(".img")}
	}
	return []string{path}
}
