package orchestrator

import (
	"cmp"
	"maps"
	"strings"
	"sync"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
)

// A cost is what a build from an empty tree took.
type cost struct {
	Duration   time.Duration
	PeakMemory int64 // of its largest process
	Compiles   int
}

// A history remembers each recipe's last cost, for all build directories.
type history struct {
	path         string
	mu           sync.Mutex
	known, added map[string]cost
}

func loadHistory(store cache.Cache) *history {
	h := &history{path: store.Path("build-history"), added: map[string]cost{}}
	h.known, _ = fsx.ReadJSON[map[string]cost](h.path)
	return h
}

func variantOf(node *recipes.Node) string {
	return strings.Join(append([]string{node.Name, node.BuildType}, node.GPUTargets...), " ")
}

func (h *history) of(node *recipes.Node) cost {
	return cmp.Or(h.known[variantOf(node)], h.known[node.Name])
}

func (h *history) set(node *recipes.Node, took cost) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.added[variantOf(node)], h.added[node.Name] = took, took
}

// save adds to what is in the file now, since other runs share it.
func (h *history) save() {
	all := map[string]cost{}
	latest, _ := fsx.ReadJSON[map[string]cost](h.path)
	maps.Copy(all, latest)
	maps.Copy(all, h.added)
	_ = fsx.WriteJSON(h.path, all)
}
