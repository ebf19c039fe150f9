package watch

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"atlasd/internal/format"
	"atlasd/internal/format/dicom"
	"atlasd/internal/format/gz"
	"atlasd/internal/imagefile"
	"atlasd/internal/series"
	"atlasd/volume"
)

// condition is how sure it is that a file will stay as it is.
type condition int

const (
	whole  condition = iota
	blank            // it reads well, but has zeros that may yet be filled
	hollow           // as blank, and parts have never been written
	broken           // it cannot be read, and more bytes would not help
	short            // it cannot be read yet
)

// A finding is what one look at a file showed. At most one of dicom and image is set.
type finding struct {
	fileState
	folder, path string
	condition    condition
	err          error // names no file
	dicom        *series.Member
	image        *imageFile
}

// imageFile is a file that has the name of a NIfTI, MGH or PAR/REC image.
type imageFile struct {
	info     series.Info
	checksum string
	// run and number are set for one volume of a run, and volume too if that is going on.
	run    string
	number int
	volume *volume.Volume
}

// An inspection is the reading of one file. It touches nothing that the watcher's loop owns.
type inspection struct {
	folder, path string
	rules        series.Rules
	// decode asks for the pixels of anatomy, and live for those of runs.
	decode, live bool
}

// liveSpan is how old a run's volumes can be at a start and still be of a run that is going on.
const liveSpan = 30 * time.Minute

func (in inspection) run(state fileState) finding {
	f := finding{fileState: state, folder: in.folder, path: in.path}
	in.live = in.decode || in.live && time.Since(state.touched) < liveSpan
	if leadsOutside(in.folder, in.path) {
		f.err = errOutside
	} else if state.regular {
		in.read(&f)
		f.err = format.WithoutPath(f.err)
	}
	return f
}

// openFile does not wait if a pipe has just taken the file's place.
func openFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

func (in inspection) read(f *finding) {
	_, namedImage := volume.Stem(in.path)
	start, err := readStart(in.path)
	switch {
	case dicom.Detect(start):
		f.condition, f.err = in.readDICOM(f)
	case namedImage:
		f.image = &imageFile{checksum: fmt.Sprint(f.stamp)}
		f.condition, f.err = in.readImage(f.image)
	case series.IsPARREC(in.path):
		f.image, f.condition, f.err = &imageFile{}, broken, series.ErrPARREC
	case err != nil:
		f.condition, f.err = failed(err, false)
	case isUnwritten(start):
		f.condition = short // it may be a DICOM file's preamble
	}
}

func readStart(path string) ([]byte, error) {
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(dicom.DetectSize)))
}

func isUnwritten(start []byte) bool {
	return !slices.ContainsFunc(start[:min(len(start), dicom.DetectSize-4)], func(b byte) bool { return b != 0 }) &&
		(len(start) < dicom.DetectSize || start[dicom.DetectSize-1] == 0)
}

// failed tells a file that is bad from one that is not all there, or that the system cannot read just now.
func failed(err error, unfilled bool) (condition, error) {
	if _, bySystem := errors.AsType[unix.Errno](err); unfilled || bySystem || errors.Is(err, format.ErrTruncated) {
		return short, err
	}
	return broken, err
}

func sound(file *os.File, size int64, hasBlank bool) (condition, error) {
	switch {
	case !hasBlank:
		return whole, nil
	case hasHole(file, size):
		return hollow, nil
	}
	return blank, nil
}

func (in inspection) readDICOM(f *finding) (condition, error) {
	file, err := openFile(in.path)
	if err != nil {
		return failed(err, false)
	}
	defer file.Close()
	parsed, err := dicom.Read(file, f.size)
	if errors.Is(err, format.ErrUnknownFormat) || err == nil && parsed.SeriesUID == "" && len(parsed.Frames) == 0 {
		return whole, nil // such as a DICOMDIR
	}
	if parsed == nil {
		return failed(err, hasHole(file, f.size))
	}
	f.dicom = &series.Member{Path: in.path, Modified: f.modified, File: parsed}
	hasBlank := isBlank(parsed.StoredPixels())
	if err == nil && parsed.Refusal == nil && (in.decode || in.live && (parsed.EchoPlanar || parsed.Volumes > 1)) {
		f.dicom.Decoded, err = parsed.Pixels()
	}
	if err != nil {
		f.dicom.File, f.dicom.Damage = &dicom.File{Header: parsed.Header}, format.WithoutPath(err)
		return failed(err, hasBlank || hasHole(file, f.size))
	}
	return sound(file, f.size, hasBlank)
}

func (in inspection) readImage(image *imageFile) (condition, error) {
	files := imagefile.Files(in.path)
	var header volume.Header
	var need int64
	err := imagefile.Read(in.path, func(im *imagefile.Image) error {
		header = volume.Header{Grid: volume.Grid(im.Grid), Frames: im.Frames, FrameSeconds: im.FrameSeconds}
		need = im.Offset + int64(im.Values())*int64(im.Type.Size())
		return nil
	})
	if err != nil {
		return failed(err, startsUnfilled(files[0]))
	}
	image.info = series.Identify(in.path, header, in.rules)
	state, checksum, err := verify(files[len(files)-1], need)
	if err != nil {
		return state, err
	}
	image.checksum = series.Digest(checksum, header)
	if run, number, ok := series.PlaceInRun(in.path, header, in.rules); ok {
		image.run, image.number, image.info.RepetitionSeconds = run, number, header.FrameSeconds
		if in.live {
			if image.volume, err = volume.Read(in.path); err != nil {
				return failed(err, false)
			}
		}
	}
	return state, nil
}

// startsUnfilled reports whether a bad header may be one that has not been written yet.
func startsUnfilled(path string) bool {
	start, _ := readStart(path)
	if !isGzip(start) {
		return isUnwritten(start)
	}
	state, _, _ := verify(path, 0)
	return state == short
}

func isGzip(start []byte) bool { return len(start) >= 2 && start[0] == 0x1F && start[1] == 0x8B }

// verify reads a file through without keeping it, to see that it holds the bytes that its header needs.
func verify(path string, need int64) (state condition, checksum uint32, err error) {
	const longestTail = 1 << 30 // the reader refuses less, so reading on would prove nothing
	file, err := openFile(path)
	if err != nil {
		return short, 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return short, 0, err
	}
	hash, meter := crc32.NewIEEE(), new(blankMeter)
	var size int64
	content, err := gz.NewReader(io.TeeReader(file, meter), info.Size())
	if err == nil && content.Most >= need {
		size, err = io.Copy(hash, io.LimitReader(content, need+longestTail))
	}
	zipped := content == nil || content.Most > info.Size()
	switch {
	case err != nil:
		io.Copy(meter, file) // a failure here only leaves the meter where it was
		state, err = failed(err, meter.blank())
	case size < need:
		state, err = short, format.Errorf(format.ErrTruncated, "it is too short for the %d bytes that its header claims", need)
	case !zipped: // gzip's checksum is proof enough
		state, err = sound(file, size, meter.blank())
	}
	return state, hash.Sum32(), err
}
