package recipes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rockbuild/internal/secret"
)

func TestAllFaultsAreReportedTogether(t *testing.T) {
	_, err := tryLoad(t, `[settings]
jobs = "many"

[recipes.hipcub]
source.path = "."
build_dep = ["x"]
runtime_deps = [
  "a >= 2",
  "rocprm",
]
provides = ["P"]

[recipes.rocprim]
source.urls = ["https://example.com/a.tar.gz"]
provides = ["P"]
toolchain = "hipp"

[recipes.a]
version = "1.0"
source.path = "."
build_deps = ["b"]

[recipes.b]
source.path = "."
build_deps = ["a"]
`)
	equal(t, err.Error(), `recipes.toml:2: settings.jobs must be a whole number, not below 0 and without quotes.
recipes.toml:6: unknown key recipes.hipcub.build_dep. Did you mean "build_deps"?
recipes.toml:8: hipcub needs a >= 2, but a (recipes.toml:18) has only 1.0. Change the constraint, or that recipe.
recipes.toml:9: hipcub needs "rocprm", which no recipe defines. Did you mean "rocprim"?
recipes.toml:14: rocprim has source.urls but no source.sha256. Add what sha256sum prints for the archive. To find it, write source.sha256 = "0000000000000000000000000000000000000000000000000000000000000000" and run `+"`rockbuild fetch rocprim`"+`.
recipes.toml:15: rocprim provides "P", and so does hipcub (recipes.toml:4). Remove it from one of them.
recipes.toml:16: there is no toolchain "hipp". Did you mean "hip"?
recipes.toml:25: there is a cycle: a -> b -> a. Remove one of these dependencies.`)
}

