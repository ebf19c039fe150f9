package daemon

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// In a child process the test binary is a daemon or a worker.
const (
	roleVariable = "ATLASD_TEST_ROLE"
	// A child dies as it logs a line with all of these words.
	poisonVariable = "ATLASD_TEST_POISON"
)

func TestMain(m *testing.M) {
	run := map[string]func(context.Context, Config, Hooks) error{"serve": Run, "work": Work}[os.Getenv(roleVariable)]
	if run == nil {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx, must(LoadConfig(os.Args[1])), Hooks{Log: poisonedLog(os.Getenv(poisonVariable))}); err != nil {
		fmt.Println(err)
	}
}

type poisonedLog string

func (poison poisonedLog) Write(line []byte) (int, error) {
	n, err := os.Stderr.Write(line)
	absent := func(word string) bool { return !bytes.Contains(line, []byte(word)) }
	if poison != "" && !slices.ContainsFunc(strings.Fields(string(poison)), absent) {
		syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	return n, err
}

// child is a process that is started again whenever it ends, as systemd would.
type child struct {
	mu       sync.Mutex
	process  *os.Process
	fileSize uint64
	stop     func()
}

func (s *site) spawn(role string, environment ...string) *child {
	c, settings := &child{fileSize: unix.RLIM_INFINITY}, s.save()
	ctx, cancel := context.WithCancel(context.Background())
	var supervising sync.WaitGroup
	supervising.Go(func() {
		every(ctx, Seconds(0.05).duration(), func() {
			cmd := exec.CommandContext(ctx, os.Args[0], settings)
			cmd.Env = append(append(os.Environ(), roleVariable+"="+role), environment...)
			cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
			cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			c.run(cmd, &s.journal)
		})
	})
	c.stop = func() {
		cancel()
		supervising.Wait()
	}
	s.Cleanup(c.stop)
	return c
}

func (c *child) run(cmd *exec.Cmd, log io.Writer) {
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	if cmd.Start() != nil { // it is being stopped
		return
	}
	c.adopt(cmd.Process)
	for lines.Scan() {
		fmt.Fprintln(log, lines.Text())
	}
	c.adopt(nil)
	cmd.Wait()
}

func (c *child) adopt(process *os.Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.process = process
	c.applyLimit()
}

func (c *child) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil {
		c.process.Kill()
	}
}

// setDiskFull makes every write to a file fail, which unlike a small file system needs no privileges.
func (c *child) setDiskFull(full bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fileSize = unix.RLIM_INFINITY; full {
		c.fileSize = 0
	}
	c.applyLimit()
}

func (c *child) applyLimit() {
	if c.process != nil {
		unix.Prlimit(c.process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: c.fileSize, Max: unix.RLIM_INFINITY}, nil)
	}
}
