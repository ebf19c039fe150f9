package dicom

import (
	"math"
	"strconv"
	"strings"

	"atlasd/geom"
)

// maxText bounds the values that are read as text or numbers. The longest in use has 16 numbers.
const maxText = 1024

func (el element) present() bool { return len(el.bytes) > 0 }

// first returns the first of the elements that has a value.
func first(candidates ...element) element {
	for _, el := range candidates {
		if el.present() {
			return el
		}
	}
	return element{}
}

// text returns the value as UTF-8. What is not UTF-8 already is taken as Latin-1.
func (el element) text() string {
	raw := el.bytes[:min(len(el.bytes), maxText)]
	text := string(raw)
	if strings.ToValidUTF8(text, "") != text {
		runes := make([]rune, len(raw))
		for i, b := range raw {
			runes[i] = rune(b)
		}
		text = string(runes)
	}
	return strings.Trim(text, " \x00")
}

// words returns the parts of a value that has several.
func (el element) words() []string {
	words := strings.Split(el.text(), `\`)
	for i := range words {
		words[i] = strings.TrimSpace(words[i])
	}
	return words
}

// numbers returns the values, or nil unless all are finite numbers. vr is the
// type to assume where the file does not say.
func (el element) numbers(vr string) (values []float64) {
	if stated := string(el.vr[:]); el.vr[0] != 0 && stated != "UN" {
		vr = stated
	}
	if vr == "DS" || vr == "IS" {
		values = parseDecimals(el.words())
	} else {
		values = el.binaryNumbers(vr)
	}
	for _, v := range values {
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
	}
	return values
}

func parseDecimals(words []string) []float64 {
	values := make([]float64, len(words))
	for i, word := range words {
		var err error
		// Software that follows its locale writes decimal commas.
		if values[i], err = strconv.ParseFloat(strings.Replace(word, ",", ".", 1), 64); err != nil {
			return nil
		}
	}
	return values
}

func (el element) binaryNumbers(vr string) (values []float64) {
	order := el.order()
	for b := el.bytes[:min(len(el.bytes), maxText)]; ; {
		switch {
		case vr == "US" && len(b) >= 2:
			values, b = append(values, float64(order.Uint16(b))), b[2:]
		case vr == "SS" && len(b) >= 2:
			values, b = append(values, float64(int16(order.Uint16(b)))), b[2:]
		case vr == "UL" && len(b) >= 4:
			values, b = append(values, float64(order.Uint32(b))), b[4:]
		case vr == "SL" && len(b) >= 4:
			values, b = append(values, float64(int32(order.Uint32(b)))), b[4:]
		case vr == "FL" && len(b) >= 4:
			values, b = append(values, float64(math.Float32frombits(order.Uint32(b)))), b[4:]
		case vr == "FD" && len(b) >= 8:
			values, b = append(values, math.Float64frombits(order.Uint64(b))), b[8:]
		default:
			return values
		}
	}
}

// number returns the first value, or 0.
func (el element) number(vr string) float64 {
	if values := el.numbers(vr); len(values) > 0 {
		return values[0]
	}
	return 0
}

func (el element) integer(vr string) int { return toInt(el.number(vr)) }

// toInt keeps a number within 32 bits, so that products of two cannot overflow.
func toInt(v float64) int { return int(max(math.MinInt32, min(v, math.MaxInt32))) }

// rasFromLPS is the one place where DICOM's axes become ours. It takes three values.
func rasFromLPS(v []float64) geom.Vec { return geom.Vec{0 - v[0], 0 - v[1], v[2]} }
