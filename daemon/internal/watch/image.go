package watch

import (
	"hash/crc32"
	"io"

	"atlasd/internal/format"
	"atlasd/internal/format/gz"
	"atlasd/internal/imagefile"
	"atlasd/internal/series"
	"atlasd/volume"
)

// imageFile is a file that has the name of a NIfTI, MGH or PAR/REC image.
type imageFile struct {
	info     series.Info
	checksum string
	// run and number are set for one volume of a run.
	run    string
	number int
	// volume is set if somebody is waiting for it.
	volume *volume.Volume
}

// mostDecodedVoxels bounds the images that are decoded on arrival. Larger ones are only checked.
const mostDecodedVoxels = 1 << 26

func (in inspection) readImage(image *imageFile) (condition, error) {
	files := imagefile.Files(in.path)
	header, need, err := readImageHeader(in.path)
	if err != nil {
		return failed(err, startsUnfilled(files[0]))
	}
	image.info = series.Identify(in.path, header, in.rules)
	voxels := files[len(files)-1]
	stored, err := skim(voxels, need)
	if err != nil {
		return failed(err, false)
	}
	run, number, inRun := series.PlaceInRun(in.path, header, in.rules)
	if (in.decode || in.live && inRun) && header.Frames == 1 && header.Len() <= mostDecodedVoxels {
		image.volume, err = volume.Read(in.path)
	} else if stored.zipped {
		err = checkGzip(voxels, need)
	}
	if err != nil {
		return failed(err, stored.zipped && stored.condition != whole)
	}
	image.checksum = series.Digest(stored.checksum, header)
	if inRun {
		image.run, image.number, image.info.RepetitionSeconds = run, number, header.FrameSeconds
	}
	if stored.zipped { // its checksum has held, which is proof enough
		return whole, nil
	}
	return stored.condition, nil
}

// readImageHeader also returns how long the file with the voxels must be, once inflated.
func readImageHeader(path string) (header volume.Header, need int64, err error) {
	err = imagefile.Read(path, func(im *imagefile.Image) error {
		header = volume.Header{Grid: volume.Grid(im.Grid), Frames: im.Frames, FrameSeconds: im.FrameSeconds}
		need = im.Offset + int64(im.Values())*int64(im.Type.Size())
		return nil
	})
	return header, need, err
}

// startsUnfilled reports whether a bad header may be one that has not been written yet.
func startsUnfilled(path string) bool {
	start, _ := readStart(path)
	if !gz.Detect(start) {
		return isUnwritten(start)
	}
	stored, _ := skim(path, 0)
	return stored.condition != whole && checkGzip(path, 0) != nil // an image of zeros compresses to zeros
}

// storedBytes is what a file's bytes show without being decoded.
type storedBytes struct {
	condition
	zipped   bool
	checksum uint32
}

func skim(path string, need int64) (storedBytes, error) {
	file, err := openFile(path)
	if err != nil {
		return storedBytes{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return storedBytes{}, err
	}
	var magic [2]byte
	n, _ := file.ReadAt(magic[:], 0) // the copy below reports any error
	zipped := gz.Detect(magic[:n])
	if !zipped && info.Size() < need {
		return storedBytes{}, tooShort(need)
	}
	hash, meter := crc32.NewIEEE(), new(blankMeter)
	size, err := io.Copy(io.MultiWriter(hash, meter), file)
	return storedBytes{soundness(file, size, meter.blank()), zipped, hash.Sum32()}, err
}

// checkGzip inflates a file without keeping it.
func checkGzip(path string, need int64) error {
	const longestTail = 1 << 30 // the reader refuses less, so reading on would prove nothing
	return gz.ReadFile(path, func(content *gz.Reader) error {
		size, err := io.Copy(io.Discard, io.LimitReader(content, need+longestTail))
		if err == nil && size < need {
			return tooShort(need)
		}
		return err
	})
}

func tooShort(need int64) error {
	return format.Errorf(format.ErrTruncated, "it is too short for the %d bytes that its header claims", need)
}
