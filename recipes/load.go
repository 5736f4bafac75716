// Package recipes reads recipe files and resolves their releases, options and
// GPU targets into a graph of nodes. Only Load and LoadLocal touch the disk.
package recipes

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"
)

const maxIncludeDepth = 16

// A File is a checked recipe file, with all that it includes. It does not change after Load.
type File struct {
	Settings Settings

	recipes    map[string]*Recipe // by lower-case name; templates too
	sorted     []*Recipe          // by name; no templates
	profiles   map[string]placedSettings
	toolchains map[string]toolchainSpec
	gpus       gpuTable
	matrices   map[string]matrixSpec // by lower-case name
	providers  map[string]string
	options    map[string]bool // the lower-case names of all recipes' options
}

type loader struct {
	*File
	catalogue fs.FS
	problems  Problems
	done      map[string]bool // by file; false while its includes are read
	settings  []placedSettings
}

// Load reads the recipe file at path, or the catalogue if path is empty.
func Load(path string, catalogue fs.FS) (*File, error) { return LoadWith(nil, path, catalogue) }

// LoadWith is Load with another way to read the user's files, such as from a git revision.
func LoadWith(readFile func(path string) ([]byte, error), path string, catalogue fs.FS) (*File, error) {
	l := newLoader(catalogue)
	main := origin{path: path, readFile: readFile}
	if path == "" {
		main = l.catalogueRoot()
	}
	var doc document
	if !decode(main, &doc, &l.problems) {
		return nil, l.problems.err()
	}
	return l.finish(main, &doc)
}

func newLoader(catalogue fs.FS) *loader {
	return &loader{catalogue: catalogue, done: map[string]bool{}, File: &File{
		recipes:    map[string]*Recipe{},
		profiles:   map[string]placedSettings{},
		toolchains: map[string]toolchainSpec{hostKind: {Kind: hostKind}, hipKind: {Kind: hipKind}, cudaKind: {Kind: cudaKind}},
		gpus:       builtinGPUs(),
		matrices:   map[string]matrixSpec{},
		providers:  map[string]string{},
		options:    map[string]bool{},
	}}
}

func (l *loader) catalogueRoot() origin { return origin{embedded: l.catalogue, path: "recipes.toml"} }

func (l *loader) finish(main origin, doc *document) (*File, error) {
	// With a file unread, its recipes would all be reported as missing.
	if l.absorb(main, doc, 0) {
		l.check()
	}
	if err := l.problems.err(); err != nil {
		return nil, err
	}
	return l.File, nil
}

// absorb lays a document over those that it includes, and reports whether all could be read.
func (l *loader) absorb(from origin, doc *document, depth int) bool {
	complete, identity := true, from.identity()
	l.done[identity] = false
	for _, inc := range doc.Include {
		complete = l.include(from, inc, depth+1) && complete
	}
	l.done[identity] = true

	l.Settings = l.Settings.Override(doc.Settings.Settings)
	l.settings = append(l.settings, doc.Settings)
	for name, profile := range doc.Profiles {
		l.profiles[name] = placedSettings{profile.At, l.profiles[name].Override(profile.Settings)}
		l.settings = append(l.settings, profile)
	}
	for name, spec := range doc.Toolchains {
		l.addToolchain(from, name, spec)
	}
	for name, row := range doc.GPUs {
		if kindOf(name) == "" {
			l.problems.add(row.At, "%q is no GPU target. A target starts with gfx or sm_.", name)
		}
		l.gpus[name] = append(l.gpus[name], row.Families...)
	}
	for name, m := range foldKeys(doc.Matrices) {
		if len(m.Recipes) == 0 {
			m.Recipes = []ref{{name, m.At}}
		}
		l.matrices[name] = m
	}
	for _, name := range sortedKeys(doc.Recipes) {
		l.addLayer(name, doc.Recipes[name], depth == 0 && from.embedded == nil)
	}
	return complete
}

func (l *loader) include(from origin, inc include, depth int) bool {
	file := from.sibling(inc.Name)
	if inc.Name == "catalogue" {
		file = l.catalogueRoot()
	}
	switch done, seen := l.done[file.identity()]; {
	case done:
		return true
	case seen:
		l.problems.add(inc.At, "%s includes itself by way of this line. Remove the include.", file)
		return true
	case depth > maxIncludeDepth:
		l.problems.add(inc.At, "includes nest more than %d deep. Include the files from one place.", maxIncludeDepth)
		return false
	}
	text, err := file.read()
	if err != nil {
		l.problems.add(inc.At, "include names %q, but %v.", inc.Name, err)
		return false
	}
	var doc document
	return decodeText(string(text), file, &doc, &l.problems) && l.absorb(file, &doc, depth)
}

