package report

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"html/template"
	"image"
	"image/color"
	"image/png"
	"io"
	"slices"

	"github.com/klauspost/compress/zlib"
)

// Inline returns the src attribute of an img that holds a PNG. It is whole,
// since a template would take long to escape megabytes that need none of it.
func Inline(png []byte) template.HTMLAttr {
	return template.HTMLAttr(`src="data:image/png;base64,` + base64.StdEncoding.EncodeToString(png) + `"`)
}

// encodePNG uses a palette if the sheet has few colours, which makes the file far smaller.
func encodePNG(w io.Writer, sheet *image.RGBA) error {
	if paletted := withPalette(sheet); paletted != nil {
		return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, paletted)
	}
	const bitDepth, trueColour = 8, 2
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(sheet.Rect.Dx())), uint32(sheet.Rect.Dy()))
	_, err := w.Write(slices.Concat([]byte("\x89PNG\r\n\x1a\n"),
		chunk("IHDR", append(header, bitDepth, trueColour, 0, 0, 0)), chunk("IDAT", packRows(sheet)), chunk("IEND", nil)))
	return err
}

// packRows gives each row as its difference from the one above. image/png
// tries all five filters on every row, which a job's end would wait for.
func packRows(sheet *image.RGBA) []byte {
	const filterUp = 2
	var packed bytes.Buffer
	deflate, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed) // the level is valid, and the buffer takes anything
	width := sheet.Rect.Dx()
	above, line := make([]byte, 4*width), append([]byte{filterUp}, make([]byte, 3*width)...)
	for row := range slices.Chunk(sheet.Pix, sheet.Stride) {
		for x := range width {
			pixel, over, out := (*[4]byte)(row[4*x:]), (*[4]byte)(above[4*x:]), (*[3]byte)(line[1+3*x:])
			out[0], out[1], out[2] = pixel[0]-over[0], pixel[1]-over[1], pixel[2]-over[2]
		}
		deflate.Write(line)
		above = row
	}
	deflate.Close()
	return packed.Bytes()
}

func chunk(kind string, content []byte) []byte {
	framed := append(append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), kind...), content...)
	return binary.BigEndian.AppendUint32(framed, crc32.ChecksumIEEE(framed[4:]))
}

// withPalette keeps 128 greys, which the eye cannot tell from 256, and up to 128 exact colours. Beyond that it returns nil.
func withPalette(sheet *image.RGBA) *image.Paletted {
	const greys = 128
	paletted := image.NewPaletted(sheet.Rect, nil)
	for i := range uint8(greys) {
		paletted.Palette = append(paletted.Palette, color.Gray{Y: i<<1 | i>>6})
	}
	places := map[color.RGBA]uint8{}
	for i := range paletted.Pix {
		pixel := (*[4]uint8)(sheet.Pix[4*i:])
		if pixel[0] == pixel[1] && pixel[0] == pixel[2] {
			paletted.Pix[i] = pixel[0] >> 1
			continue
		}
		c := color.RGBA{pixel[0], pixel[1], pixel[2], 255}
		if places[c] == 0 {
			if len(paletted.Palette) == 256 {
				return nil
			}
			places[c], paletted.Palette = uint8(len(paletted.Palette)), append(paletted.Palette, c)
		}
		paletted.Pix[i] = places[c]
	}
	return paletted
}
