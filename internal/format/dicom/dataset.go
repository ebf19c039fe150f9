package dicom

import (
	"encoding/binary"
	"strings"

	"atlasd/internal/format"
)

const undefinedLength = 0xFFFF_FFFF

// encoding is how the elements of a data set are written.
type encoding struct{ implicit, bigEndian bool }

func (e encoding) order() binary.ByteOrder {
	if e.bigEndian {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// An element refers to its bytes in the file. Sequences are parsed only when
// asked for, so no dictionary is needed and unused ones cost no memory.
type element struct {
	tag   tag
	vr    [2]byte // zero if implicit
	bytes []byte
	encoding
	delimited bool
}

type dataSet []element

var errEndsEarly = format.Errorf(format.ErrTruncated, "it ends within its header")

// readSet reads elements to the end of the data or as far as the pixels. After
// an error it returns the elements that came before.
func (e encoding) readSet(data []byte) (dataSet, []byte, error) {
	return e.readWhile(data, func(rest []byte) bool { return len(rest) > 0 })
}

func (e encoding) readWhile(data []byte, more func(rest []byte) bool) (set dataSet, rest []byte, err error) {
	for rest = data; more(rest); {
		var next element
		if next, rest, err = e.readElement(rest, 0); err != nil {
			return set, nil, err
		}
		if len(set) == maxElements {
			return set, nil, format.Errorf(format.ErrTooLarge, "over %d elements in one data set", maxElements)
		}
		if set = append(set, next); next.tag == tagPixelData || next.tag == tagFloatPixelData {
			break
		}
	}
	return set, rest, nil
}

// readElement reads an element, an item or a delimiter.
func (e encoding) readElement(data []byte, depth int) (el element, rest []byte, err error) {
	el, length, rest, err := e.readPrefix(data)
	switch {
	case err != nil:
		return el, nil, err
	case length == undefinedLength:
		el.delimited = true
		el.bytes, rest, err = el.readDelimited(rest, depth+1)
	case uint64(length) > uint64(len(rest)):
		err = errEndsEarly
	default:
		el.bytes, rest = rest[:length], rest[length:]
	}
	if err == errEndsEarly && el.tag == tagPixelData {
		err = format.Errorf(format.ErrTruncated, "it ends within its pixels")
	}
	return el, rest, err
}

func (e encoding) readPrefix(data []byte) (el element, length uint32, rest []byte, err error) {
	// Zeros where an element should be are a file that was sized and not yet filled.
	if len(data) < 8 || binary.LittleEndian.Uint64(data) == 0 {
		return el, 0, nil, errEndsEarly
	}
	order := e.order()
	el = element{tag: tag(order.Uint16(data))<<16 | tag(order.Uint16(data[2:])), encoding: e}
	if e.implicit || el.tag.group() == tagItem.group() {
		return el, order.Uint32(data[4:]), data[8:], nil
	}
	if el.vr = [2]byte(data[4:]); !isVR(data[4:6]) {
		return el, 0, nil, format.Errorf(format.ErrCorrupt, "element %08X has no valid type", uint32(el.tag))
	}
	switch string(data[4:6]) {
	case "UN":
		el.encoding = encoding{implicit: true} // PS3.5, 6.2.2
	case "OB", "OD", "OF", "OL", "OV", "OW", "SQ", "SV", "UC", "UR", "UT", "UV":
	default:
		return el, uint32(order.Uint16(data[6:])), data[8:], nil
	}
	if len(data) < 12 {
		return el, 0, nil, errEndsEarly
	}
	return el, order.Uint32(data[8:]), data[12:], nil
}

// readDelimited finds the end of a sequence or item of undefined length.
func (el element) readDelimited(data []byte, depth int) (content, rest []byte, err error) {
	if depth > 2*maxDepth { // a sequence and its item count one each
		return nil, nil, format.Errorf(format.ErrTooLarge, "sequences nested over %d deep", maxDepth)
	}
	end := tagSequenceEnd
	if el.tag == tagItem {
		end = tagItemEnd
	}
	for rest = data; ; {
		content = data[:len(data)-len(rest)]
		var next element
		if next, rest, err = el.readElement(rest, depth); err != nil || next.tag == end {
			return content, rest, err
		}
	}
}

func isVR(b []byte) bool { return 'A' <= b[0] && b[0] <= 'Z' && 'A' <= b[1] && b[1] <= 'Z' }

// get returns an element, or one that is not present.
func (set dataSet) get(t tag) element {
	for i := range set {
		if set[i].tag == t {
			return set[i]
		}
	}
	return element{}
}

// private finds a vendor's element through the name of its block, since blocks can move.
func (set dataSet) private(group uint16, creator string, offset uint8) element {
	for i := range set {
		t := set[i].tag
		if block := t & 0xFFFF; t.group() == group && 0x10 <= block && block <= 0xFF && strings.EqualFold(set[i].text(), creator) {
			return set.get(tag(group)<<16 | block<<8 | tag(offset))
		}
	}
	return element{}
}

// items returns the items of a sequence, or the fragments of compressed pixels.
func (el element) items() (items []element, err error) {
	for rest := el.bytes; len(rest) > 0; {
		var item element
		if item, rest, err = el.readElement(rest, 0); err != nil || item.tag != tagItem {
			return nil, format.Errorf(format.ErrCorrupt, "sequence %08X is damaged", uint32(el.tag))
		}
		if len(items) > maxFrames {
			return nil, format.Errorf(format.ErrTooLarge, "over %d items in a sequence", maxFrames)
		}
		items = append(items, item)
	}
	return items, nil
}

// firstItem returns the first item of a sequence, or nil if there is none to be read.
func (el element) firstItem() dataSet {
	item, _, err := el.readElement(el.bytes, 0)
	if err != nil || item.tag != tagItem {
		return nil
	}
	set, _, err := item.readSet(item.bytes)
	if err != nil {
		return nil
	}
	return set
}
