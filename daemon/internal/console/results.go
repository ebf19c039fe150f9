package console

import (
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// openFolder opens a result folder as a root, which neither ".." nor a link can leave.
func (c *Console) openFolder(folder string) (*os.Root, error) {
	if path.Clean(folder) == "." {
		return nil, fs.ErrNotExist
	}
	results, err := os.OpenRoot(c.options.Results)
	if err != nil {
		return nil, err
	}
	defer results.Close()
	return results.OpenRoot(filepath.FromSlash(folder))
}

// readTargets returns nil if there are none, as for a run.
func (c *Console) readTargets(folder string) []byte {
	root, err := c.openFolder(folder)
	if err != nil {
		return nil
	}
	defer root.Close()
	content, _ := root.ReadFile("targets.json")
	return content
}

// isServed leaves out links, devices, subfolders, and the hidden files of a write in progress.
func isServed(root *os.Root, name string) (fs.FileInfo, bool) {
	if strings.HasPrefix(name, ".") || strings.ContainsAny(name, `/\`) {
		return nil, false
	}
	info, err := root.Lstat(name)
	return info, err == nil && info.Mode().IsRegular()
}

type listedFile struct {
	Name     string    `json:"name"`
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified"`
}

func (c *Console) serveListing(w http.ResponseWriter, r *http.Request) {
	root, err := c.openFolder(c.folder(r.PathValue("id")))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer root.Close()
	found, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		http.Error(w, "the result folder cannot be read", http.StatusInternalServerError)
		return
	}
	files := []listedFile{}
	for _, file := range found {
		if info, ok := isServed(root, file.Name()); ok {
			files = append(files, listedFile{file.Name(), info.Size(), info.ModTime()})
		}
	}
	writeJSON(w, files)
}

func (c *Console) serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	file, err := c.openFile(r.PathValue("id"), name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	w.Header().Set("Content-Type", contentType(name))
	http.ServeContent(w, r, name, time.Time{}, file)
}

func (c *Console) openFile(id, name string) (*os.File, error) {
	root, err := c.openFolder(c.folder(id))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if _, ok := isServed(root, name); !ok {
		return nil, fs.ErrNotExist
	}
	return root.Open(name)
}

// contentType never names a kind that a browser would run.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".png":
		return "image/png"
	case ".json":
		return "application/json"
	case ".jsonl", ".txt", ".lta", ".tsv", ".csv":
		return "text/plain; charset=utf-8"
	}
	return "application/octet-stream"
}
