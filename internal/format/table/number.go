package table

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// decimalMark is how a column writes fractions.
type decimalMark byte

const (
	// unproven takes the point, and refuses "1,234", which is a different number in London and in Paris.
	unproven decimalMark = 0
	point    decimalMark = '.'
	comma    decimalMark = ','
)

var (
	groupedWithPoint = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?$`)
	groupedWithComma = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([. '’]\d{3})+(,\d+)?$`)
)

// parse returns the finite number that a cell holds.
func (m decimalMark) parse(cell string) (float64, bool) {
	if value, ok := m.parsePlain(cell); ok {
		return value, true
	}
	// As typeset, or typed on an East Asian keyboard.
	cell = strings.ReplaceAll(norm.NFKC.String(cell), "−", "-")
	if m == point && groupedWithPoint.MatchString(cell) || m == comma && groupedWithComma.MatchString(cell) {
		cell = strings.Map(func(r rune) rune {
			if r != rune(m) && strings.ContainsRune("., '’", r) {
				return -1
			}
			return r
		}, cell)
	}
	return m.parsePlain(cell)
}

// parsePlain keeps from strconv what it would take for infinity, NaN or hexadecimal.
func (m decimalMark) parsePlain(cell string) (float64, bool) {
	mark, at := byte(cmp.Or(m, point)), -1
	for i := range len(cell) {
		switch c := cell[i]; {
		case c-'0' <= 9:
		case c == mark:
			at = i
		case c != '-' && c != '+' && c != 'e' && c != 'E':
			return 0, false
		}
	}
	if m == comma && at >= 0 {
		cell = cell[:at] + "." + cell[at+1:]
	}
	value, err := strconv.ParseFloat(cell, 64)
	return value, err == nil
}

// evidence returns the only mark with which a cell is a number. For a cell that
// is one with either, such as "1.234", it returns the character in doubt.
func evidence(cell string) (proven, doubted decimalMark) {
	at := strings.IndexAny(cell, ".,")
	if at < 0 {
		return unproven, unproven
	}
	_, withPoint := point.parse(cell)
	_, withComma := comma.parse(cell)
	switch {
	case withPoint && withComma:
		return unproven, decimalMark(cell[at])
	case withPoint:
		return point, unproven
	case withComma:
		return comma, unproven
	}
	return unproven, unproven
}

// findDecimalMarks lets each column's first telling cell decide. A column without
// one goes by the others, and by semicolons, which come with decimal commas.
func (t *Table) findDecimalMarks() {
	t.marks = make([]decimalMark, t.columns)
	if !strings.Contains(t.text, ",") || t.separator == ',' && !strings.Contains(t.text, `"`) {
		return
	}
	inDoubt := make([]decimalMark, t.columns)
	for row := range t.rows {
		for column, mark := range t.marks[:t.rows[row].width] {
			if mark == unproven {
				proven, doubted := evidence(t.cell(row, column))
				t.marks[column], inDoubt[column] = proven, cmp.Or(inDoubt[column], doubted)
			}
		}
	}
	points, commas, semicolons := slices.Contains(t.marks, point), slices.Contains(t.marks, comma), t.separator == ';'
	for column, mark := range t.marks {
		switch {
		case mark != unproven:
		case points && !commas:
			t.marks[column] = point
		case points:
		case inDoubt[column] == comma && (commas || semicolons):
			t.marks[column] = comma
		case commas && semicolons: // commas alone may be those of a list, as "1,2" beside onsets of "12.028"
			t.marks[column] = comma
		}
	}
}

// kind is what a cell looks like, before its column's decimal mark is known.
type kind int

const (
	absent kind = iota // missing, infinite, or a spreadsheet's error
	number
	word
	kinds
)

func kindOf(cell string) kind {
	if _, ok := point.parse(cell); ok {
		return number
	}
	if _, ok := comma.parse(cell); ok {
		return number
	}
	if isMissing(cell) || isInfinite(cell) {
		return absent
	}
	return word
}

func isMissing(cell string) bool {
	switch strings.ToLower(cell) {
	case "", "n/a", "na", "nan", "-nan", "null", "-", "?":
		return true
	}
	return spreadsheetError.MatchString(cell)
}

func isInfinite(cell string) bool {
	cell = strings.TrimLeft(cell, "+-")
	return strings.EqualFold(cell, "inf") || strings.EqualFold(cell, "infinity")
}

func whyNotNumber(cell string, mark decimalMark) string {
	switch {
	case cell == "":
		return "the value is missing"
	case isMissing(cell):
		return fmt.Sprintf("the value is missing (%.40q)", cell)
	case kindOf(cell) != number:
		return fmt.Sprintf("%.40q is not a finite number", cell)
	case mark == unproven:
		return fmt.Sprintf("%.40q is ambiguous; save the table with decimal points and no thousands separators", cell)
	}
	return fmt.Sprintf("%.40q does not use %q as its decimal mark, as other values do", cell, rune(mark))
}
