package atomicfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback is only a hint. The sync that follows reports any failure.
func startWriteback(file *os.File, offset, bytes int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, bytes, unix.SYNC_FILE_RANGE_WRITE)
}
