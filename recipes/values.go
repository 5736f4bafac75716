package recipes

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dustin/go-humanize"

	"rockbuild/internal/digest"
	"rockbuild/internal/secret"
)

const (
	digits       = "0123456789"
	alphanumeric = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	maxNameBytes = 100
)

func madeOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

// isName reports whether text is safe as a folder's name and as an argument.
func isName(text string) bool {
	return madeOf(text, alphanumeric+"_-+.") && !strings.ContainsAny(text[:1], ".-") && len(text) <= maxNameBytes
}

// check applies the check that a field's tag names, and returns the text in its normal form.
func (o origin) check(kind, text string) (string, error) {
	must := func(ok bool, what string) (string, error) {
		if !ok {
			return text, fmt.Errorf("has %q. Write %s", secret.NewAddress(text), what)
		}
		return text, nil
	}
	oneOf := func(choices ...string) (string, error) {
		if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
			return choices[i], nil
		}
		return must(false, "one of: "+strings.Join(choices, ", "))
	}
	switch kind {
	case "name":
		return must(isName(text), "at most 100 letters, digits and _ - + . that do not start with . or -")
	case "option":
		return must(madeOf(text, alphanumeric+"_-") && text != "version", `a name of letters, digits, _ and -, other than "version"`)
	case "version":
		return must(madeOf(text, alphanumeric+"_-+.~"), `a version such as "1.2.3"`)
	case "variable":
		return must(madeOf(text, alphanumeric+"_"), "a name of letters, digits and _")
	case "define":
		return must(madeOf(text, alphanumeric+"_-+.:/") && text[0] != '-', "a name of letters, digits and _ - + . : / without -D")
	case "system":
		return oneOf(string(CMake), string(Autotools), string(Meson), string(Make))
	case "generator":
		return oneOf(string(Ninja), string(NinjaMultiConfig), string(UnixMakefiles))
	case "build type":
		return oneOf("Release", "Debug", "RelWithDebInfo", "MinSizeRel")
	case "toolchain kind":
		return oneOf(hostKind, hipKind, cudaKind)
	case "bits":
		return oneOf("32", "64")
	case "switch":
		return oneOf("true", "false")
	case "standard":
		return must(madeOf(text, digits), "a standard's year, such as 99 or 17")
	case "compiler":
		return must(isName(text) && (strings.Contains(text, "gcc") || strings.Contains(text, "clang")), "a name such as gcc-12 or clang-15, or use the toolchain axis")
	case "component":
		return must(slices.Contains([]string{"lib", "run", "dbg", "dev", "doc", "test"}, text), "one of: lib, run, dbg, dev, doc, test")
	case "path":
		if text == "" {
			return must(false, "a path")
		}
		return o.absolute(text)
	case "subdir":
		text = path.Clean(text)
		return must(filepath.IsLocal(text), "a relative path that stays inside the source")
	case "glob":
		return must(doublestar.ValidatePattern(text) && filepath.IsLocal(text), `a relative pattern such as "lib/**/*.so"`)
	case "url":
		scheme, rest, _ := strings.Cut(text, ":")
		if name, suite, hasSuite := strings.Cut(rest, "/"); scheme == "apt" {
			return must(isName(name) && (!hasSuite || isName(suite)), "apt:SOURCE-PACKAGE or apt:SOURCE-PACKAGE/SUITE, such as apt:rocprim/trixie")
		}
		ok := slices.Contains([]string{"https", "http", "file"}, scheme) && strings.HasPrefix(rest, "//")
		return must(ok && !strings.ContainsFunc(text, unicode.IsControl), "an address that starts with apt:, https:// or file://")
	case "git":
		if text == "" || text[0] == '-' {
			return must(false, "a repository's address or path")
		} else if !strings.Contains(text, ":") {
			return o.absolute(text)
		}
	case "commit":
		text = strings.ToLower(text)
		return must(madeOf(text, digits+"abcdef") && (len(text) == 40 || len(text) == 64), "a full commit id, because branches and tags move")
	case "sha256":
		_, err := digest.Parse(text)
		return must(err == nil, "the 64 hexadecimal digits that sha256sum prints")
	case "size":
		_, err := humanize.ParseBytes(text)
		return must(err == nil, `a size such as "2GiB"`)
	case "duration":
		d, err := time.ParseDuration(text)
		return must(err == nil && d >= 0, `a time such as "90s" or "1h30m"`)
	}
	return text, nil
}

// A ref is a name and the place where it is used.
type ref struct {
	Name string
	At   Position
}

func (r *ref) read(value any, from origin, at Position) error {
	text, err := asText(value)
	if err == nil {
		text, err = from.check("name", text)
	}
	*r = ref{text, at}
	return err
}

func (p *Patch) read(value any, from origin, _ Position) error {
	name, err := asText(value)
	if err != nil {
		return err
	}
	p.Name = path.Base(name)
	if p.Text, err = from.sibling(name).read(); err != nil {
		return fmt.Errorf("names %s, but %w", strconv.Quote(name), err)
	}
	return nil
}
