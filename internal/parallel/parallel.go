// Package parallel spreads loops over the processor's cores.
package parallel

import (
	"runtime"
	"sync/atomic"
)

// Workers returns the most goroutines that a loop uses.
func Workers() int { return runtime.GOMAXPROCS(0) }

// For calls body for each i in [0, n), handing items out as workers come free.
// worker is below [Workers] and lets body keep scratch space. Which worker gets
// which item varies, so a repeatable sum must be kept by item.
//
// A panic in body is raised again in the caller, where a daemon can recover from it and fail that job alone.
func For(n int, body func(worker, i int)) {
	workers := min(n, Workers())
	if workers <= 1 {
		for i := range n {
			body(0, i)
		}
		return
	}
	// The caller works too, and waits for the items and not for the helpers: on a busy machine they may start late.
	l := &loop{n: n, body: body, done: make(chan struct{})}
	for worker := 1; worker < workers; worker++ {
		go l.work(worker)
	}
	l.work(0)
	<-l.done
	if cause := l.failure.Load(); cause != nil {
		panic(*cause)
	}
}

// Ranges splits [0, n) into as many contiguous ranges as there are workers.
func Ranges(n int, body func(lo, hi int)) {
	parts := min(n, Workers())
	For(parts, func(_, part int) { body(part*n/parts, (part+1)*n/parts) })
}

// Do runs some tasks side by side, as far as there are cores.
func Do(tasks ...func()) { For(len(tasks), func(_, i int) { tasks[i]() }) }

type loop struct {
	n           int
	body        func(worker, i int)
	next, ended atomic.Int64 // items
	done        chan struct{}
	failure     atomic.Pointer[any]
}

func (l *loop) work(worker int) {
	taken := 0
	defer func() {
		if cause := recover(); cause != nil {
			l.failure.CompareAndSwap(nil, &cause)
		}
		// After a panic, the items that nobody has taken are given up.
		ended := int64(taken + max(l.n-int(l.next.Swap(int64(l.n))), 0))
		if ended > 0 && l.ended.Add(ended) == int64(l.n) {
			close(l.done)
		}
	}()
	for i := int(l.next.Add(1)) - 1; i < l.n; i = int(l.next.Add(1)) - 1 {
		taken++
		l.body(worker, i)
	}
}
