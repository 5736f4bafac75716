package observe

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
)

// files turns the accesses of a trace into facts and outputs.
type files struct {
	Options
	// folders are known to be real ones, and unsteady are never to be taken for that.
	folders, unsteady map[string]bool
	interpreters      map[file]string
	// writers has the command that last wrote to each path.
	writers map[string]*recorder
	// linked has the names of each file that a process has made a hard link to, by inode.
	linked map[int64][]string
	// sizes is the one recorder for Report.Sizes.
	sizes []*recorder
	// linksMoved counts the calls that may have changed where a path leads.
	linksMoved           int
	refused, refusedDirs []string
	unseen               string
}

func newFiles(options Options) *files {
	return &files{
		Options: options, sizes: []*recorder{newRecorder()}, folders: map[string]bool{}, unsteady: map[string]bool{},
		interpreters: map[file]string{}, writers: map[string]*recorder{}, linked: map[int64][]string{},
	}
}

func (f *files) lostSight(why string) { f.unseen = cmp.Or(f.unseen, why) }

// A recorder gathers the accesses of one command, or of one child of a launcher.
type recorder struct {
	Accesses
	// seen has the stamp of each file whose content was read, by aspect and path.
	seen map[facts.Fact]digest.Stamp
	// written has each path that it wrote to, as it was before.
	written map[string]file
	writes  []string // in order, with repeats
}

func newRecorder() *recorder {
	return &recorder{seen: map[facts.Fact]digest.Stamp{}, written: map[string]file{}}
}

func (r *recorder) ran(traits Traits) {
	r.Program, r.Compiles = cmp.Or(r.Program, traits.Name), r.Compiles || traits.Compiles
	for _, dir := range traits.HeaderDirs {
		if !slices.Contains(r.HeaderDirs, dir) {
			r.HeaderDirs = append(r.HeaderDirs, dir)
		}
	}
}

// isNew reports whether an access tells the recorder anything.
func (r *recorder) isNew(key facts.Fact) bool {
	_, seen := r.seen[key]
	before, wrote := r.written[key.Path]
	// Other commands may add to a folder that was there already.
	return !seen && (!wrote || key.Aspect == facts.Names && before.Kind == tree.Dir)
}

func (f *files) counts(path string) bool {
	zone := f.Zone(path)
	return zone == Foreign || zone == Owned
}

// note records one aspect of a file that a process is about to use.
func (f *files) note(recorders []*recorder, aspect facts.Aspect, found file) {
	if !found.Kind.HasContent() && (!aspect.IsListing() || found.Kind != tree.Dir) {
		aspect = facts.Presence
	}
	key := facts.Fact{Aspect: aspect, Path: found.Path}
	var fact *facts.Fact
	for _, r := range recorders {
		if !r.isNew(key) {
			continue
		}
		if fact == nil {
			if !f.counts(found.Path) {
				return
			}
			fact = f.Table.Intern(facts.Fact{Aspect: aspect, Path: found.Path, State: f.Disk.StateAfterLook(aspect, found)})
		}
		r.seen[key], r.Facts = found.Stamp, append(r.Facts, fact)
	}
}

// add records a fact that comes from no access.
func (f *files) add(recorders []*recorder, fact facts.Fact) {
	key := facts.Fact{Aspect: fact.Aspect, Path: fact.Path}
	for _, r := range recorders {
		if r.isNew(key) {
			r.seen[key], r.Facts = digest.Stamp{}, append(r.Facts, f.Table.Intern(fact))
		}
	}
}

// adopt records the facts of a cached result, if they all hold.
func (f *files) adopt(recorders []*recorder, list facts.List) bool {
	for fact := range list.All() {
		if !fact.HoldsIn(f.Disk) {
			return false
		}
	}
	for fact := range list.All() {
		if f.counts(fact.Path) {
			fact.Path, fact.State = strings.Clone(fact.Path), strings.Clone(fact.State)
			f.add(recorders, fact)
		}
	}
	return true
}

// A writing is a way to change a path.
type writing int

const (
	overwrite writing = iota // nothing of the old content remains
	update                   // the new content depends on the old
	makeDir
	makeNode // fails if the path exists
	replace  // by a rename
	unlink
)

// write records that a process is about to change a file.
func (f *files) write(recorders []*recorder, found file, how writing) {
	zone, exists := f.Zone(found.Path), found.Kind != 0
	if how == makeNode || how == replace || how == unlink && !found.Kind.HasContent() && exists {
		f.linksMoved++
	}
	if found.Kind == tree.Dir && (how == replace || how == unlink) {
		f.forgetFolder(found.Path)
	}
	switch {
	case zone == Forbidden && how == makeDir:
		f.refusedDirs = append(f.refusedDirs, found.Path)
	case zone == Forbidden && how != unlink:
		f.refused = append(f.refused, found.Path)
	}
	switch {
	case zone == Ignored || zone == Forbidden || found.Kind == facts.Special && how <= update:
		return
	case how == makeNode && exists, how == unlink && !exists, how == update && found.Kind == tree.Dir:
		f.note(recorders, facts.Presence, found) // the call changes nothing that counts
		return
	case how == update && zone == Owned:
		f.note(recorders, facts.Content, found)
	}
	for _, r := range recorders {
		if _, again := r.written[found.Path]; !again {
			r.written[found.Path] = found
		}
	}
	if how == makeDir && exists {
		return
	}
	recorders[0].writes = append(recorders[0].writes, found.Path)
	if f.writers[found.Path] = recorders[0]; zone == Owned && exists && f.BeforeWrite != nil {
		f.BeforeWrite(found.Path, how >= replace)
	}
}