func (l *loader) addToolchain(from origin, name string, spec toolchainSpec) {
	merged := l.toolchains[name]
	locate := func(path *string, isPath bool) {
		var err error
		if *path != "" && isPath {
			*path, err = from.absolute(*path)
		}
		if err != nil {
			l.problems.add(spec.At, "a path of toolchain %s %v.", name, err)
		}
	}
	onHost := cmp.Or(spec.From.Name, merged.From.Name) == ""
	locate(&spec.Root, onHost)
	locate(&spec.Sysroot, onHost)
	locate(&spec.CC, onHost && strings.Contains(spec.CC, "/"))
	locate(&spec.FC, onHost && strings.Contains(spec.FC, "/"))
	locate(&spec.CXX, onHost && strings.Contains(spec.CXX, "/"))
	locate(&spec.CMake, onHost && strings.Contains(spec.CMake, "/"))
	if !slices.Contains([]int{0, 32, 64}, spec.Bits) {
		l.problems.add(spec.At, "toolchain %s has %d bits. Write 32 or 64.", name, spec.Bits)
	}
	merge(&merged, &spec, false)
	l.toolchains[name] = merged
}

func (l *loader) addLayer(name string, top *layer, inMainFile bool) {
	key := strings.ToLower(name)
	r := l.recipes[key]
	switch {
	case key == "logs" || key == "artifacts":
		l.problems.add(top.At, "the name %q is taken by a folder of the build directory. Rename the recipe.", name)
	case r != nil && r.layers[len(r.layers)-1].At.File == top.At.File:
		l.problems.add(top.At, "%s and %s (%s) differ only in case. Rename one.", name, r.Name, r.At)
	}
	if r == nil {
		r = &Recipe{Name: name, At: top.At, gpus: l.gpus, template: top.Template, own: inMainFile}
		l.recipes[key] = r
	}
	r.layers = append(r.layers, top)

	for text, b := range top.When {
		c, err := parseCondition(text)
		if err != nil {
			l.problems.add(b.At, "%v.", err)
			continue
		}
		top.additions = append(top.additions, addition{c, text, b})
	}
	slices.SortFunc(top.additions, func(a, b addition) int {
		return cmp.Or(a.body.At.Line-b.body.At.Line, cmp.Compare(a.text, b.text))
	})
	if top.Add != nil {
		top.additions = slices.Insert(top.additions, 0, addition{body: top.Add})
	}
}

// find returns the recipe or template of that name, or nil.
func (f *File) find(name string) *Recipe { return f.recipes[strings.ToLower(name)] }

// require returns the recipe that a reference names, or reports "SUBJECT NAME, which ...".
func (f *File) require(name ref, subject string, problems *Problems) *Recipe {
	r := f.find(name.Name)
	switch {
	case r == nil:
		hint := suggest(name.Name, f.recipes)
		hint.otherwise = "See `rockbuild list`, or define it; include = [\"catalogue\"] adds the built-in recipes to a file."
		problems.add(name.At, "%s %q, which no recipe defines. %v", subject, name.Name, hint)
	case r.template:
		problems.add(name.At, "%s %q, which is a template. Name a recipe that extends it.", subject, name.Name)
		return nil
	}
	return r
}

func (f *File) requireToolchain(name ref, problems *Problems) {
	if _, ok := f.toolchains[name.Name]; !ok {
		problems.add(name.At, "there is no toolchain %q. %v", name.Name, suggest(name.Name, f.toolchains))
	}
}

// Names lists the recipes in alphabetical order.
func (f *File) Names() []string {
	names := make([]string, len(f.sorted))
	for i, r := range f.sorted {
		names[i] = r.Name
	}
	return names
}

// Lookup finds a recipe without regard to case.
func (f *File) Lookup(name string) (*Recipe, error) {
	var problems Problems
	r := f.require(ref{Name: name}, "you asked for", &problems)
	return r, problems.err()
}

// DefaultNames is what to build when nothing is named: settings.default, else
// the recipes that the main file defines and no other needs.
func (f *File) DefaultNames() []string {
	if len(f.Settings.Default) > 0 {
		return f.Settings.Default
	}
	needed := map[*Recipe]bool{}
	for _, r := range f.sorted {
		for _, dep := range f.possibleDeps(r) {
			needed[dep] = true
		}
	}
	var names []string
	for _, r := range f.sorted {
		if r.own && !needed[r] {
			names = append(names, r.Name)
		}
	}
	return names
}
