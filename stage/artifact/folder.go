package artifact

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// SumSuffix makes the name of the file that holds another's checksum, in the form that `sha256sum -c` reads.
const SumSuffix = ".sha256sum"

// A Folder holds the archives and SBOMs of one command. The caller has it to itself.
type Folder struct {
	Dir  string
	Jobs int
	// Objcopy is the program that splits debug information, and its digest. Only archives that split need it.
	Objcopy       string
	ObjcopyDigest digest.Digest
	// Save is given the files that are about to be replaced or removed, and are not as they were written.
	Save func(paths []string) error
}

// A record says which files of the folder are rockbuild's, and what an archive was made from.
type record map[string]made

type made struct{ Key, Digest digest.Digest }

func (f Folder) state(name string) string { return f.Dir + "/" + fsx.OwnerMark + "/" + name }

// Update makes the folder hold these archives, and then the documents, by name,
// whose content may depend on them. Whatever else it has written before goes.
func (f Folder) Update(ctx context.Context, archives []*Archive, documents map[string]func() ([]byte, error)) error {
	old, _ := fsx.ReadJSON[record](f.state("record"))
	kept := record{}
	for name := range documents {
		kept[name] = old[name]
	}
	for _, archive := range archives {
		kept[archive.Name] = old[archive.Name]
	}
	memo := digest.OpenMemo(f.state("memo"))
	defer memo.Save()
	if edited := f.editsByHand(old, kept, memo); len(edited) > 0 {
		if err := f.Save(edited); err != nil {
			return err
		}
		for _, path := range edited {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	var leftovers []string
	entries, _ := os.ReadDir(f.Dir)
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), fsx.TempPrefix); ok && number != "" && strings.Trim(number, "0123456789") == "" {
			leftovers = append(leftovers, f.Dir+"/"+entry.Name()) // of a write that was killed
		}
	}
	for name := range old {
		if _, wanted := kept[name]; !wanted && filepath.IsLocal(name) {
			leftovers = append(leftovers, f.Dir+"/"+name, f.Dir+"/"+name+SumSuffix)
		}
	}
	for _, path := range leftovers {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	// The names go on record before the files exist, so that a kill leaves none unaccounted for.
	if err := fsx.WriteJSON(f.state("record"), kept); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(min(max(f.Jobs, 1), 4))
	for _, archive := range archives {
		group.Go(func() error { return f.update(ctx, archive, old[archive.Name], memo) })
	}
	err := group.Wait()
	for _, archive := range archives {
		kept[archive.Name] = made{archive.key(f.ObjcopyDigest), archive.Digest}
	}
	for name, content := range documents {
		var data []byte
		if err == nil {
			data, err = content()
		}
		if err == nil {
			kept[name] = made{Digest: digest.Of(data)}
			err = errors.Join(fsx.Update(f.Dir+"/"+name, data), f.writeSum(name, digest.Of(data)))
		}
	}
	return errors.Join(err, fsx.WriteJSON(f.state("record"), kept), fsx.RemoveAll(f.state("scratch")))
}

// editsByHand lists the files of either record, and their checksum files, that do not hold what was written.
func (f Folder) editsByHand(old, next record, memo *digest.Memo) (paths []string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !filepath.IsLocal(name) {
			continue
		}
		path := f.Dir + "/" + name
		sumText, sumErr := os.ReadFile(path + SumSuffix)
		last, recorded := old[name]
		if recorded && last.Digest.IsZero() { // the record was made before the file
			text, _, _ := strings.Cut(string(sumText), " ")
			last.Digest, _ = digest.Parse(text)
		}
		if _, err := os.Lstat(path); err == nil {
			if sum, err := memo.File(path); err != nil || sum != last.Digest {
				paths = append(paths, path)
			}
		}
		if sumErr == nil && string(sumText) != sumLine(name, last.Digest) {
			paths = append(paths, path+SumSuffix)
		}
	}
	return paths
}

func sumLine(name string, sum digest.Digest) string { return fmt.Sprintf("%s  %s\n", sum, name) }

func (f Folder) update(ctx context.Context, a *Archive, last made, memo *digest.Memo) error {
	path, sum := f.Dir+"/"+a.Name, digest.Digest{}
	if last.Key == a.key(f.ObjcopyDigest) {
		sum, _ = memo.File(path)
	}
	if a.Written = sum.IsZero() || sum != last.Digest; a.Written {
		// Should this fail, the old archive must not pass for the new.
		if err := errors.Join(os.RemoveAll(path), os.RemoveAll(path+SumSuffix)); err != nil {
			return err
		}
		hash := sha256.New()
		err := fsx.Write(path, func(w io.Writer) error {
			return a.write(ctx, io.MultiWriter(w, hash), f.Objcopy, f.state("scratch/"+a.Name), f.Jobs)
		})
		if sum = digest.Digest(hash.Sum(nil)); err != nil {
			return err
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	a.Digest, a.Size = sum, info.Size()
	return f.writeSum(a.Name, sum)
}

func (f Folder) writeSum(name string, sum digest.Digest) error {
	return fsx.Update(f.Dir+"/"+name+SumSuffix, []byte(sumLine(name, sum)))
}
