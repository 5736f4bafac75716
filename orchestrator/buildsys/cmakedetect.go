package buildsys

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/once"
	"rockbuild/internal/tree"
	"rockbuild/toolchains"
	"rockbuild/toolchains/launcher/memory"
)

// Detections are the descriptions of compilers that CMake projects share.
// toolchains/cmake/detect.cmake makes them, a folder each, with the facts that they rest on.
type Detections struct {
	Dir  string
	Disk *facts.Disk
	// Hold keeps a folder from being pruned during the run.
	Hold func(path string)

	checked once.Map[string, facts.List] // by folder
}

// open returns the folder of the descriptions that a project may share, rid of those that no longer hold.
func (d *Detections) open(p *Project) string {
	if d == nil {
		return ""
	}
	program := p.Tools["cmake"]
	key := append(toolchains.CMakeTemplates(), program.Path, program.Digest.String(), string(p.Node.Generator),
		p.Toolchain.Digest().String(), fmt.Sprintf("%q", recipeVariables(p.Node)))
	for _, dep := range p.Deps {
		if dep.Stage == p.Toolchain.Stage || slices.ContainsFunc(dep.Files, isBinaryTool) {
			key = append(key, dep.Stage, dep.Files.Digest().String())
		}
	}
	dir := filepath.Join(d.Dir, digest.OfStrings(key...).String())
	d.Hold(dir)
	_ = os.Chtimes(dir, time.Now(), time.Now()) // pruning goes by this
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if description := dir + "/" + entry.Name(); !strings.Contains(entry.Name(), ".") {
			_, _ = d.factsOf(description)
		}
	}
	return dir
}

// factsOf removes a description if it is damaged, or if its facts do not hold. One that they do is trusted for the rest of the run.
func (d *Detections) factsOf(description string) (facts.List, error) {
	list, err := d.checked.Do(description, func() (facts.List, error) {
		list, ok := memory.ReadNote(description + "/accesses")
		sums, _ := os.ReadFile(description + "/checksums")
		compiler, _ := digest.OfFile(description + "/compiler.cmake")
		entries, _ := digest.OfFile(description + "/cache.cmake")
		if ok && string(sums) == compiler.String()+entries.String() && len(list.Changes(d.Disk)) == 0 {
			return list, nil
		}
		_ = fsx.RemoveAll(description)
		return "", errors.New("the machine or the cache changed while a compiler's description was in use. Run again")
	})
	if err != nil {
		d.checked.Forget(description)
	}
	return list, err
}

// used returns the facts behind the shared descriptions that configure has taken.
func (d *Detections) used(settings *toolchains.CMakeSettings) (all facts.List, _ error) {
	log, _ := os.ReadFile(settings.DetectionLog)
	for description := range strings.Lines(string(log)) {
		list, err := d.factsOf(strings.TrimSuffix(description, "\n"))
		if all += list; err != nil {
			return "", err
		}
	}
	return all, nil
}

// isBinaryTool reports whether detection, or the compiler that it runs, could pick up an installed file.
func isBinaryTool(entry tree.Entry) bool {
	if !strings.HasPrefix(entry.Path, "bin/") {
		return false
	}
	tools := []string{"ar", "as", "ld", "lld", "nm", "ranlib", "strip", "objdump", "objcopy", "readelf", "dlltool", "addr2line", "tapi", "scan"}
	words := strings.FieldsFunc(path.Base(entry.Path), func(r rune) bool { return r == '-' || r == '.' })
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(tools, word) })
}
