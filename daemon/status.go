package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"atlasd/daemon/internal/monitor"
)

// Status is how a daemon is doing.
type Status = monitor.Status

// ReadStatus asks the daemon that runs with these settings.
func ReadStatus(ctx context.Context, config Config) (status Status, err error) {
	token, err := config.consoleToken()
	if err != nil {
		return status, err
	}
	url, err := config.consoleURL()
	if err != nil {
		return status, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/status", nil)
	if err != nil {
		return status, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return status, fmt.Errorf("no daemon answers: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return status, fmt.Errorf("%s answers %s", url, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&status)
	switch {
	case status.Format > monitor.Format:
		return status, fmt.Errorf("the daemon's status has format %d, newer than this atlasd reads", status.Format)
	case err != nil || status.Format == 0:
		return status, fmt.Errorf("what answers at %s is not atlasd", url)
	}
	return status, nil
}

func (c Config) consoleURL() (string, error) {
	listen := c.Console.Listen
	if c.stateDir() != "" && (listen == "" || strings.HasSuffix(listen, ":0")) {
		url, err := os.ReadFile(filepath.Join(c.stateDir(), urlFile))
		if err != nil {
			return "", fmt.Errorf("cannot find the daemon: %w", err)
		}
		return string(url), nil
	}
	for _, everywhere := range []string{":", "0.0.0.0:", "[::]:"} {
		if port, ok := strings.CutPrefix(listen, everywhere); ok {
			listen = "127.0.0.1:" + port
		}
	}
	return "http://" + cmp.Or(strings.TrimPrefix(listen, "http://"), DefaultListen), nil
}
