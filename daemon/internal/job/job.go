// Package job defines the messages between those who hand out work and those who do it.
package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"atlasd/daemon/internal/queue"
	"atlasd/daemon/internal/watch"
	"atlasd/internal/series"
	"atlasd/internal/verdict"
)

// Format is the version of jobs and news, in the queue and in the state folder.
const Format = 1

// ErrNewer is a message from a later atlasd.
var ErrNewer = errors.New("newer than this atlasd")

// Job asks for one scan's result folder.
type Job struct {
	Format int        `json:"format"`
	Scan   watch.Scan `json:"scan"`
	// Revision rises whenever the scan's work is to be done again. A job never
	// replaces the result of a later one, so they may be delivered in any order.
	Revision int        `json:"revision"`
	Lane     queue.Lane `json:"lane"`
	// Submitted tells a researcher's job from that of a watched folder.
	Submitted bool `json:"submitted,omitempty"`

	Root string `json:"root"` // the folder of results
	Name string `json:"name"` // this result's folder below it

	Refusal Refusal `json:"refusal,omitzero"`
	T1      T1      `json:"t1,omitzero"`
	// Held says that the job waits for a T1 of its exam, and is not in the queue yet.
	Held bool `json:"held,omitempty"`
}

// Refusal is the verdict on a scan that is not to be aligned.
type Refusal struct {
	Verdict verdict.Verdict `json:"verdict"`
	Reason  string          `json:"reason"`
}

// RefusalOf returns the verdict that the watcher has given.
func RefusalOf(e watch.Rejected) Refusal {
	if e.Skipped {
		return Refusal{verdict.Skipped, e.Reason}
	}
	return Refusal{verdict.Failed, e.Reason}
}

// T1 points to the result through which another scan of the exam reaches the atlas.
type T1 struct {
	ID    string `json:"id"`
	Input string `json:"input"`
	Dir   string `json:"dir"`
}

var validID = regexp.MustCompile(`^[0-9A-Za-z]{1,64}$`)

// Decode reads what [Job.Encode] wrote.
func Decode(content []byte) (Job, error) {
	var j Job
	if err := decode(content, &j); err != nil {
		return j, err
	}
	var damage error
	j = j.withPaths(func(quoted string) string {
		path, err := strconv.Unquote(`"` + quoted + `"`)
		damage = cmp.Or(damage, err)
		return path
	})
	if damage != nil || !validID.MatchString(j.ID()) || !filepath.IsLocal(j.Name) {
		return j, errors.New("the job has a bad id or path")
	}
	return j, nil
}

// Encode returns the job as a message.
func (j Job) Encode() ([]byte, error) {
	j.Format = Format
	// JSON would spoil a file name that is not UTF-8, as those from old Windows shares are not.
	return json.Marshal(j.withPaths(func(path string) string {
		quoted := strconv.Quote(path)
		return quoted[1 : len(quoted)-1]
	}))
}

func (j Job) withPaths(change func(string) string) Job {
	j.Scan.Files = slices.Clone(j.Scan.Files)
	for i, file := range j.Scan.Files {
		j.Scan.Files[i] = change(file)
	}
	for _, path := range []*string{&j.Root, &j.Name, &j.T1.Dir, &j.Scan.Name, &j.Scan.Folder} {
		*path = change(*path)
	}
	return j
}

func decode(content []byte, message any) error {
	var header struct{ Format int }
	if err := json.Unmarshal(content, &header); err != nil {
		return err
	}
	if header.Format > Format {
		return fmt.Errorf("format %d is %w, which reads format %d", header.Format, ErrNewer, Format)
	}
	return json.Unmarshal(content, message)
}

// ID names the scan in logs, from its first file to its last result.
func (j Job) ID() string { return j.Scan.ID }

// Dir returns the result folder.
func (j Job) Dir() string { return filepath.Join(j.Root, filepath.FromSlash(j.Name)) }

// Key names this very request, of all that are ever made for the scan.
func (j Job) Key() string {
	return digest(j.ID(), strconv.Itoa(j.Revision), j.Dir(), j.Input(), j.Scan.Stamp, j.T1.ID, j.T1.Input)
}

// Input sums up what the result depends on, apart from the T1 and the settings.
func (j Job) Input() string {
	return digest(j.Scan.Fingerprint, string(j.Scan.Kind), j.Scan.Doubt, string(j.Refusal.Verdict), j.Refusal.Reason)
}

// Aligns reports whether the scan is to be aligned, and not only given a verdict.
func (j Job) Aligns() bool { return j.Refusal == Refusal{} }

// IsT1 reports whether other scans may be paired with this one.
func (j Job) IsT1() bool { return j.Scan.Exam != "" && j.Scan.Kind == series.T1 }

// NeedsT1 reports whether the scan is to be paired with a T1 of its exam.
func (j Job) NeedsT1() bool { return j.Scan.Exam != "" && j.Scan.Kind != series.T1 && j.Aligns() }

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}