// Each fault gives one problem, not a trail of consequences.
func TestBadInput(t *testing.T) {
	const a = "[recipes.a]\nsource.path = '.'\n"
	for _, c := range [][2]string{
		{"[recipes.a\n", "Correct the TOML"},
		{"\xff\xfe[\x00", ":1: the file is in UTF-16"},
		{a + "description = 'caf\xe9'", ":3: invalid UTF-8"},
		{"x = " + strings.Repeat("[", 1<<20), ":1: values nest more than 32 deep"},
		{strings.Repeat("x.", 1<<20) + "x = 1", ":1: values nest more than 32 deep"},
		{strings.Repeat("#", maxFileBytes+1), "larger than the limit of 8 MiB"},
		{"[recipe.a]", `:1: unknown key recipe. Did you mean "recipes"?`},
		{"[recipes.Logs]\nsource.path = '.'", `the name "Logs" is taken`},
		{"[recipes.'../x']", `recipes has "../x"`},
		{"[recipes.'a@1']", `recipes has "a@1"`},
		{"[recipes.'.a']", `recipes has ".a"`},
		{"[recipes.a]", ":1: a has no source"},
		{a + "[recipes.A]", "differ only in case"},
		{a + "source.git = 'https://example.com/a'", ":2: the source of a has path and git"},
		{"[recipes.a]\nsource.git = 'https://example.com/a'\nsource.rev = 'main'", ":3: recipes.a.source.rev has \"main\". Write a full commit id"},
		{"[recipes.a]\nsource.git = 'https://example.com/a'\nsource.rev = '" + strings.Repeat("a", 40) + "'\nsource.sha256 = 'abc'", ":4: recipes.a.source.sha256"},
		{"[recipes.a]\nsource.urls = ['ftp://example.com/a']\nsource.sha256 = '" + strings.Repeat("a", 64) + "'", `:2: recipes.a.source.urls has "ftp:`},
		{"[recipes.a]\nsource.urls = 'apt:a'\nsource.sha256 = '" + strings.Repeat("a", 64) + "'", ":2: recipes.a.source.urls must be a list"},
		{"[recipes.a]\nsource = '.'", ":2: recipes.a.source must be a table"},
		{"[recipes.a]\nsource.from = 'b'", `a shares the source of "b", which no recipe defines`},
		{"[recipes.a]\nextends = 'b'", `a extends "b", which no recipe defines`},
		{"[recipes.a]\nextends = 'b'\n[recipes.b]\nextends = 'a'", ":4: b extends a, which leads back to it"},
		{a + "source.subdir = 'x/../../y'", "stays inside the source"},
		{a + "patches = ['none.patch']", `:3: recipes.a.patches names "none.patch", but it cannot be read (no such file or directory)`},
		{a + "patches = ['.']", "not a regular file"},
		{a + "system = 'scons'", "one of: cmake, autotools, meson, make"},
		{a + "build_deps = ['b >> 1']", `:3: recipes.a.build_deps has "b >> 1"`},
		{a + "build_deps = ['a']", "a cycle: a -> a"},
		{a + "defines = { '-DX' = 1 }", "without -D"},
		{a + "defines.X = \"\\u0000\"", "without NUL"},
		{a + "install.only = ['[']", "a relative pattern"},
		{a + "resources.timeout = 30", `a time such as "90s"`},
		{a + "resources.compile_memory = 'lots'", `a size such as "2GiB"`},
		{a + "options.test = true\nwhen.tets.unconfined = true", `:4: "tets" is not an option of a. Did you mean "test"?`},
		{a + "when.'a or b'.unconfined = true", "is no condition"},
		{a + "[[recipes.a.rules]]\n[[recipes.a.rules]]\nany_of = ['x']", `:4: "x" is not an option`},
		{a + "[recipes.a.releases.1.2]", "Put quotes around a key that has dots"},
		{a + "gpu.exclude = ['gfx90z']", `"gfx90z" is no known GPU target`},
		{a + "[settings]\npins.a = '2'", `:3: a is pinned to "2", but has no version`},
		{a + "[profiles.p]\noptions.a.x = true", `"x" is not an option of a`},
		{"include = ['recipes.toml']", "includes itself"},
		{"include = ['none.toml']\n" + a + "build_deps = ['b']", `:1: include names "none.toml"`},
		{"[toolchains.x]\nbits = 16", "Write 32 or 64"},
		{a + "[matrices.a]\naxes.compilr = ['gcc']", `:4: matrices.a.axes has the unknown axis compilr. Did you mean "compiler"`},
		{a + "[matrices.a]\naxes.bits = [16]", "one of: 32, 64"},
		{a + "[matrices.a]\naxes.bits = [32]\nexclude = [{ cmake = '3.16' }]", "excludes by cmake"},
		{a + "[matrices.a]\naxes.options.x = [true]", "none of its recipes has"},
		{a + "[matrices.a.axes.defines]\nA = [" + strings.Repeat("1,", 100) + "]\nB = [" + strings.Repeat("1,", 100) + "]", "more than 4096 combinations"},
	} {
		_, err := tryLoad(t, c[0])
		refused(t, err, c[1])
		if strings.Contains(err.Error(), "\n") {
			t.Errorf("%.80q gives more than one problem:\n%v", c[0], err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := `[recipes.a] # 1.10 [x]
description = """café "1.10"
[recipes.no] \""""
version = 1.10
source.path = "é dir"
[recipes.b]
source.path = '.'
[recipes.b.defines]
TEXT = 'a b;"c" $HOME ${X} \n'
FLOAT = 1.10
MASK = 0xFF
N = -3
LIST = ["x", 2.50, true]
EMPTY = ""
OFF = false
[recipes.c]
extends = "b"
system = "meson"
`
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		nodes := resolve(t, load(t, saved), Settings{}, nil, "a", "b", "c")
		equal(t, nodes["a"].Version, "1.10")
		equal(t, nodes["a"].Description, "café \"1.10\"\n[recipes.no] \"")
		equal(t, nodes["a"].Source.Path, absolute(t, "é dir"))
		equal(t, nodes["b"].At, Position{"recipes.toml", 6})
		equal(t, nodes["b"].Defines, map[string]string{
			"TEXT": `a b;"c" $HOME ${X} \n`, "FLOAT": "1.10", "MASK": "0xFF", "N": "-3", "LIST": "x;2.50;ON", "EMPTY": "", "OFF": "OFF",
		})
		equal(t, nodes["c"].Defines["LIST"]+" "+nodes["c"].Defines["OFF"], "x,2.50,true false")
	}
}

func TestIncludeAndOverride(t *testing.T) {
	f := load(t, `include = ["catalogue", "sub/lib.toml", "sub/../sub/lib.toml"]
[recipes.rocRAND]
defines.BUILD_HIPRAND = true
add.patches = ["mine.patch"]
source.urls = ["https://example.com/mirror.tar.gz"]
[recipes.googletest]
source.path = "gtest"
provides = []
[recipes.app]
source.path = "."
provides = ["GTest"]
build_deps = ["lib", "rocrand_tests"]
`, "sub/lib.toml", "[recipes.lib]\nsource.path = 'src'", "mine.patch", "text")
	equal(t, f.DefaultNames(), []string{"app"})
	nodes := resolve(t, f, Settings{}, machine{"hip": "5.2"}, "app")
	equal(t, nodes["lib"].Source.Path, absolute(t, "sub/src"))
	equal(t, nodes["googletest"].Source, Source{Owner: "googletest", Path: absolute(t, "gtest")})
	source := nodes["rocrand_tests"].Source
	equal(t, source.URLs, secret.Addresses("https://example.com/mirror.tar.gz"))
	equal(t, source.SHA256.Short(), "885cd905bbd2")
	equal(t, source.Patches, []Patch{{"mine.patch", []byte("text")}})
	equal(t, nodes["rocrand"].Defines["BUILD_HIPRAND"]+" "+nodes["rocrand"].Defines["BUILD_TEST"], "ON OFF")
	equal(t, f.providers["GTest"], "app")

	_, err := f.Lookup("rocrnad")
	refused(t, err, `Did you mean "rocrand"?`)
	_, err = f.Lookup("rocm_library")
	refused(t, err, "is a template")
}

func TestIncludeDepthIsLimited(t *testing.T) {
	var files []string
	for i := range 20 {
		files = append(files, fmt.Sprint(i), fmt.Sprintf("include = ['%d']", i+1))
	}
	_, err := tryLoad(t, "include = ['0']", files...)
	refused(t, err, "15:1: includes nest more than 16 deep")
}

func TestSettingsLayers(t *testing.T) {
	t.Setenv("HOME", "/home/someone")
	f := load(t, `include = ["catalogue"]
[settings]
build_dir = "out"
cache_dir = "~/cache"
offline = true
jobs = 4
options = { hipCUB.test = true, "rocprim.benchmark" = true }
pins.rocPRIM = "5.3.3"
slurm.account = "a"
[profiles.ci]
offline = false
options.test = false
pins.rocprim = "5.7.1"
slurm.partition = "p"
`, "recipes.local.toml", "jobs = 2\n[settings]\nbuild_type = 'debug'\nsources.zlib = 'z'")
	profile, err := f.Profile("ci")
	equal(t, err, nil)
	local, err := LoadLocal("recipes.local.toml")
	equal(t, err, nil)
	equal(t, f.Settings.Override(profile).Override(local), Settings{
		BuildDir: absolute(t, "out"), CacheDir: "/home/someone/cache", Offline: new(false), Jobs: 2, BuildType: "Debug",
		Options: map[string]bool{"test": false, "rocprim.benchmark": true}, Pins: map[string]string{"rocprim": "5.7.1"},
		Sources: map[string]string{"zlib": absolute(t, "z")}, Slurm: Slurm{Partition: "p", Account: "a"},
	})
	equal(t, f.Settings.Options["hipcub.test"], true)

	missing, err := LoadLocal("none.toml")
	equal(t, err, nil)
	equal(t, missing, Settings{})
	_, err = f.Profile("cii")
	refused(t, err, `Did you mean "ci"?`)
}

func TestExamplesInTheManual(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	readme, _ := filepath.Glob("../README.md")
	var examples []string
	for _, page := range append(pages, readme...) {
		text, err := os.ReadFile(page)
		equal(t, err, nil)
		examples = append(examples, strings.Split(string(text), "```toml\n")[1:]...)
	}
	equal(t, len(examples) > 5, true)
	for _, example := range examples {
		example, _, _ = strings.Cut(example, "```")
		f := load(t, example, "patches/fix.patch", "")
		resolve(t, f, f.Settings, machine{"hip": "5.2"}, f.Names()...)
		for _, name := range f.Matrices() {
			cells, err := f.Cells(name)
			equal(t, err, nil)
			_, _, err = f.ResolveMatrix(cells, f.Settings, nil)
			equal(t, err, nil)
		}
	}
}
