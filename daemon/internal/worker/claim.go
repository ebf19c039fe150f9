package worker

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"atlasd/daemon/internal/job"
)

var errClaimed = errors.New("another worker has the scan")

// claim is a locked file beside the results, which keeps two workers from one
// scan. Only a worker that dies leaves it behind, so its length counts the
// deaths; a length needs no room on the disk.
type claim struct {
	file   *os.File // nil if the disk is too full even for this
	deaths int
}

func (w *Worker) claim(j job.Job) (*claim, error) {
	var file *os.File
	err := w.options.Readers.Prepare(j.Root)
	if err == nil {
		file, err = os.OpenFile(filepath.Join(j.Root, ".claim-"+j.ID()), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	}
	if isFull(err) {
		return new(claim), nil // the operator still needs the numbers
	}
	if err != nil {
		return nil, err
	}
	// Where the file system has no locks, the queue's lease has to do.
	locked := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != syscall.EWOULDBLOCK
	opened, openedErr := file.Stat()
	// Its last holder may have removed the file between our opening and locking it.
	if named, err := os.Stat(file.Name()); !locked || openedErr != nil || err != nil || !os.SameFile(opened, named) {
		file.Close()
		return nil, errClaimed
	}
	return &claim{file, int(opened.Size())}, nil
}

// begin counts the attempt as a death until it is released.
func (c *claim) begin() {
	if c.file != nil {
		c.file.Truncate(int64(c.deaths + 1))
	}
}

func (c *claim) release() {
	if c.file != nil {
		os.Remove(c.file.Name())
	}
	c.abandon()
}

// excuse gives up the claim with the count as it was.
func (c *claim) excuse() {
	if c.file != nil {
		c.file.Truncate(int64(c.deaths))
	}
	c.abandon()
}

// abandon gives up the claim as a death would.
func (c *claim) abandon() {
	if c.file != nil {
		c.file.Close()
	}
}
