package table

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"atlasd/internal/format"
)

// Separators that are not a single character.
const (
	blanks      = ' ' // any run of spaces and tabs
	noSeparator = 0   // one column
)

// sampleRows is how many rows are looked at to find a table's layout.
const sampleRows = 64

// sheet is a text cut into cells. It keeps their places and copies nothing, so
// that a table of millions of cells costs no more allocations than a small one.
type sheet struct {
	text      string
	separator byte
	cells     []span
	rows      []row // without the empty ones
	comments  []string
}

type span struct{ start, end uint32 }

type row struct {
	first, width int32 // in cells; width leaves out empty cells at the end
	line         int32 // from 1
}

// cell returns the content of a cell, which is empty beyond the end of its row.
func (s *sheet) cell(row, column int) string {
	r := s.rows[row]
	if column >= int(r.width) {
		return ""
	}
	return s.content(s.cells[int(r.first)+column])
}

func (s *sheet) content(cell span) string {
	text := strings.TrimSpace(s.text[cell.start:cell.end])
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return strings.TrimSpace(strings.ReplaceAll(text[1:len(text)-1], `""`, `"`))
	}
	return text
}

// commonWidth returns the width that most rows of the sample have, the later
// among equals, and the number of those rows.
func (s *sheet) commonWidth() (width, count int) {
	counts := map[int32]int{}
	for _, r := range s.rows[:min(len(s.rows), sampleRows)] {
		if counts[r.width]++; counts[r.width] >= count {
			width, count = int(r.width), counts[r.width]
		}
	}
	return width, count
}

// findSeparator returns the separator that cuts the most rows alike. Among equals
// the comma comes last, as it may be a decimal mark; blanks may be part of a cell.
func findSeparator(text string) byte {
	var best, fallback byte // the fallback serves a lone column beside empty ones, and lets an error show
	bestCount := 0
	for _, separator := range []byte{'\t', ';', ',', blanks} {
		if separator == blanks && best != noSeparator {
			break
		}
		s := splitter{sheet: sheet{text: text, separator: separator}, cellLimit: maxCells}
		var err error
		for err == nil && len(s.rows) < sampleRows && s.at < len(text) {
			err = s.readLine()
		}
		if slices.ContainsFunc(s.cells, s.tearsQuote) {
			continue
		}
		if width, count := s.commonWidth(); width > 1 && count > bestCount {
			best, bestCount = separator, count
		} else if separator != blanks && (err != nil || s.endsFirstCell()) {
			fallback = separator
		}
	}
	return cmp.Or(best, fallback)
}

var openingQuote = regexp.MustCompile(`[,;\t]"`)

// tearsQuote reports whether a cell ends within quotes that open after another separator, which must then be the true one.
func (s *sheet) tearsQuote(cell span) bool {
	text := s.text[cell.start:cell.end]
	return strings.Count(text, `"`)%2 == 1 && openingQuote.MatchString(text)
}

// endsFirstCell reports whether the separator follows the first cell of the last row.
func (s *sheet) endsFirstCell() bool {
	if len(s.rows) == 0 {
		return false
	}
	end := s.cells[s.rows[len(s.rows)-1].first].end
	return strings.HasPrefix(s.text[end:], string(s.separator))
}

func split(text string, separator byte, cellLimit int) (sheet, error) {
	s := splitter{sheet: sheet{text: text, separator: separator}, cellLimit: cellLimit}
	if separator != blanks {
		expected := strings.Count(text, string(separator)) + strings.Count(text, "\n") + 1
		s.cells = make([]span, 0, min(expected, len(text)/2+1, cellLimit))
	}
	for s.at < len(text) {
		if err := s.readLine(); err != nil {
			return sheet{}, err
		}
	}
	return s.sheet, nil
}

// splitter fills a sheet. Unlike encoding/csv, it takes runs of blanks, old Mac
// line ends, and quotes within a bare cell while still refusing an unclosed one.
type splitter struct {
	sheet
	cellLimit int
	at        int
	line      int32
}

