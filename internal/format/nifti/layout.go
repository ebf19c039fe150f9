package nifti

// The lengths of the two headers, which are also their first fields.
const (
	size1 = 348
	size2 = 540
)

// header1 is the layout of nifti1.h. Analyze 7.5 shares the fields up to VoxOffset.
type header1 struct {
	SizeofHdr            int32
	_                    [36]byte
	Dim                  [8]int16
	_                    [3]float32
	IntentCode           int16
	Datatype, Bitpix     int16
	_                    int16
	Pixdim               [8]float32
	VoxOffset            float32
	SclSlope, SclInter   float32
	_                    [3]byte
	XYZTUnits            uint8
	_                    [128]byte
	QformCode, SformCode int16
	Quatern, Qoffset     [3]float32
	Srow                 [3][4]float32
	_                    [16]byte
	Magic                [4]byte
}

// header2 is the layout of nifti2.h.
type header2 struct {
	SizeofHdr            int32
	Magic                [4]byte
	LineEnds             [4]byte
	Datatype, Bitpix     int16
	Dim                  [8]int64
	_                    [3]float64
	Pixdim               [8]float64
	VoxOffset            int64
	SclSlope, SclInter   float64
	_                    [152]byte
	QformCode, SformCode int32
	Quatern, Qoffset     [3]float64
	Srow                 [3][4]float64
	_                    int32
	XYZTUnits            int32
	IntentCode           int32
	_                    [32]byte
}

func (h *header1) widen() *header2 {
	wide := &header2{
		SizeofHdr: h.SizeofHdr, Magic: h.Magic, Datatype: h.Datatype, Bitpix: h.Bitpix,
		VoxOffset: int64(h.VoxOffset), SclSlope: float64(h.SclSlope), SclInter: float64(h.SclInter),
		QformCode: int32(h.QformCode), SformCode: int32(h.SformCode),
		XYZTUnits: int32(h.XYZTUnits), IntentCode: int32(h.IntentCode),
	}
	convert(wide.Dim[:], h.Dim[:])
	convert(wide.Pixdim[:], h.Pixdim[:])
	convert(wide.Quatern[:], h.Quatern[:])
	convert(wide.Qoffset[:], h.Qoffset[:])
	for i := range h.Srow {
		convert(wide.Srow[i][:], h.Srow[i][:])
	}
	return wide
}

func (h *header2) narrow() *header1 {
	narrow := &header1{
		SizeofHdr: h.SizeofHdr, Magic: h.Magic, Datatype: h.Datatype, Bitpix: h.Bitpix,
		VoxOffset: float32(h.VoxOffset), SclSlope: float32(h.SclSlope), SclInter: float32(h.SclInter),
		QformCode: int16(h.QformCode), SformCode: int16(h.SformCode),
		XYZTUnits: uint8(h.XYZTUnits), IntentCode: int16(h.IntentCode),
	}
	convert(narrow.Dim[:], h.Dim[:])
	convert(narrow.Pixdim[:], h.Pixdim[:])
	convert(narrow.Quatern[:], h.Quatern[:])
	convert(narrow.Qoffset[:], h.Qoffset[:])
	for i := range h.Srow {
		convert(narrow.Srow[i][:], h.Srow[i][:])
	}
	return narrow
}

func convert[To, From int16 | int64 | float32 | float64](to []To, from []From) {
	for i, value := range from {
		to[i] = To(value)
	}
}
