package recipes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"rockbuild/internal/secret"
)

// Settings are the choices of one run: [settings], a profile, or their overrides.
type Settings struct {
	Default         []string `toml:"default"`
	BuildType       string   `toml:"build_type" is:"build type"`
	Generator       string   `toml:"generator" is:"generator"`
	BuildDir        string   `toml:"build_dir" is:"path"`
	CacheDir        string   `toml:"cache_dir" is:"path"`
	CacheSize       string   `toml:"cache_size" is:"size"`
	RemoteCache     string   `toml:"remote_cache"`
	Push            *bool    `toml:"push"`
	TrustUnobserved *bool    `toml:"trust_unobserved"`
	Offline         *bool    `toml:"offline"`
	KeepGoing       *bool    `toml:"keep_going"`
	Jobs            int      `toml:"jobs"`
	Memory          string   `toml:"memory" is:"size"`
	Timeout         string   `toml:"timeout" is:"duration"`
	Executor        string   `toml:"executor"`
	Profile         string   `toml:"profile"`
	GPUTargets      []string `toml:"gpu_targets"`

	Options    map[string]bool   `toml:"options"`            // "test" for every recipe that has it, or "hipcub.test"
	Pins       map[string]string `toml:"pins"`               // recipe -> release
	Sources    map[string]string `toml:"sources" is:"path"`  // recipe -> absolute path of a folder or archive
	Prebuilt   map[string]string `toml:"prebuilt" is:"path"` // recipe -> absolute path of an installed tree
	Toolchains map[string]string `toml:"toolchains"`         // toolchain -> the one to use in its place

	BuildTypes map[string]string `toml:"build_types" is:"build type"` // by recipe
	// Defines are by recipe. Those of the name "" are for the recipes that are asked for.
	Defines map[string]map[string]define `toml:"defines" keys:"define"`

	Slurm Slurm `toml:"slurm"`
}

// Slurm says where a cluster runs the jobs.
type Slurm struct {
	Partition  string `toml:"partition"`
	Account    string `toml:"account"`
	Constraint string `toml:"constraint"`
	Gres       string `toml:"gres"`
}

// Override returns s with every field that is set in over. Maps merge, and
// their recipe and option names come back in lower case.
func (s Settings) Override(over Settings) Settings {
	s, over = s.folded(), over.folded()
	// A later "test" also beats an earlier "hipcub.test".
	for key := range s.Options {
		if _, ok := over.Options[key[strings.LastIndexByte(key, '.')+1:]]; ok {
			delete(s.Options, key)
		}
	}
	for recipe, later := range over.Defines {
		over.Defines[recipe] = overrideDefines(s.Defines[recipe], later)
	}
	merge(&s, &over, false)
	return s
}

// Define sets a define from the text [NAME:]KEY=VALUE. As for CMake, KEY may end in a type, such as :BOOL.
func (s *Settings) Define(text string) error {
	key, value, hasValue := strings.Cut(text, "=")
	recipe, name, isNamed := strings.Cut(key, ":")
	if !isNamed || untyped(key) == recipe {
		recipe, name = "", key
	}
	if _, err := (origin{}).check("define", name); err != nil || !hasValue || strings.HasPrefix(key, ":") {
		return fmt.Errorf("-D takes KEY=VALUE or NAME:KEY=VALUE, not %q", secret.NewAddress(text))
	}
	*s = s.Override(Settings{Defines: map[string]map[string]define{recipe: {name: {items: []any{value}}}}})
	return nil
}

// DefineTexts returns each define's value, by [NAME:]KEY.
func (s Settings) DefineTexts() map[string]string {
	texts := map[string]string{}
	for recipe, defines := range s.Defines {
		for name, value := range defines {
			texts[strings.TrimPrefix(recipe+":"+name, ":")] = value.render(CMake)
		}
	}
	return texts
}

// TestsOn returns the settings that turn on the option "test" of those of some recipes that have it.
func (f *File) TestsOn(names []string) Settings {
	s := Settings{Options: map[string]bool{}}
	for _, key := range f.optionKeys("test", names) {
		s.Options[key] = true
	}
	return s
}

func (s Settings) folded() Settings {
	s.Options, s.Pins, s.Sources, s.Prebuilt = foldKeys(s.Options), foldKeys(s.Pins), foldKeys(s.Sources), foldKeys(s.Prebuilt)
	s.BuildTypes, s.Defines = foldKeys(s.BuildTypes), foldKeys(s.Defines)
	return s
}

func foldKeys[V any](m map[string]V) map[string]V {
	if len(m) == 0 {
		return nil
	}
	folded := make(map[string]V, len(m))
	for _, key := range sortedKeys(m) {
		folded[strings.ToLower(key)] = m[key]
	}
	return folded
}

// LoadLocal reads recipes.local.toml, whose keys may stand under [settings] or
// at the top. A missing file sets nothing.
func LoadLocal(path string) (Settings, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return Settings{}, nil
	}
	var problems Problems
	var local struct {
		Settings
		Table Settings `toml:"settings"`
	}
	decode(origin{path: path}, &local, &problems)
	return local.Override(local.Table), problems.err()
}

// Profile returns the settings of [profiles.NAME].
func (f *File) Profile(name string) (Settings, error) {
	var problems Problems
	profile, ok := f.profiles[name]
	if !ok {
		problems.add(Position{}, "there is no profile %q. %v", name, suggest(name, f.profiles))
	}
	return profile.Settings, problems.err()
}

// checkSettings reports the names in s that the file does not define.
func (f *File) checkSettings(s Settings, at Position, problems *Problems) {
	s = s.folded()
	for _, name := range s.Default {
		f.require(ref{name, at}, "default names", problems)
	}
	for name := range s.Sources {
		f.require(ref{name, at}, "a source is given for", problems)
	}
	for name := range s.Prebuilt {
		f.require(ref{name, at}, "a prebuilt tree is given for", problems)
	}
	for name := range s.BuildTypes {
		f.require(ref{name, at}, "a build type is given for", problems)
	}
	for name := range s.Defines {
		if name != "" {
			f.require(ref{name, at}, "a define is given for", problems)
		}
	}
	for name, pin := range s.Pins {
		if r := f.require(ref{name, at}, "a release is pinned for", problems); r != nil && !r.hasVersion(pin) {
			problems.add(at, "%s is pinned to %q, but has %s. Pin one of those, or add the release.", r.Name, pin, r.describeVersions())
		}
	}
	for key := range s.Options {
		f.checkOption(key, at, problems)
	}
	for from, to := range s.Toolchains {
		f.requireToolchain(ref{from, at}, problems)
		f.requireToolchain(ref{to, at}, problems)
	}
	f.gpus.check(s.GPUTargets, at, problems)
}

func (f *File) checkOption(key string, at Position, problems *Problems) {
	owner, known := "any recipe", f.options
	if dot := strings.LastIndexByte(key, '.'); dot >= 0 {
		r := f.require(ref{key[:dot], at}, "an option is set for", problems)
		if r == nil {
			return
		}
		owner, known, key = r.Name, foldKeys(r.options), key[dot+1:]
	}
	if _, ok := known[key]; !ok {
		problems.add(at, "%q is not an option of %s. %v", key, owner, suggest(key, known))
	}
}
