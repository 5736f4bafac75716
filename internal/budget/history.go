package budget

import (
	"maps"
	"time"

	"rockbuild/internal/fsx"
)

const (
	historyVersion  = 1
	historyLifetime = 180 * 24 * time.Hour
)

type historyFile struct {
	Version int
	Peaks   map[string]measurement
}

type measurement struct{ Bytes, Time int64 }

// A history holds the peak memory of work that has run before.
type history struct {
	path       string
	old, fresh map[string]measurement // old is read on first use: most runs compile nothing
}

func openHistory(path string) *history {
	return &history{path: path, fresh: map[string]measurement{}}
}

func (h *history) read() map[string]measurement {
	if file, _ := fsx.ReadJSON[historyFile](h.path); file.Version == historyVersion && file.Peaks != nil {
		return file.Peaks
	}
	return map[string]measurement{}
}

// peak returns zero for work that is not known.
func (h *history) peak(key string) int64 {
	if h.old == nil {
		h.old = h.read()
	}
	if m, ok := h.fresh[key]; ok {
		return m.Bytes
	}
	return h.old[key].Bytes
}

func (h *history) record(key string, peak int64) {
	if key != "" && peak > 0 {
		h.fresh[key] = measurement{peak, time.Now().Unix()}
	}
}

// save adds to what other runs have written meanwhile. A failure only costs the next run its estimates.
func (h *history) save() {
	if h.path == "" || len(h.fresh) == 0 {
		return
	}
	peaks := h.read()
	maps.Copy(peaks, h.fresh)
	maps.DeleteFunc(peaks, func(_ string, m measurement) bool { return time.Since(time.Unix(m.Time, 0)) > historyLifetime })
	_ = fsx.WriteJSON(h.path, historyFile{historyVersion, peaks})
}
