package buildsys

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/hostfiles"
	"rockbuild/toolchains"
	"rockbuild/toolchains/launcher"
)

// A detection is what CMake used of the host to describe one compiler.
// toolchains/cmake/detect.cmake makes and shares those descriptions, a folder each.
type detection struct {
	Read, Sought []string
	Host         hostfiles.Record // their state at that time
	Answer       digest.Digest    // of the files that CMake reads back
}

// openDetection returns the folder of the descriptions that a project may share, rid of those that no longer hold.
func openDetection(p *Project) string {
	if p.CacheDir == "" {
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
	dir := filepath.Join(p.CacheDir, "detection", digest.OfStrings(key...).String())
	p.Hold(dir)
	_ = os.Chtimes(dir, time.Now(), time.Now()) // pruning goes by this
	host := &hostfiles.Checker{Memo: p.Toolchain.Memo}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); !strings.Contains(name, ".") {
			if used, err := readDetection(p, dir+"/"+name); err != nil || len(host.Changes(used.Host)) > 0 {
				_ = fsx.RemoveAll(dir + "/" + name)
			}
		}
	}
	return dir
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

// readDetection sums up the folder of a description, once.
func readDetection(p *Project, dir string) (detection, error) {
	summary := dir + "/used.json"
	compiler, answerErr := digest.OfFile(dir + "/compiler.cmake")
	entries, _ := digest.OfFile(dir + "/cache.cmake")
	answer := digest.OfStrings(compiler.String(), entries.String())
	if used, err := fsx.ReadJSON[detection](summary); err == nil && used.Answer == answer {
		return used, nil
	} else if !errors.Is(err, os.ErrNotExist) {
		return detection{}, fmt.Errorf("%s is damaged. Run again", dir)
	}
	var found Findings
	buildDir, dirErr := os.ReadFile(dir + "/build-dir")
	start, startErr := os.Stat(dir + "/build-dir")
	log, logErr := os.ReadFile(dir + "/log")
	journalErr := launcher.ReadJournal(dir+"/journal", func(record launcher.Record) {
		found.Read, found.Sought = append(found.Read, record.Reads...), append(found.Sought, record.Absent...)
	})
	if err := errors.Join(dirErr, startErr, logErr, answerErr, journalErr, readCMakeTree(p, dir, &found)); err != nil {
		return detection{}, fmt.Errorf("the description of a compiler was removed while in use. Run again: %w", err)
	}
	var searches searchLog
	for line := range bytes.SplitSeq(log, []byte("\n")) {
		searches.filter(line)
	}
	onHost := func(paths []string) []string {
		paths = slices.DeleteFunc(paths, func(path string) bool { return fsx.Within(path, string(buildDir)) })
		return slices.Compact(slices.Sorted(slices.Values(paths)))
	}
	// A program that CMake found must not pass for one that it sought in vain, if it is gone by now.
	used := detection{Answer: answer, Read: onHost(append(found.Read, searches.found...)), Sought: onHost(append(found.Sought, searches.paths...))}
	used.Host = (&hostfiles.Checker{Memo: p.Toolchain.Memo}).Extend("", used.Read, used.Sought, start.ModTime())
	_ = fsx.WriteJSON(summary, used) // or else the next node does the sum again
	return used, nil
}
