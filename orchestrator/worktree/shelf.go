package worktree

import (
	"errors"
	"io"
	"os"
	"path"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// A shelf holds files that were taken out of a tree, each with its time, under a name made of its path and content.
type shelf struct {
	dir   string
	root  Root
	names map[string]bool
}

func openShelf(dir string, root Root) *shelf {
	s := &shelf{dir: dir, root: root, names: map[string]bool{}}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		s.names[entry.Name()] = true
	}
	return s
}

func nameOf(entry tree.Entry) string {
	return digest.OfStrings(entry.Path, facts.StateOf(facts.Content, entry)).String()
}

func (s *shelf) has(entry tree.Entry) bool {
	return len(s.names) > 0 && entry.Kind.HasContent() && s.names[nameOf(entry)]
}

// put moves a file from the tree to the shelf. Like the other ways to add, it ignores errors: the file is then made again.
func (s *shelf) put(entry tree.Entry) { s.add(entry, os.Rename) }

// keep shelves a file that stays in the tree, but is about to be changed or, with unlinks, to lose its name.
func (s *shelf) keep(entry tree.Entry, unlinks bool) {
	if s.has(entry) || unlinks && s.add(entry, os.Link) {
		return
	}
	s.add(entry, func(from, to string) error {
		file, err := os.Open(from)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err == nil {
			err = fsx.Write(to, func(w io.Writer) error {
				_, err := io.Copy(w, file)
				return err
			})
		}
		if err != nil {
			return err
		}
		return errors.Join(os.Chmod(to, info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()))
	})
}

func (s *shelf) add(entry tree.Entry, place func(from, to string) error) bool {
	if len(s.names) == 0 {
		_ = os.MkdirAll(s.dir, 0o777)
	}
	name := nameOf(entry)
	if place(s.root.Path(entry.Path), s.dir+"/"+name) != nil {
		return false
	}
	s.names[name] = true
	return true
}

// isIntact reads a shelved file, and drops it if it is damaged.
func (s *shelf) isIntact(entry tree.Entry) bool {
	if !s.has(entry) {
		return false
	}
	sum, err := digest.OfFile(s.dir + "/" + nameOf(entry))
	if err != nil || sum != entry.Digest {
		s.drop(nameOf(entry))
		return false
	}
	return true
}

// take moves a file back into the tree, in the place of whatever is there.
func (s *shelf) take(entry tree.Entry) error {
	name, to := nameOf(entry), s.root.Path(entry.Path)
	delete(s.names, name)
	_ = os.Remove(to) // a rename onto another name of the same file would leave both
	if os.Rename(s.dir+"/"+name, to) == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(path.Dir(to), 0o777), os.Rename(s.dir+"/"+name, to))
}

func (s *shelf) drop(name string) {
	delete(s.names, name)
	_ = os.Remove(s.dir + "/" + name)
}

// retain drops all but some entries.
func (s *shelf) retain(lists ...[]tree.Entry) {
	if len(s.names) == 0 {
		return
	}
	wanted := map[string]bool{}
	for _, list := range lists {
		for _, entry := range list {
			wanted[nameOf(entry)] = true
		}
	}
	for name := range s.names {
		if !wanted[name] {
			s.drop(name)
		}
	}
}
