// Package memory refuses work that a device has no room for, before any is taken.
package memory

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"regexp"
	"runtime/metrics"
	"strconv"

	"atlasd/device"
)

// smallBytes is not worth asking the system about.
const smallBytes = 16 << 20

// Check returns an error that gives both sizes if the device has fewer bytes free.
func Check(dev *device.Device, what string, bytes int) error {
	if bytes <= smallBytes {
		return nil
	}
	free, kind := Available(dev), "memory"
	if stream := dev.Stream(); stream != nil {
		if err := stream.Err(); err != nil {
			return err
		}
		kind = "GPU memory"
	}
	if bytes > free {
		return fmt.Errorf("%s needs %.2f GB of %s, and %.2f GB are free", what, float64(bytes)/1e9, kind, float64(free)/1e9)
	}
	return nil
}

// Available returns the bytes that could still be taken. Only Linux tells how
// many the host has; elsewhere there seems to be no limit.
func Available(dev *device.Device) int {
	if stream := dev.Stream(); stream != nil {
		return stream.AvailableBytes()
	}
	idleHeap := []metrics.Sample{{Name: "/memory/classes/heap/free:bytes"}}
	metrics.Read(idleHeap)
	return systemBytes(os.DirFS("/")) + int(idleHeap[0].Value.Uint64())
}

// systemBytes returns the least room left in the machine and in the control groups around this process.
func systemBytes(root fs.FS) int {
	find := func(file, pattern string) string {
		text, _ := fs.ReadFile(root, file) // a file that is missing sets no limit
		if match := regexp.MustCompile("(?m)^" + pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return ""
	}
	free := math.MaxInt / 2
	if kB, err := strconv.Atoi(find("proc/meminfo", `MemAvailable:\s+(\d+)`)); err == nil {
		free = kB << 10
	}
	for group := path.Join("sys/fs/cgroup", find("proc/self/cgroup", `0::(.*)`)); group != "."; group = path.Dir(group) {
		if limit, err := strconv.Atoi(find(group+"/memory.max", `(\d+)`)); err == nil {
			used, _ := strconv.Atoi(find(group+"/memory.stat", `anon (\d+)`)) // the page cache gives way
			free = min(free, max(limit-used, 0))
		}
	}
	return free
}
