package volume

import (
	"io"

	"atlasd/internal/format/raster"
	"atlasd/internal/imagefile"
)

// Storage chooses the number type in a file. Neither choice changes a value.
type Storage int

const (
	// Float32 stores the values as they are held.
	Float32 Storage = iota
	// Compact stores whole numbers, such as labels and masks, in 8, 16 or 32
	// bits as their range needs, and anything else as Float32.
	Compact
)

// Write replaces the file at path atomically. The extension names the format:
// .nii, .nii.gz, .hdr or .img (which write both), .mgh or .mgz.
// The same volume always gives the same bytes.
func Write(path string, v *Volume, as Storage) error {
	h := raster.Header{Grid: raster.Grid(v.Grid), Frames: v.Frames(), FrameSeconds: v.FrameSeconds}
	if as == Compact {
		h.Type = raster.Narrowest(v.Data)
	}
	return imagefile.Write(path, h, nil, func(w io.Writer, e raster.Encoding) error { return e.Write(w, v.Data) })
}
