package recipes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Info describes a recipe with its default options, for `list` and `info`.
// The embedded Release is the newest.
type Info struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Homepage    string          `json:"homepage,omitempty"`
	Position    string          `json:"position"`
	Options     map[string]bool `json:"options,omitempty"`
	Release
	Releases []Release `json:"releases"` // newest first
}

// A Release is what one version of a recipe declares. Dependencies and tools keep their constraints.
type Release struct {
	Version     string   `json:"version,omitempty"`
	NeverBuilt  bool     `json:"never_built,omitempty"`
	License     string   `json:"license,omitempty"`
	Source      string   `json:"source"` // a path, addresses, or REPOSITORY@COMMIT, without credentials
	SHA256      string   `json:"sha256,omitempty"`
	Patches     []string `json:"patches,omitempty"`
	System      System   `json:"system"`
	Toolchain   string   `json:"toolchain"`
	BuildDeps   []string `json:"build_deps,omitempty"`
	RuntimeDeps []string `json:"runtime_deps,omitempty"`
	Tools       []string `json:"tools,omitempty"`
	Provides    []string `json:"provides,omitempty"`
}

// Describe tells what the files say about a recipe. It needs no tool.
func (f *File) Describe(name string) (Info, error) {
	r, err := f.Lookup(name)
	if err != nil {
		return Info{}, err
	}
	info := Info{Name: r.Name, Description: r.Description, Homepage: r.Homepage, Position: r.At.String(), Options: maps.Clone(r.options)}
	plain := f.newResolver(Settings{}, nil)
	for _, v := range r.defaults {
		source := plain.sourceOf(v)
		release := Release{
			Version: v.version, NeverBuilt: isTrue(v.NeverBuilt), License: v.License, System: cmp.Or(v.System, CMake), Toolchain: cmp.Or(v.Toolchain.Name, hostKind),
			Source:    cmp.Or(v.Prebuilt.Path, source.describe()),
			BuildDeps: spell(v.BuildDeps), RuntimeDeps: spell(v.RuntimeDeps), Tools: spell(v.Tools), Provides: refNames(v.Provides),
		}
		if !source.SHA256.IsZero() {
			release.SHA256 = source.SHA256.String()
		}
		for _, patch := range source.Patches {
			release.Patches = append(release.Patches, patch.Name)
		}
		info.Releases = append(info.Releases, release)
	}
	info.Release = info.Releases[0]
	return info, nil
}

func (s Source) describe() string {
	var addresses []string
	for _, address := range s.URLs {
		addresses = append(addresses, address.String())
	}
	return cmp.Or(s.Path, strings.Join(addresses, " "), s.Git.String()+"@"+s.Rev)
}

func spell(needs []need) (texts []string) {
	for _, n := range needs {
		texts = append(texts, n.String())
	}
	return texts
}

// Provider names the recipe that provides a find_package name, if one does.
func (f *File) Provider(name string) string {
	for _, provided := range sortedKeys(f.providers) {
		if strings.EqualFold(provided, name) {
			return f.providers[provided]
		}
	}
	return ""
}

// Provided lists the packages that a recipe provides in some release.
func (f *File) Provided(recipe string) []string {
	return slices.DeleteFunc(sortedKeys(f.providers), func(name string) bool { return f.providers[name] != recipe })
}
