package job

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"atlasd/daemon/internal/watch"
	"atlasd/internal/series"
)

func example(name string) Job {
	return Job{Format: Format, Revision: 1, Root: "/out", Name: "x" + name,
		Scan: watch.Scan{ID: "ab12", Name: name, Source: series.Source{Files: []string{"/in/" + name}}}}
}

func TestAnyFileNameSurvivesTheQueue(t *testing.T) {
	for _, name := range []string{"plain", "Jörg", "J\xf6rg", `a"b\n`, "line\nbreak"} {
		message, _ := example(name).Encode()
		if got, err := Decode(message); err != nil || !reflect.DeepEqual(got, example(name)) {
			t.Errorf("%q came back as %+v, %v", name, got, err)
		}
	}
}

func TestNewerMessagesAreRefusedByName(t *testing.T) {
	message := []byte(`{"format": 2, "scan": "of another shape"}`)
	_, jobErr := Decode(message)
	_, newsErr := DecodeNews(message)
	if !errors.Is(jobErr, ErrNewer) || !errors.Is(newsErr, ErrNewer) || !strings.Contains(jobErr.Error(), "format 2") {
		t.Error(jobErr, newsErr)
	}
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"a", "/../../b"} {
		message, _ := example(name).Encode()
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		j, err := Decode(message)
		if j.Root = "/out"; err == nil && (!strings.HasPrefix(j.Dir(), "/out") || strings.ContainsAny(j.ID(), "/.")) {
			t.Errorf("accepted %+v", j)
		}
	})
}
