package tomlfile

import (
	"strings"
	"testing"
)

type document struct {
	Format int
	Table  struct{ Size float64 }
}

func TestEditorsMakeNoDifference(t *testing.T) {
	for _, text := range []string{
		"table.size = 2",
		"\ufeff[table]\r\nsize = 2.0\r\n",
		"\xff\xfe" + strings.Join(strings.Split("table.size=2", ""), "\x00") + "\x00",
	} {
		var got document
		if err := Decode([]byte(text), 1, &got); err != nil || got.Table.Size != 2 {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[table]\n\nsise = 2":           `line 3: unknown key "table.sise"`,
		"[table]\nsize = 'two'":         "line 2: cannot decode TOML string into float64",
		"[table]\nsize = 2,5":           "line 2: ",
		"format = 2\nnovelty = 1":       "format 2 is newer",
		strings.Repeat("#", maxBytes+1): "too large",
	} {
		if err := Decode([]byte(text), 1, new(document)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v, want %s", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("format = 1\n[table]\nsize = 2\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		var got document
		if Decode(content, 1, &got) == nil && got.Format > 1 {
			t.Errorf("format %d was read", got.Format)
		}
	})
}
