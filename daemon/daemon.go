// Package daemon is the service: it watches folders, turns each scan into a
// result folder, and serves the console page. [Work] adds workers to it, and
// [Submit] gives it a group's scans.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"atlasd/daemon/internal/confine"
	"atlasd/daemon/internal/console"
	"atlasd/daemon/internal/dispatch"
	"atlasd/daemon/internal/job"
	"atlasd/daemon/internal/live"
	"atlasd/daemon/internal/monitor"
	"atlasd/daemon/internal/queue"
	"atlasd/daemon/internal/watch"
	"atlasd/internal/pipeline"
)

// service is a running daemon.
type service struct {
	*process
	monitor    *monitor.Monitor
	server     *queue.Server // nil with a site's own
	console    *console.Console
	dispatcher *dispatch.Dispatcher
	watcher    *watch.Watcher
	live       *live.Service
	arriving   map[string]*arrival // by scan id; for the watcher's goroutine
	url        string
	published  bool // the state folder holds the url
}

// Run serves until the context ends. Unfinished work is taken up by the next
// run with the same state folder. It sets the process's umask and its collector's pace.
func Run(ctx context.Context, config Config, hooks Hooks) error {
	return runProcess(config, hooks, func(p *process) error {
		s := &service{process: p, monitor: monitor.New(pipeline.Version()), arriving: map[string]*arrival{}}
		p.log = s.monitor.CountTroubles(p.log)
		if err := p.config.checkForDaemon(); err != nil {
			return err
		}
		lock, err := s.prepareFolders()
		if err != nil {
			return err
		}
		defer lock.Close()
		if err := s.run(ctx); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

func (c Config) checkForDaemon() error {
	if c.Out == "" {
		return errors.New("there is no folder for results: set out")
	}
	if len(c.Watch)+len(c.Submit.Inputs) == 0 {
		return errors.New("there is no folder to take scans from: set watch")
	}
	for _, folder := range c.Watch {
		if (confine.Folders{c.Out, c.stateDir()}).Hold(folder) {
			return fmt.Errorf("the watched folder %s lies in the folder for results or state", folder)
		}
	}
	return nil
}

// prepareFolders returns a file whose lock keeps other daemons from the state.
func (s *service) prepareFolders() (*os.File, error) {
	for _, dir := range []string{s.config.Out, s.config.stateDir(), s.config.queueDir()} {
		if err := s.readers.Prepare(dir); err != nil {
			return nil, err
		}
	}
	lock, err := os.OpenFile(filepath.Join(s.config.stateDir(), "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil && syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		lock.Close()
		return nil, fmt.Errorf("another daemon is using the state folder %s", s.config.stateDir())
	}
	return lock, err
}

func (s *service) run(ctx context.Context) error {
	listener, err := s.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	closeQueue, err := s.openQueue()
	if err != nil {
		return err
	}
	defer closeQueue()
	if err := s.startWorker(ctx, func(news job.News) { s.hear(ctx, news) }); err != nil {
		return err
	}
	defer s.worker.Close()
	if s.live, err = live.New(live.Options{Settings: s.config.Live, Device: s.config.Device, Atlas: s.atlas, Log: s.log}); err != nil {
		return err
	}
	defer s.live.Close()
	if err := s.openConsole(listener); err != nil {
		return err
	}
	if err := s.resume(); err != nil {
		return err
	}
	if err := hear(s.queue, func(news job.News) { s.hear(ctx, news) }); err != nil {
		return err
	}

	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return s.serve(ctx, listener) })
	running.Go(func() error { return s.watcher.Run(ctx, func(e watch.Event) error { return s.arrive(ctx, e) }) })
	for _, task := range []func(){
		func() { s.worker.Run(ctx, s.queue) },
		func() { s.reconcile(ctx) },
		func() { s.expire(ctx) },
	} {
		running.Go(func() error {
			task()
			return nil
		})
	}
	s.url = localURL(listener)
	s.publishURL()
	s.attend(ctx, s.url, duties{s.tick, s.heartbeat, Config.checkForDaemon, s.watchAnew})
	return running.Wait()
}

func (s *service) openQueue() (closeAll func(), err error) {
	if s.config.Queue.URL != "" && s.config.Queue.Listen == "" {
		s.queue, err = s.config.dial()
		return func() { s.queue.Close() }, err
	}
	if s.server, err = queue.Serve(s.config.queueDir(), s.config.Queue.Listen, s.config.Queue.Access); err != nil {
		return nil, err
	}
	if s.queue, err = s.server.Connect(s.config.Queue.Lease.duration()); err != nil {
		s.server.Close()
		return nil, err
	}
	return func() {
		s.queue.Close()
		s.server.Close()
	}, nil
}

// resume opens the state of the dispatcher and the watcher.
func (s *service) resume() (err error) {
	state := s.config.stateDir()
	s.dispatcher, err = dispatch.Open(dispatch.Options{
		Queue: s.queue, State: filepath.Join(state, "jobs"), Root: s.config.Out, HashNames: s.config.HashNames,
		Observe: s.observe, Bypass: s.worker.Offer,
	})
	if err != nil {
		return err
	}
	if err := s.showRecent(); err != nil {
		return err
	}
	arrival := s.config.Arrival
	s.watcher, err = watch.New(watch.Config{
		Folders: s.config.Watch, Ignore: []string{s.config.Out, state}, Ledger: filepath.Join(state, "seen"), Rules: s.config.Series,
		Poll: arrival.Poll.duration(), Settle: arrival.Settle.duration(),
		Silence: arrival.Silence.duration(), Patience: arrival.Patience.duration(),
	})
	return err
}
