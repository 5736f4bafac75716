package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/secret"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// unpacked returns all files of the archive whose digest is sum.
func (s *Store) unpacked(ctx context.Context, src recipes.Source, sum digest.Digest) (Tree, error) {
	return s.entry(ctx, src, s.treeDir(sum), func(scratch string) (root string, err error) {
		file, name := src.Path, src.Path
		if file == "" {
			if file, err = s.archive(ctx, src); err != nil {
				return "", err
			}
			name = archiveName(src)
		}
		root, err = unpack(ctx, file, scratch, limits{maxBytes, maxEntries})
		if src.Path != "" && !holds(file, sum) {
			return "", fmt.Errorf("%s: %w", file, tree.ErrChanged)
		} else if err != nil {
			return "", fmt.Errorf("%s, the source of %s, cannot be unpacked: %w", name, src.Owner, err)
		}
		return root, nil
	})
}

// archive returns the path of src's archive in the cache, and downloads it if it is missing or damaged.
func (s *Store) archive(ctx context.Context, src recipes.Source) (string, error) {
	file := filepath.Join(s.Dir, "archives", src.SHA256.String())
	s.hold(file)
	return s.downloads.DoContext(ctx, file+digestOfAddresses(src.URLs).String(), func() (string, error) {
		if touch(file); holds(file, src.SHA256) {
			return file, nil
		}
		unlock, err := s.lock(ctx, file)
		if err != nil {
			return "", err
		}
		defer unlock()
		if holds(file, src.SHA256) {
			return file, nil
		}
		return file, s.explainWrite(s.download(ctx, src, file))
	})
}

// download tries each URL in turn.
func (s *Store) download(ctx context.Context, src recipes.Source, file string) error {
	scratch, err := scratchFor(file)
	if err != nil {
		return err
	}
	defer func() { _ = fsx.RemoveAll(scratch) }()
	name, partial := archiveName(src), scratch+"/download"
	last := Progress{Name: src.Owner + " " + name}
	progress := func(done, total int64) {
		last.Done, last.Total = done, total
		s.report(last)
	}
	defer func() {
		last.Finished = true
		s.report(last)
	}()
	var reasons strings.Builder
	for _, url := range src.URLs {
		err := s.get(ctx, url, src.SHA256, partial, progress)
		if err == nil {
			return os.Rename(partial, file)
		}
		if last.Done = 0; isFull(err) || ctx.Err() != nil {
			return err
		}
		fmt.Fprintf(&reasons, "  %s: %s\n", url, secret.Redact(err.Error()))
	}
	return s.unobtainable(src, fmt.Sprintf("the archive %s (sha256 %s)", name, src.SHA256), reasons.String())
}

var errOffline = errors.New("not tried, because of --offline")

// get writes what url holds to file, and checks it against want.
func (s *Store) get(ctx context.Context, url secret.Address, want digest.Digest, file string, progress func(done, total int64)) (err error) {
	switch scheme, rest, _ := strings.Cut(url.Reveal(), ":"); {
	case scheme == "file":
		err = copyLocal(rest, file)
	case s.Offline:
		err = errOffline
	case scheme == "apt":
		err = s.getApt(ctx, rest, want, file, progress)
	case scheme == "https" || scheme == "http":
		err = s.retry(ctx, func() error { return s.getHTTP(ctx, url, file, progress) })
	default:
		err = errors.New("not an apt:, https://, http:// or file:// address")
	}
	if err != nil {
		return err
	}
	got, err := digest.OfFile(file)
	if err == nil && got != want {
		return fmt.Errorf("holds another file, with sha256 %s", got)
	}
	return err
}

func (s *Store) unobtainable(src recipes.Source, what, reasons string) error {
	return fmt.Errorf("%[1]s needs %[2]s, which is not in the cache and cannot be fetched:\n%[3]s"+
		"Supply an archive or a folder with `--source %[1]s=PATH`, or run `rockbuild fetch %[1]s` on a connected machine and copy the sources folder of its cache to %[4]s",
		src.Owner, what, reasons, s.Dir)
}

// archiveName is the file name that people know the archive by.
func archiveName(src recipes.Source) (name string) {
	for _, url := range src.URLs {
		if !strings.HasPrefix(url.String(), "apt:") {
			return path.Base(url.String())
		}
		name = cmp.Or(name, url.String())
	}
	return name
}

func digestOfAddresses(addresses []secret.Address) digest.Digest {
	var texts []string
	for _, address := range addresses {
		texts = append(texts, address.Reveal())
	}
	return digest.OfStrings(texts...)
}

func holds(file string, want digest.Digest) bool {
	got, err := digest.OfFile(file)
	return err == nil && got == want
}
