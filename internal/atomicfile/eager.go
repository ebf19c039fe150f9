package atomicfile

import "os"

// eagerWriter sends a large file on its way to the disk while it is being made, which leaves the final sync little to wait for.
type eagerWriter struct {
	file          *os.File
	written, sent int64
}

func (w *eagerWriter) Write(content []byte) (int, error) {
	const stretchBytes = 2 << 20
	n, err := w.file.Write(content)
	if w.written += int64(n); w.written-w.sent >= stretchBytes {
		startWriteback(w.file, w.sent, w.written-w.sent)
		w.sent = w.written
	}
	return n, err
}
