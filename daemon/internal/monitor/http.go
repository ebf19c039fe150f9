package monitor

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ServeHealth answers "ok", or 503 with the name of each problem. It tells
// nothing more, so that a probe may ask without the token.
func (m *Monitor) ServeHealth(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	problems := m.Status().Problems
	if len(problems) == 0 {
		fmt.Fprintln(w, "ok")
		return
	}
	w.WriteHeader(http.StatusServiceUnavailable)
	for _, problem := range slices.Sorted(maps.Keys(problems)) {
		fmt.Fprintln(w, problem)
	}
}

// ServeStatus answers with the [Status] as JSON.
func (m *Monitor) ServeStatus(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(m.Status())
}

// Metrics returns the handler for Prometheus.
func (m *Monitor) Metrics() http.Handler {
	return promhttp.HandlerFor(m.metrics.registry, promhttp.HandlerOpts{})
}
