package orchestrator

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/cpu"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/hostfiles"
	"rockbuild/toolchains/launcher"
)

// usage is what the steps in a build tree have read and written. Its lists are sorted.
type usage struct {
	Host           hostfiles.Record
	SystemPackages []string
	Compiled       []string // files of the source that a compile read
	Linked         []string // files of the build tree that a link wrote
	Embedding      []string // those that hold a file which the assembler read
	Probed         []string // IDs of the nodes whose libraries configure may have copied, inspected or linked
	// Opaque is set if a compile's reads are not known.
	Opaque bool
	// StepStart is when the step began whose journal has not been absorbed.
	StepStart time.Time
}

type set map[string]bool

func (s set) add(names ...string) {
	for _, name := range names {
		s[name] = true
	}
}

// addTo returns the union with a sorted list.
func (s set) addTo(list []string) []string {
	s.add(list...)
	return slices.Sorted(maps.Keys(s))
}

// absorb adds what the last step used to the tree's record, and returns its compiles.
func (b *builder) absorb(findings buildsys.Findings) (compiles []Compile, _ error) {
	u, dir := &b.tree.usage, b.task.dir
	read, sought, compiled, linked, embedding, probed := set{}, set{}, set{}, set{}, set{}, set{}
	sourceDir, buildDir, buildRoot := dir.source()+"/", dir.build()+"/", string(b.run.dir)+"/"
	err := launcher.ReadJournal(dir.state("journal"), func(record launcher.Record) {
		u.Opaque = u.Opaque || record.Opaque && !record.Probe
		sought.add(record.Absent...)
		for _, path := range record.Reads {
			if name, ok := strings.CutPrefix(path, sourceDir); ok && record.Kind == launcher.Compile && !record.Probe {
				compiled.add(name)
			} else if inside, ok := strings.CutPrefix(path, buildRoot); ok && record.Probe && record.Kind == launcher.Link {
				id, _, _ := strings.Cut(inside, "/")
				probed.add(id)
			}
			read.add(path)
		}
		for _, path := range record.Outputs {
			if name, ok := strings.CutPrefix(path, buildDir); ok && record.Kind == launcher.Link && !record.Probe {
				linked.add(name)
			} else if ok && record.Embeds && !record.Probe {
				embedding.add(name)
			}
		}
		if record.Kind == launcher.Compile && !record.Probe {
			compiled.add("") // even a generated source leaves an object
			compiles = append(compiles, Compile{
				Source: string(b.userPaths([]byte(record.Source))), Seconds: record.Duration.Seconds(),
				PeakMemory: record.PeakMemory, Cached: record.Cached, Whole: record.Whole,
			})
		}
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	read.add(findings.Read...)
	sought.add(findings.Sought...)
	sought.add(b.pkgConfigFiles()...)
	sought.add(hostfiles.Expand(b.task.node.HostFiles)...)
	programs := set{}
	programs.add(findings.Programs...)
	for path := range sought {
		if strings.HasPrefix(path, buildRoot) && (strings.HasSuffix(path, ".cmake") || strings.HasSuffix(path, "/CMakeLists.txt")) {
			programs.add(hostfiles.ExecutedBy(path)...)
			if strings.HasPrefix(path, sourceDir) && buildsys.InspectsBinaries(path) {
				for _, dep := range b.visible {
					probed.add(dep.node.ID)
				}
			}
		}
	}
	for program := range programs {
		sought.add(searchPath(cmp.Or(b.task.node.Env["PATH"], b.path()), program)...)
	}
	u.Host = b.run.machine.host.Extend(u.Host, b.onHost(read), b.onHost(sought), u.StepStart)
	u.Compiled, u.Linked, u.Probed = compiled.addTo(u.Compiled), linked.addTo(u.Linked), probed.addTo(u.Probed)
	u.Embedding = embedding.addTo(u.Embedding)
	packages := set{}
	packages.add(findings.SystemPackages...)
	u.SystemPackages = packages.addTo(u.SystemPackages)
	return compiles, nil
}

// saveAbsorbed saves the tree's record, and only then forgets the logs that it was made from.
func (b *builder) saveAbsorbed() error {
	if err := b.tree.save(); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(b.task.dir.state("journal")), os.RemoveAll(b.task.dir.state("pkg-config.log")))
}

// onHost keeps the paths that no key covers: those outside the nodes' folders. Of the kernel's files, only the processor's counts.
func (b *builder) onHost(paths set) (host []string) {
	for path := range paths {
		inside, _ := strings.CutPrefix(path, string(b.run.dir)+"/")
		id, _, _ := strings.Cut(inside, "/")
		ours := b.run.byID[id] != nil || path == string(b.run.dir)
		if !ours && (path == cpu.InfoPath || !slices.ContainsFunc([]string{"/proc", "/dev", "/sys"}, func(dir string) bool { return fsx.Within(path, dir) })) {
			host = append(host, path)
		}
	}
	return host
}

// searchPath lists the places where a shell would look for a program, up to the one that has it.
func searchPath(path, program string) (places []string) {
	if filepath.IsAbs(program) {
		return []string{filepath.Clean(program)}
	}
	for _, dir := range filepath.SplitList(path) {
		if places = append(places, filepath.Join(dir, program)); fsx.Exists(places[len(places)-1]) {
			break
		}
	}
	return places
}

// pkgConfigFiles lists the host files that could have answered what the steps asked of pkg-config.
func (b *builder) pkgConfigFiles() (paths []string) {
	asked, _ := os.ReadFile(b.task.dir.state("pkg-config.log"))
	if len(asked) == 0 {
		return nil
	}
	dirs, _ := filepath.Glob("/usr/lib/*-linux-gnu/pkgconfig")
	dirs = append(dirs, "/usr/local/lib/pkgconfig", "/usr/local/share/pkgconfig", "/usr/lib/pkgconfig", "/usr/lib64/pkgconfig", "/usr/share/pkgconfig")
	dirs = append(foldersOf(b.visible, func(l *stageLayout) []string { return l.pkgConfig }), dirs...)
	for _, name := range strings.FieldsFunc(string(asked), func(r rune) bool { return strings.ContainsRune(" \n,<>=!", r) }) {
		if !strings.ContainsAny(name[:1], "-0123456789") && !strings.Contains(name, "/") {
			paths = append(paths, searchPath(strings.Join(dirs, ":"), name+".pc")...)
		}
	}
	return append(paths, b.pkgConfig)
}