// spreadsheetError matches what a spreadsheet saves for a failed formula, such as #DIV/0!.
var spreadsheetError = regexp.MustCompile(`^#(N/A|N/?V|[A-Z/0]+[!?])`)

func (s *splitter) readLine() error {
	s.line++
	defer s.skipLineEnd()
	switch rest := s.text[s.at:]; {
	case s.isComment(rest):
		s.comments = append(s.comments, strings.Trim(s.restOfLine()[1:], " \t,;"))
	case strings.HasPrefix(rest, "```"), s.at == 0 && strings.HasPrefix(rest, "sep="):
		s.restOfLine()
	default:
		return s.readRow()
	}
	return nil
}

// isComment is strict once rows have begun, where "#3" is more likely a row's name.
func (s *splitter) isComment(rest string) bool {
	if rest[0] != '#' {
		return false
	}
	if len(s.rows) > 0 {
		return len(rest) == 1 || rest[1] == ' ' || isLineEnd(rest[1])
	}
	return !spreadsheetError.MatchString(rest)
}

func (s *splitter) readRow() error {
	r := row{first: int32(len(s.cells)), line: s.line}
	for more := true; more; {
		if len(s.cells) == s.cellLimit {
			return format.Errorf(format.ErrTooLarge, "a table may have %d cells", s.cellLimit)
		}
		cell, err := s.readCell()
		if err != nil {
			return err
		}
		s.cells = append(s.cells, cell)
		if more = s.at < len(s.text) && !isLineEnd(s.text[s.at]); more {
			s.at++
		}
	}
	for len(s.cells) > int(r.first) && s.content(s.cells[len(s.cells)-1]) == "" {
		s.cells = s.cells[:len(s.cells)-1]
	}
	if r.width = int32(len(s.cells)) - r.first; r.width > 0 {
		s.rows = append(s.rows, r)
	}
	return nil
}

// readCell stops at the separator or line end after the cell.
func (s *splitter) readCell() (span, error) {
	text, separator, other := s.text, s.separator, s.separator
	if separator == blanks {
		other = '\t'
	}
	for s.at < len(text) && (text[s.at] == ' ' || text[s.at] == '\t' && separator != '\t') {
		s.at++
	}
	start := s.at
	if s.at < len(text) && text[s.at] == '"' {
		if err := s.skipQuoted(); err != nil {
			return span{}, err
		}
	}
	end := s.at
	for end < len(text) && text[end] != separator && text[end] != other && !isLineEnd(text[end]) {
		end++
	}
	s.at = end
	return span{uint32(start), uint32(end)}, nil
}

func (s *splitter) skipQuoted() error {
	start, opened := s.at, s.line
	for s.at < len(s.text) && s.text[s.at] == '"' { // a doubled quote closes and opens again
		length := strings.IndexByte(s.text[s.at+1:], '"')
		if length < 0 {
			return format.Errorf(format.ErrCorrupt, "a quote in row %d is never closed", opened)
		}
		s.at += length + 2
	}
	lines := strings.Count(s.text[start:s.at], "\n")
	s.line += int32(lines)
	// Two stray quotes would otherwise swallow the rows between them.
	if after := s.text[s.at:]; lines > 0 && after != "" && after[0] != s.separator && !isLineEnd(after[0]) {
		return format.Errorf(format.ErrCorrupt, "a quote in row %d is never closed", opened)
	}
	return nil
}

func (s *splitter) restOfLine() string {
	start := s.at
	for s.at < len(s.text) && !isLineEnd(s.text[s.at]) {
		s.at++
	}
	return s.text[start:s.at]
}

func (s *splitter) skipLineEnd() {
	if strings.HasPrefix(s.text[min(s.at, len(s.text)):], "\r\n") {
		s.at++
	}
	s.at++
}

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }
