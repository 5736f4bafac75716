package ship

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"rockbuild/internal/secret"
	"rockbuild/orchestrator/action"
	"rockbuild/recipes/source"
	"rockbuild/stage/artifact"
	"rockbuild/stage/cache"
)

// sbomOf returns the SBOM of a root: the archives of its dist, and all that went into them.
// It is made from the nodes' keys, so it names no path of this machine that a recipe does not.
func sbomOf(root *action.Action, archives map[*action.Action][]*artifact.Archive, revisions Revisions) *artifact.SBOM {
	sbom, ids := &artifact.SBOM{}, map[*action.Action]string{}
	actions := append([]*action.Action{root}, root.Visible()...)
	for _, a := range actions {
		ids[a] = addNode(sbom, a, revisions[a])
	}
	sbom.Relate(artifact.Document, "DESCRIBES", ids[root])
	for _, a := range actions {
		for _, dep := range a.Deps {
			kind := "BUILD_DEPENDENCY_OF"
			if slices.Contains(a.RuntimeDeps, dep) {
				kind = "RUNTIME_DEPENDENCY_OF"
			}
			sbom.Relate(ids[dep], kind, ids[a])
		}
	}
	for _, a := range append([]*action.Action{root}, root.NeedsAtRunTime()...) {
		for _, archive := range archives[a] {
			id := sbom.Add(artifact.Element{
				Name: archive.Name, File: archive.Name, Version: knownVersion(a), Purpose: "ARCHIVE", License: a.Node.License, Checksums: artifact.SHA256(archive.Digest.String()),
			})
			sbom.Relate(id, "GENERATED_FROM", ids[a])
		}
	}
	return sbom
}

// addNode adds a node with its source, patches and tools, and returns the node's ID.
func addNode(sbom *artifact.SBOM, a *action.Action, revision source.Revision) string {
	node := a.Node
	var settings []string
	var patches cache.Inputs
	for _, name := range slices.Sorted(maps.Keys(node.Options)) {
		settings = append(settings, fmt.Sprintf("option %s: %t", name, node.Options[name]))
	}
	for _, input := range a.OwnInputs {
		switch {
		case input.Kind == action.Patch:
			patches = append(patches, input)
		case input.Kind == action.Variable: // it may hold a secret
		case input.Kind != action.Tool && (input.Kind != action.Setting || input.Name != action.NameInput && input.Name != action.VersionInput):
			settings = append(settings, input.Label()+": "+input.Value)
		}
	}
	id := sbom.Add(artifact.Element{
		Name: node.Name, Version: knownVersion(a), Purpose: "LIBRARY", Homepage: node.Homepage, License: node.License,
		Description: node.Description, Comment: strings.Join(settings, "\n"),
	})
	source := sbom.Add(sourceElement(a, revision))
	sbom.Relate(id, "GENERATED_FROM", source)
	for _, patch := range patches {
		sbom.Relate(sbom.Add(artifact.Element{Name: patch.Label(), Purpose: "FILE", Checksums: artifact.SHA256(patch.Value)}), "PATCH_APPLIED", source)
	}
	tool := func(name, version, comment string) {
		sbom.Relate(sbom.Add(artifact.Element{Name: name, Version: version, Purpose: "APPLICATION", Comment: comment}), "BUILD_TOOL_OF", id)
	}
	if tc := a.Toolchain; tc != nil && node.Toolchain.From == "" { // or else it is among the dependencies
		tool(tc.Kind+" toolchain", tc.Version, fmt.Sprintf("C: %s %s\nC++: %s %s\ndigest: %s", tc.C.Family, tc.C.Version, tc.Cxx.Family, tc.Cxx.Version, tc.Digest()))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Tools)) {
		tool(name, a.Tools[name].Version, "digest: "+a.Tools[name].Digest.String())
	}
	return id
}

// knownVersion is the recipe's version, unless the user has put other files in the place of those that it names.
func knownVersion(a *action.Action) string {
	src := a.Node.Source
	if a.Node.Prebuilt.Overridden || src.Overridden && action.Value(a.OwnInputs, action.Source, "") != src.SHA256.String() {
		return ""
	}
	return a.Node.Version
}

func sourceElement(a *action.Action, revision source.Revision) artifact.Element {
	src, sum := a.Node.Source, action.Value(a.OwnInputs, action.Source, "")
	e := artifact.Element{Name: cmp.Or(src.Owner, a.Node.Name) + " source", Version: knownVersion(a), Purpose: "SOURCE", License: a.Node.License}
	switch {
	case a.IsPrebuilt():
		e.Name, e.Purpose, e.Comment = a.Node.Name+" prebuilt", "INSTALL", "an installed tree whose manifest has the digest "+sum
	case a.SourceFiles != nil:
		e.Comment = "a local folder whose manifest has the digest " + sum
		if commit := revision.Commit; commit != "" && revision.Dirty {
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