// writeContent is write for a change that shows under all names of a file.
func (f *files) writeContent(recorders []*recorder, found file, how writing) {
	for _, name := range append(f.otherNames(found), found) {
		f.write(recorders, name, how)
	}
}

func (f *files) otherNames(found file) (others []file) {
	for _, name := range f.linked[found.Stamp.Inode] {
		if other := facts.Look(name); name != found.Path && other.Stamp == found.Stamp {
			others = append(others, other)
		}
	}
	return others
}

// rename records the move of a file, or of all in a folder.
func (f *files) rename(recorders []*recorder, from, to file) {
	f.note(recorders, facts.Names, from)
	if from.Kind == 0 {
		return
	}
	_ = filepath.WalkDir(from.Path, func(path string, _ fs.DirEntry, _ error) error {
		moved := facts.Look(path)
		f.note(recorders, facts.Content, moved)
		f.write(recorders, moved, unlink)
		f.write(recorders, facts.Look(to.Path+path[len(from.Path):]), replace)
		return nil
	})
}

// finish returns what a recorder has gathered, and forgets it.
func (f *files) finish(r *recorder) *Accesses {
	result := r.Accesses
	result.Facts = f.settledFacts(r)
	for path, before := range r.written {
		now := facts.Look(path)
		switch writer := f.writers[path]; {
		case now.Kind == 0 && before.Kind == 0: // a temporary file
		case f.Zone(path) != Owned:
			if now.Kind != before.Kind || now.Kind != tree.Dir && now.Stamp != before.Stamp {
				result.Elsewhere = append(result.Elsewhere, path)
			}
		case now.Kind == facts.Special || now.Kind != tree.Dir && writer != r:
			if result.Unrepeatable = true; writer == r {
				result.Outputs = append(result.Outputs, now.Entry)
			}
		default: // a copy would not do for a hard link
			result.Unrepeatable = result.Unrepeatable || now.Kind != 0 && len(f.otherNames(now)) > 0
			result.Outputs = append(result.Outputs, f.Disk.Hash(now))
		}
	}
	tree.Manifest(result.Outputs).Sort()
	*r = *newRecorder()
	return &result
}

// settledFacts drops the facts that say nothing, and marks those of files that someone else changed while they were in use.
func (f *files) settledFacts(r *recorder) []*facts.Fact {
	has := func(aspect facts.Aspect, path string) bool {
		_, ok := r.seen[facts.Fact{Aspect: aspect, Path: path}]
		return ok
	}
	kept := make([]*facts.Fact, 0, len(r.Facts))
	for _, fact := range r.Facts {
		before, wrote := r.written[fact.Path]
		_, anyWrote := f.writers[fact.Path]
		switch isGlance := fact.Aspect == facts.Presence || fact.Aspect == facts.Size; {
		case isGlance && (has(facts.Content, fact.Path) || has(facts.Interface, fact.Path)):
		case isGlance && anyWrote && f.Zone(fact.Path) != Owned:
		case isGlance && wrote && (before.Kind == 0 || before.Kind == tree.Dir) && !facts.Look(fact.Path).Kind.HasContent():
			// Which of several commands makes a folder is chance, and a temporary file's name is random.
		case !isGlance && !anyWrote && !fact.Aspect.IsListing() && f.hasChanged(fact, r):
			kept = append(kept, f.Table.Intern(facts.Fact{Aspect: fact.Aspect, Path: fact.Path, State: facts.Unsettled}))
		default:
			kept = append(kept, fact)
		}
	}
	return kept
}

func (f *files) hasChanged(fact *facts.Fact, r *recorder) bool {
	before := r.seen[facts.Fact{Aspect: fact.Aspect, Path: fact.Path}]
	if before == (digest.Stamp{}) {
		return false
	}
	// A new hard link changes the ctime alone.
	now := facts.Look(fact.Path).Stamp
	return now != before && (now.Mtime != before.Mtime || now.Inode != before.Inode || !fact.HoldsIn(f.Disk))
}

func (f *files) listOf(r *recorder) facts.List {
	var list facts.Builder
	for _, fact := range f.settledFacts(r) {
		list.Add(*fact, "")
	}
	for path, before := range r.written {
		if now := facts.Look(path); now.Kind != 0 && now.Kind != tree.Dir && now != before {
			list.Add(facts.Fact{Aspect: facts.Written, Path: path}, "")
		}
	}
	return list.List()
}
