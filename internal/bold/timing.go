package bold

import (
	"encoding/json"
	"fmt"
	"math"
	"os"

	"atlasd/volume"
)

// FrameSeconds returns the time between the volumes of the run at path: the one
// given, unless that is 0, or else its BIDS sidecar's, or else its header's, which
// tools often reset. If the last two disagree, the note says so.
func FrameSeconds(path string, inHeader, given float64) (seconds float64, note string) {
	if given > 0 {
		return given, ""
	}
	var sidecar struct{ RepetitionTime float64 }
	stem, _ := volume.Stem(path)
	content, err := os.ReadFile(stem + ".json")
	if err != nil || json.Unmarshal(content, &sidecar) != nil || sidecar.RepetitionTime <= 0 {
		return inHeader, ""
	}
	if inHeader > 0 && math.Abs(sidecar.RepetitionTime/inHeader-1) > 0.01 {
		note = fmt.Sprintf("the sidecar's %v s between volumes were used, and not the header's %v s", sidecar.RepetitionTime, inHeader)
	}
	return sidecar.RepetitionTime, note
}
