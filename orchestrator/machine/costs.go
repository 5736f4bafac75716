package machine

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

// A Cost is what a build from an empty tree took.
type Cost struct {
	Duration   time.Duration
	PeakMemory int64 // of its largest process
	Compiles   int
}

// Costs remembers each recipe's last cost, for all build directories.
type Costs struct {
	path         string
	mu           sync.Mutex
	known, added map[string]Cost
}

func loadCosts(store cache.Cache) *Costs {
	h := &Costs{path: store.Path("build-history"), added: map[string]Cost{}}
	h.known, _ = fsx.ReadJSON[map[string]Cost](h.path)
	return h
}

func variantOf(node *recipes.Node) string {
	return strings.Join(append([]string{node.Name, node.BuildType}, node.GPUTargets...), " ")
}

// Of is zero for a recipe that was never built.
func (h *Costs) Of(node *recipes.Node) Cost {
	return cmp.Or(h.known[variantOf(node)], h.known[node.Name])
}

// Set notes a build.
func (h *Costs) Set(node *recipes.Node, took Cost) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.added[variantOf(node)], h.added[node.Name] = took, took
}

// Save adds to what is in the file now, since other runs share it.
func (h *Costs) Save() {
	all := map[string]Cost{}
	latest, _ := fsx.ReadJSON[map[string]Cost](h.path)
	maps.Copy(all, latest)
	maps.Copy(all, h.added)
	_ = fsx.WriteJSON(h.path, all)
}
