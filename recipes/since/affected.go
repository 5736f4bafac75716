package since

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
)

// Affected returns the IDs of the nodes of a graph that may differ from those at the revision. before is the graph then, and may be nil.
func (h *History) Affected(ctx context.Context, graph, before *recipes.Graph, sources *source.Store) (map[string]bool, error) {
	earlier := map[string]string{}
	// A package that a recipe provides now is no longer found on the system, and any node may have taken it from there.
	if before != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(graph.Providers)), func(name string) bool { return before.Providers[name] == "" }) {
		for _, node := range before.Nodes {
			earlier[node.ID] = definition(node)
		}
	}
	affected := map[string]bool{}
	for _, node := range graph.Nodes {
		changed, err := h.hasChangedFiles(ctx, node, sources)
		if err != nil {
			return nil, err
		}
		affected[node.ID] = changed || earlier[node.ID] != definition(node) ||
			slices.ContainsFunc(node.Deps(), func(id string) bool { return affected[id] })
	}
	return affected, nil
}

// definition leaves out what neither a build nor a test depends on.
func definition(node *recipes.Node) string {
	bare := *node
	bare.At, bare.Description, bare.Homepage = recipes.Position{}, "", ""
	data, _ := json.Marshal(bare) // a node is serialisable
	return string(data)
}

func (h *History) hasChangedFiles(ctx context.Context, node *recipes.Node, sources *source.Store) (bool, error) {
	var named []string
	if h.home != nil {
		named = pathsNamedBy(node, string(h.home.checkout))
	}
	if node.Source.Path != "" {
		identity, err := sources.Identify(ctx, node.Source)
		if err != nil {
			return true, nil //nolint:nilerr // the build says what is wrong
		}
		if identity.Origin == "" { // an archive
			identity.Places = []string{realPath(node.Source.Path)}
		}
		for _, place := range identity.Places {
			if changed, err := h.mayHaveChanged(ctx, place); changed || err != nil {
				return true, err
			}
		}
		named = slices.Concat(named, identity.Links, []string{node.Source.Path + "/" + node.Source.Subdir})
	}
	for _, path := range named {
		for _, c := range h.checkouts {
			if c != nil && slices.ContainsFunc(wayTo(path), c.touch) {
				return true, nil
			}
		}
	}
	return false, nil
}

// wayTo lists the links that a path leads through, and where it ends. That need not exist.
func wayTo(path string) (way []string) {
	const mostLinks = 40
	at := "/"
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		target, err := os.Readlink(next)
		if rest = rest[1:]; err != nil || len(way) == mostLinks {
			at = next
			continue
		}
		if way, rest = append(way, next), append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	return append(way, at)
}

// pathsNamedBy lists the paths in a folder that a node's recipe or toolchain names in any way: steps may read them.
func pathsNamedBy(node *recipes.Node, dir string) (paths []string) {
	tc := node.Toolchain
	texts := slices.Concat(
		[]string{node.Prebuilt.Path, tc.Root, tc.CC, tc.CXX, tc.FC, tc.CMake, tc.Sysroot}, tc.CFlags, tc.CXXFlags, tc.FFlags, tc.LDFlags,
		node.HostFiles, node.Tools, node.ConfigureArgs, node.Test.Command, slices.Collect(maps.Values(node.Defines)), slices.Collect(maps.Values(node.Env)))
	for _, text := range texts {
		for _, rest := range strings.Split(text, dir)[1:] {
			if end := strings.IndexAny(rest, " ;:,'\"*"); end >= 0 { // a separator, or perhaps a part of the name
				if rest = rest[:end]; !fsx.Exists(dir + rest) {
					rest = filepath.Dir(rest)
				}
			}
			paths = append(paths, filepath.Clean(dir+rest))
		}
	}
	return paths
}
