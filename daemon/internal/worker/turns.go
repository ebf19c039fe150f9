package worker

import (
	"context"
	"sync"
	"time"

	"atlasd/device"
)

// turns lets one job at a time use a device. Urgent work goes first, and
// interrupts other work, which then starts again.
type turns struct {
	mu        sync.Mutex
	free      *sync.Cond
	urgent    int                // that wait or have the turn
	since     time.Time          // of the turn under way, or zero
	interrupt context.CancelFunc // ends that turn, if it is not urgent
}

func newTurns() *turns {
	t := new(turns)
	t.free = sync.NewCond(&t.mu)
	return t
}

// take calls work in its turn, and again if it is interrupted.
func (t *turns) take(ctx context.Context, urgent bool, work func(context.Context) error) error {
	for {
		turn, interrupt := context.WithCancel(ctx)
		t.begin(urgent, interrupt)
		err := work(turn)
		t.end(urgent)
		interrupted := turn.Err() != nil && ctx.Err() == nil
		interrupt()
		if err == nil || !interrupted || device.IsFault(err) {
			return err
		}
	}
}

func (t *turns) begin(urgent bool, interrupt context.CancelFunc) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if urgent {
		t.urgent++
		if t.interrupt != nil {
			t.interrupt()
		}
	}
	for !t.since.IsZero() || !urgent && t.urgent > 0 {
		t.free.Wait()
	}
	t.since = time.Now()
	if !urgent {
		t.interrupt = interrupt
	}
}

func (t *turns) end(urgent bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if urgent {
		t.urgent--
	}
	t.since, t.interrupt = time.Time{}, nil
	t.free.Broadcast()
}

// held returns the age of the turn under way.
func (t *turns) held() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.since.IsZero() {
		return 0
	}
	return time.Since(t.since)
}
