package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"atlasd/daemon/internal/console"
	"atlasd/daemon/internal/event"
	"atlasd/internal/atomicfile"
)

// DefaultListen is where the console page is served unless the settings say otherwise.
const DefaultListen = "127.0.0.1:8750"

// urlFile, in the state folder, tells [ReadStatus] where the daemon listens.
const urlFile = "console.url"

func (s *service) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", cmp.Or(s.config.Console.Listen, DefaultListen))
	if s.config.Console.Listen == "" && errors.Is(err, syscall.EADDRINUSE) {
		s.log.Warn(event.PortTaken, zap.String("address", DefaultListen))
		return net.Listen("tcp", "127.0.0.1:0")
	}
	return listener, err
}

func (s *service) openConsole(listener net.Listener) error {
	token, err := s.config.consoleToken()
	if err != nil {
		return err
	}
	s.console, err = console.New(console.Options{
		Results: s.config.Out, Listen: listener.Addr(), Token: token, Hosts: s.config.Console.Hosts,
		Device: s.worker.State().Hardware, Live: s.live,
	})
	return err
}

func (c Config) consoleToken() (string, error) {
	if c.Console.TokenFile == "" {
		return "", nil
	}
	token, err := os.ReadFile(c.Console.TokenFile)
	return strings.TrimSpace(string(token)), err
}

// localURL returns the page's address for this machine.
func localURL(listener net.Listener) string {
	address := listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		return "http://127.0.0.1:" + strconv.Itoa(address.Port)
	}
	return "http://" + address.String()
}

// publishURL may fail, as a full disk must not keep the daemon from starting. Each tick tries again.
func (s *service) publishURL() {
	s.published = s.published || atomicfile.WriteBytes(filepath.Join(s.config.stateDir(), urlFile), []byte(s.url)) == nil
}

func (s *service) serve(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.Handle("/", s.console)
	routes.HandleFunc("GET /healthz", s.monitor.ServeHealth)
	routes.Handle("GET /metrics", s.console.Guard(s.monitor.Metrics()))
	routes.Handle("GET /status", s.console.Guard(http.HandlerFunc(s.monitor.ServeStatus)))
	server := &http.Server{
		Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: event.Adapt(s.log, event.ConsoleError),
	}
	context.AfterFunc(ctx, func() {
		s.console.Close()
		server.Close()
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
