// Package console serves the operator's page and the HTTP API behind it.
package console

import (
	"context"
	"net"
	"net/http"
)

// Options configure a [Console].
type Options struct {
	// Results is the folder below which the result folders lie.
	Results string
	// Listen is the address as bound. Beyond loopback it needs a Token.
	Listen net.Addr
	Token  string
	// Hosts are further names by which browsers may address the daemon.
	Hosts []string
	// Device names the hardware.
	Device string
	// Live serves the event stream of live runs. It may be nil.
	Live http.Handler
}

// Console holds what the page shows, and serves it. Any goroutine may use it.
type Console struct {
	board
	options Options
	guard   guard
	handler http.Handler
	closed  context.Context
	close   context.CancelFunc
}

// New returns a console without scans.
func New(options Options) (*Console, error) {
	guard, err := newGuard(options)
	if err != nil {
		return nil, err
	}
	c := &Console{options: options, guard: guard}
	c.entries, c.frames, c.alerts = map[string]*entry{}, map[string]*entry{}, map[string]string{}
	c.closed, c.close = context.WithCancel(context.Background())

	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", serveAsset)
	routes.HandleFunc("GET /page/", serveAsset)
	routes.HandleFunc("GET /plain", c.servePlain)
	routes.HandleFunc("GET /api/scans", c.serveScans)
	routes.Handle("GET /api/events", c.untilClosed(http.HandlerFunc(c.serveEvents)))
	routes.HandleFunc("GET /results/{id}/{$}", c.serveListing)
	routes.HandleFunc("GET /results/{id}/{file}", c.serveFile)
	if options.Live != nil {
		routes.Handle("GET /api/live", c.untilClosed(options.Live))
	}
	c.handler = c.Guard(routes)
	return c, nil
}

// ServeHTTP serves the page, /api and /results. Its streams need a server without a write timeout.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.handler.ServeHTTP(w, r) }

// Close ends the event streams, for which a server's shutdown would otherwise wait.
func (c *Console) Close() { c.close() }

func (c *Console) untilClosed(stream http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(c.closed, cancel)()
		stream.ServeHTTP(w, r.WithContext(ctx))
	})
}
