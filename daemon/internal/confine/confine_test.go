package confine

import (
	"errors"
	"os"
	"testing"
)

func TestFoldersHoldOnlyWhatLiesBelowThem(t *testing.T) {
	top := t.TempDir()
	if err := errors.Join(
		os.MkdirAll(top+"/in/sub", 0o700), os.MkdirAll(top+"/out/deep", 0o700),
		os.Symlink(top+"/out/deep", top+"/in/exit"), os.Symlink("sub", top+"/in/short"),
		os.Symlink("in", top+"/alias"), os.Symlink("loop", top+"/in/loop"), os.Symlink(top+"/out/new", top+"/in/dangling"),
	); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{
		"/in": true, "/in/sub/new/file": true, "/in/short/file": true, "/alias/sub": true, "/later/file": true,
		"": false, "/inner": false, "/in/../out": false, "/in/exit": false, "/in/exit/new/file": false,
		"/in/exit/../sub": false, "/in/loop/file": false, "/in/dangling": false, "/in/dangling/file": false,
	} {
		if got := (Folders{top + "/alias", top + "/later"}).Hold(top+"/in", top+path); got != want {
			t.Errorf("%s: %v", path, got)
		}
	}
	if (Folders{top}).Hold("relative") || (Folders{}).Hold(top) {
		t.Error("a relative path is held, or one by no folder")
	}
}
