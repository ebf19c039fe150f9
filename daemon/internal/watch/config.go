package watch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"atlasd/internal/series"
)

// Config says what to watch. A duration of 0 stands for its default.
type Config struct {
	Folders []string
	// Ignore lists folders that may lie inside those and are not input.
	Ignore []string
	// Ledger is the file that remembers across restarts what has been handed over, or "".
	Ledger string
	Rules  series.Rules

	// Poll is the time between looks at the folders in recent use.
	Poll time.Duration
	// Settle is how long a file must rest if it may have been sized before it was filled.
	Settle time.Duration
	// Silence ends a series whose files do not say how many they are.
	Silence time.Duration
	// Patience is how long a short file, or a series that lacks slices, must rest before it has failed.
	Patience time.Duration
}

func (c Config) withDefaults() Config {
	c.Poll = cmp.Or(c.Poll, 200*time.Millisecond)
	c.Settle = cmp.Or(c.Settle, 100*time.Millisecond)
	c.Patience = cmp.Or(c.Patience, time.Minute)
	c.Silence = cmp.Or(c.Silence, min(10*time.Second, c.Patience))
	return c
}

// stall is how long a series rests before what it lacks is shown, or it is skipped.
func (c Config) stall() time.Duration { return c.Silence / 5 }

// checkFolders returns the folders as absolute paths, each once.
func checkFolders(folders, ignore []string) (checked []string, err error) {
	for _, folder := range folders {
		if folder, err = filepath.Abs(folder); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(checked, func(other string) bool { return resolve(other) == resolve(folder) }) {
			continue
		}
		for _, other := range checked {
			if isWithin(resolve(other), resolve(folder)) || isWithin(resolve(folder), resolve(other)) {
				return nil, fmt.Errorf("of the watched folders %s and %s one lies inside the other; subfolders are watched anyway", other, folder)
			}
		}
		if slices.ContainsFunc(ignore, func(other string) bool { return resolve(other) == resolve(folder) }) {
			return nil, fmt.Errorf("the watched folder %s is also where results or state go; give those a folder of their own", folder)
		}
		checked = append(checked, folder)
	}
	return checked, nil
}

// resolve returns an absolute path without links, as far as it exists.
func resolve(path string) string {
	path, _ = filepath.Abs(path) // fails only without a working directory, and then so does all else
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// isWithin reports whether a clean path is a folder or lies below it.
func isWithin(folder, path string) bool {
	rest, found := strings.CutPrefix(path, strings.TrimSuffix(folder, "/"))
	return found && (rest == "" || rest[0] == '/')
}
