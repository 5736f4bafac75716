package orchestrator

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"rockbuild/internal/secret"
	"rockbuild/stage/artifact"
)

// sbomOf returns the SBOM of a root: the archives of its dist, and all that went into them.
// It is made from the nodes' keys, so it names no path of this machine that a recipe does not.
func sbomOf(root *task, archives map[*task][]*artifact.Archive) *artifact.SBOM {
	sbom, ids := &artifact.SBOM{}, map[*task]string{}
	tasks := append([]*task{root}, root.visible()...)
	for _, t := range tasks {
		ids[t] = t.addToSBOM(sbom)
	}
	sbom.Relate(artifact.Document, "DESCRIBES", ids[root])
	for _, t := range tasks {
		for _, dep := range t.deps {
			kind := "BUILD_DEPENDENCY_OF"
			if slices.Contains(t.runtimeDeps, dep) {
				kind = "RUNTIME_DEPENDENCY_OF"
			}
			sbom.Relate(ids[dep], kind, ids[t])
		}
	}
	for _, t := range append([]*task{root}, root.needsAtRunTime()...) {
		for _, a := range archives[t] {
			id := sbom.Add(artifact.Element{
				Name: a.Name, File: a.Name, Version: t.knownVersion(), Purpose: "ARCHIVE", License: t.node.License, Checksums: artifact.SHA256(a.Digest.String()),
			})
			sbom.Relate(id, "GENERATED_FROM", ids[t])
		}
	}
	return sbom
}

// addToSBOM adds a node with its source, patches and tools, and returns the node's ID.
func (t *task) addToSBOM(sbom *artifact.SBOM) string {
	node := t.node
	var settings, patches []string
	for _, name := range slices.Sorted(maps.Keys(node.Options)) {
		settings = append(settings, fmt.Sprintf("option %s: %t", name, node.Options[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(t.ownInputs)) {
		switch word, _, _ := strings.Cut(name, " "); word {
		case "patch":
			patches = append(patches, name)
		case "variable", "tool", "name", "rockbuild's": // a variable may hold a secret
		default:
			settings = append(settings, name+": "+t.ownInputs[name])
		}
	}
	id := sbom.Add(artifact.Element{
		Name: node.Name, Version: t.knownVersion(), Purpose: "LIBRARY", Homepage: node.Homepage, License: node.License,
		Description: node.Description, Comment: strings.Join(settings, "\n"),
	})
	source := sbom.Add(t.sourceElement())
	sbom.Relate(id, "GENERATED_FROM", source)
	for _, name := range patches {
		sbom.Relate(sbom.Add(artifact.Element{Name: name, Purpose: "FILE", Checksums: artifact.SHA256(t.ownInputs[name])}), "PATCH_APPLIED", source)
	}
	tool := func(name, version, comment string) {
		sbom.Relate(sbom.Add(artifact.Element{Name: name, Version: version, Purpose: "APPLICATION", Comment: comment}), "BUILD_TOOL_OF", id)
	}
	if tc := t.toolchain; tc != nil && node.Toolchain.From == "" { // or else it is among the dependencies
		tool(tc.Kind+" toolchain", tc.Version, fmt.Sprintf("C: %s %s\nC++: %s %s\ndigest: %s", tc.C.Family, tc.C.Version, tc.Cxx.Family, tc.Cxx.Version, tc.Digest()))
	}
	for _, name := range slices.Sorted(maps.Keys(t.tools)) {
		tool(name, t.tools[name].Version, "digest: "+t.tools[name].Digest.String())
	}
	return id
}

// knownVersion is the recipe's version, unless the user has put other files in the place of those that it names.
func (t *task) knownVersion() string {
	src := t.node.Source
	if t.node.Prebuilt.Overridden || src.Overridden && t.ownInputs[inputSource] != src.SHA256.String() {
		return ""
	}
	return t.node.Version
}

func (t *task) sourceElement() artifact.Element {
	src, sum := t.node.Source, t.ownInputs[inputSource]
	e := artifact.Element{Name: cmp.Or(src.Owner, t.node.Name) + " source", Version: t.knownVersion(), Purpose: "SOURCE", License: t.node.License}
	switch {
	case t.isPrebuilt():
		e.Name, e.Purpose, e.Comment = t.node.Name+" prebuilt", "INSTALL", "an installed tree whose manifest has the digest "+sum
	case t.sourceFiles != nil:
		e.Comment = "a local folder whose manifest has the digest " + sum
		if commit := t.revision.Commit; commit != "" && t.revision.Dirty {
			e.SourceInfo = "a git checkout of commit " + commit + ", dirty: it has uncommitted changes"
		} else if commit != "" {
			e.SourceInfo = "a clean git checkout of commit " + commit
		}
	case !src.Git.IsZero():
		if e.Comment = "commit " + sum; publicAddress(src.Git) != "" {
			e.Download = "git+" + publicAddress(src.Git) + "@" + sum
		}
	default:
		e.Checksums = artifact.SHA256(sum)
		for _, address := range src.URLs {
			e.Download = cmp.Or(e.Download, publicAddress(address))
		}
	}
	return e
}

// publicAddress is empty for any but a web address.
func publicAddress(address secret.Address) string {
	parsed, err := url.Parse(address.String())
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return ""
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}
