package memory

import (
	"strings"
	"testing"
	"testing/fstest"

	"atlasd/internal/devicetest"
)

func TestCheckGivesTheSize(t *testing.T) {
	gpu, _ := devicetest.Fake(t)
	if err := Check(gpu, "this", 1e9); err != nil {
		t.Error(err)
	}
	if err := Check(gpu, "this", 9e9); err == nil || !strings.Contains(err.Error(), "this needs 9.00 GB of GPU memory, and 4.29 GB") {
		t.Errorf("got %v", err)
	}
}

func TestTheTightestLimitCounts(t *testing.T) {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99 kB\nMemAvailable:   8 kB\n")}}
	if got := systemBytes(root); got != 8192 {
		t.Errorf("the machine has %d bytes", got)
	}
	root["proc/self/cgroup"] = &fstest.MapFile{Data: []byte("0::/a/b\n")}
	root["sys/fs/cgroup/a/b/memory.max"] = &fstest.MapFile{Data: []byte("max\n")}
	root["sys/fs/cgroup/a/memory.max"] = &fstest.MapFile{Data: []byte("5000\n")}
	root["sys/fs/cgroup/a/memory.stat"] = &fstest.MapFile{Data: []byte("anon 1000\nfile 3000\n")}
	if got := systemBytes(root); got != 4000 {
		t.Errorf("the group has %d bytes", got)
	}
}
