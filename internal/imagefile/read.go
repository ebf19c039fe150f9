// Package imagefile opens and creates NIfTI and MGH files, for the packages
// that keep volumes and displacement fields in them.
package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"atlasd/internal/format"
	"atlasd/internal/format/gz"
	"atlasd/internal/format/mgh"
	"atlasd/internal/format/nifti"
	"atlasd/internal/format/raster"
	"atlasd/internal/hostmemory"
	"atlasd/internal/parallel"
)

// maxTail bounds what may follow the voxels. It leaves room for the labels of a morph.
const maxTail = 256 << 20

// Image is a file whose header has been read.
type Image struct {
	*raster.Header
	Kind Kind
	// Tags holds an MGH file's tags, once the voxels have been read.
	Tags []byte
	// NotFinite counts the values that were NaN or infinite, and were read as 0.
	NotFinite int

	content *gz.Reader
}

// Read calls use on the image at path, whose format is told by its content.
// Either half of a pair stands for both. Errors name the path.
func Read(path string, use func(*Image) error) error {
	name, first := ParseName(path), path
	if name.Kind == Pair {
		if _, err := os.Stat(path); err != nil {
			return format.InFile(path, err)
		}
		first = name.half(".hdr")
	}
	return format.InFile(path, open(first, first != path, func(content *gz.Reader) error {
		image, err := readHeader(content)
		switch {
		case err != nil:
			return err
		case !image.Paired:
			return use(image)
		case name.Kind != Pair:
			return errUnpaired
		}
		return open(name.half(".img"), true, func(voxels *gz.Reader) error {
			if _, err := voxels.Discard(int(image.Offset)); err != nil {
				return format.EndsIn("the voxels", err)
			}
			image.content = voxels
			return use(image)
		})
	}))
}

var errUnpaired = format.Errorf(format.ErrUnsupported, "a header alone, whose voxels belong in an .img file beside an .hdr file")

// Decode calls use on an image in memory.
func Decode(file []byte, use func(*Image) error) error {
	content, err := gz.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return err
	}
	image, err := Open(content)
	if err != nil {
		return err
	}
	return use(image)
}

// Open reads the header of an image that is all in one file.
func Open(content *gz.Reader) (*Image, error) {
	image, err := readHeader(content)
	if err == nil && image.Paired {
		return nil, errUnpaired
	}
	return image, err
}

func open(path string, otherHalf bool, use func(*gz.Reader) error) error {
	err := gz.ReadFile(path, use)
	if otherHalf && errors.Is(err, fs.ErrNotExist) {
		return format.Errorf(format.ErrTruncated, "the %s file of the pair is missing", ParseName(path).Extension)
	}
	return err
}

func readHeader(content *gz.Reader) (*Image, error) {
	const signatureSize, sampleSize = 4, 256
	start, err := content.Peek(sampleSize)
	image := &Image{content: content}
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case len(start) == 0:
		return nil, format.Errorf(format.ErrTruncated, "it is empty")
	case len(start) < signatureSize:
		return nil, format.EndsIn("the header", err)
	case nifti.Detect(start):
		image.Kind = NIfTI
		image.Header, err = nifti.ReadHeader(content)
	case mgh.Detect(start):
		image.Kind = MGH
		image.Header, err = mgh.ReadHeader(content)
	case !strings.ContainsFunc(string(start), func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) }):
		return nil, format.Errorf(format.ErrUnknownFormat, "it holds text, not a NIfTI or MGH image")
	default:
		return nil, format.Errorf(format.ErrUnknownFormat, "it is not a NIfTI or MGH image")
	}
	if err != nil {
		return nil, err
	}
	if err := image.Check(); err != nil {
		return nil, err
	}
	if image.Sheared() {
		image.Warn("the header is sheared: its axes are up to %.2g degrees from right angles; it is used as it stands", image.ShearDegrees())
	}
	return image, nil
}

// ReadValues reads all the frames, and the rest of the file.
func (im *Image) ReadValues() ([]float32, error) {
	if err := im.checkLength(); err != nil {
		return nil, err
	}
	release, err := hostmemory.Reserve(fmt.Sprintf("reading %d voxels", im.Values()), 4*im.Values())
	if err != nil {
		return nil, err
	}
	defer release()
	// Inflating on all cores takes five times the content.
	content := int(im.end())
	hurry := content <= hostmemory.SmallBytes || 5*content+4*im.Values() < hostmemory.Available()
	var values []float32
	parallel.Do(func() {
		if hurry {
			im.content.Hurry(im.end())
		}
	}, func() { values = make([]float32, im.Values()) })
	if im.NotFinite, err = im.Encoding.Read(im.content, values); err != nil {
		return nil, err
	}
	if im.NotFinite > 0 {
		im.Warn("%d voxels were NaN or infinite, and were set to 0", im.NotFinite)
	}
	if im.Type >= raster.Uint32 && raster.HasInexact(values) {
		im.Warn("whole numbers from %d on were rounded to 24 bits", raster.FirstInexact)
	}
	return values, im.readTail()
}

// end returns where the voxels end in their file.
func (im *Image) end() int64 { return im.Offset + int64(im.Values())*int64(im.Type.Size()) }

// checkLength refuses a file that is too short for its header, before memory is taken.
func (im *Image) checkLength() error {
	if need := im.end(); need > im.content.Most {
		return format.Errorf(format.ErrTruncated, "it is too short for the %d bytes that its header claims", need)
	}
	return nil
}

// readTail reads to the end, where a gzip stream has its checksum.
func (im *Image) readTail() error {
	var tail bytes.Buffer
	sink := io.Discard
	if im.Kind == MGH {
		sink = &tail
	}
	if _, err := io.CopyN(sink, im.content, maxTail); err == nil {
		return format.Errorf(format.ErrCorrupt, "it holds far more than its header describes")
	} else if err != io.EOF {
		return err
	}
	if im.Kind == MGH {
		im.FrameSeconds, im.Tags = mgh.ParseTail(tail.Bytes())
	}
	return nil
}
