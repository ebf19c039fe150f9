package m3z

import (
	"bytes"
	"testing"

	"atlasd/internal/format/mgh"
)

// The layouts are tested against hand-made files in the package transform.

// still has all its nodes at the subject's first voxel.
func still() *Morph {
	space := mgh.Space{Grid: mgh.Conformed[float64]().Grid([3]int{2, 2, 2})}
	return &Morph{Nodes: space.Size, Spacing: 1, Subject: space, Atlas: space, Position: [3][]float32{make([]float32, 8), make([]float32, 8), make([]float32, 8)}}
}

func encoded(t testing.TB, m *Morph) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := m.Write(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestANodeAtTheOriginStaysValid(t *testing.T) {
	m, err := Read(bytes.NewReader(encoded(t, still())), 1<<20)
	if err != nil || !(m.Position[0][0] < 1e-5) {
		t.Errorf("got %+v, %v", m, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(encoded(f, still()))
	f.Fuzz(func(t *testing.T, content []byte) {
		if m, err := Read(bytes.NewReader(content), int64(len(content))); err == nil && len(m.Position[2]) != m.len() {
			t.Errorf("read %+v", m)
		}
	})
}

func FuzzFromWarp(f *testing.F) {
	_, tags, _ := still().Warp()
	f.Add(tags)
	f.Fuzz(func(t *testing.T, tags []byte) {
		if m, err := FromWarp(still().Nodes, still().Position, tags); err == nil && (m.Spacing < 1 || !m.Subject.Known()) {
			t.Errorf("read %+v", m)
		}
	})
}
