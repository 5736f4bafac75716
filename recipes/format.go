package recipes

// This file is the recipe format. decode.go explains the tags.

// A document is one recipe file.
type document struct {
	Include    []include                 `toml:"include"`
	Settings   placedSettings            `toml:"settings"`
	Profiles   map[string]placedSettings `toml:"profiles" keys:"name"`
	Toolchains map[string]toolchainSpec  `toml:"toolchains" keys:"name"`
	GPUs       map[string]gpuRow         `toml:"gpus" keys:"name"`
	Recipes    map[string]*layer         `toml:"recipes" keys:"name"`
	Matrices   map[string]matrixSpec     `toml:"matrices" keys:"name"`
}

type placedSettings struct {
	At Position
	Settings
}

type include ref

func (i *include) read(value any, _ origin, at Position) (err error) {
	i.At = at
	i.Name, err = asText(value)
	return err
}

// A layer is one [recipes.NAME] table. A recipe is a stack of them: those of
// the recipe that it extends, its definition, and its overrides.
type layer struct {
	body
	Description string           `toml:"description"`
	Homepage    string           `toml:"homepage"`
	Version     string           `toml:"version" is:"version"`
	Extends     ref              `toml:"extends" onfault:"SourceFault"`
	Template    bool             `toml:"template"`
	Options     map[string]bool  `toml:"options" keys:"option"`
	Rules       []rule           `toml:"rules"`
	Releases    map[string]*body `toml:"releases" keys:"version"`
	Add         *body            `toml:"add"`
	When        map[string]*body `toml:"when"`

	additions []addition // Add, then When in the file's order
}

// An addition adds to a recipe's lists while its condition holds.
type addition struct {
	condition condition
	text      string
	body      *body
}

// A body holds the keys that may differ by release and by option.
type body struct {
	At       Position
	License  string     `toml:"license"`
	Source   sourceSpec `toml:"source" onfault:"SourceFault"`
	Patches  []Patch    `toml:"patches"`
	Prebuilt struct {
		Path string   `toml:"path" is:"path"`
		Only []string `toml:"only" is:"glob"`
	} `toml:"prebuilt" onfault:"SourceFault"`
	// SourceFault is set once the reason for an incomplete source is reported.
	SourceFault bool
	// NeverBuilt marks a release that its recipe's author could not try.
	NeverBuilt *bool `toml:"never_built"`

	BuildDeps      []need   `toml:"build_deps"`
	RuntimeDeps    []need   `toml:"runtime_deps"`
	Tools          []need   `toml:"tools"`
	Provides       []ref    `toml:"provides"`
	SystemPackages []string `toml:"system_packages" is:"name"`
	AbsentPackages []string `toml:"absent_packages" is:"name"`
	Architectures  []string `toml:"architectures"`

	System    System    `toml:"system" is:"system"`
	Generator Generator `toml:"generator" is:"generator"`
	BuildType string    `toml:"build_type" is:"build type"`
	Toolchain ref       `toml:"toolchain"`
	GPU       struct {
		DeviceCode *bool    `toml:"device_code"`
		Default    []string `toml:"default"`
		Only       []string `toml:"only"`
		Exclude    []string `toml:"exclude"`
		Partial    []string `toml:"partial" is:"glob"`
	} `toml:"gpu"`

	Defines       map[string]define `toml:"defines" keys:"define"`
	ConfigureArgs []string          `toml:"configure_args"`
	BuildTargets  []string          `toml:"build_targets"`
	Install       struct {
		Targets []string `toml:"targets"`
		Only    []string `toml:"only" is:"glob"`
		Exclude []string `toml:"exclude" is:"glob"`
		Destdir *bool    `toml:"destdir"`
	} `toml:"install"`
	Env        map[string]string `toml:"env" keys:"variable"`
	PassEnv    []string          `toml:"pass_env" is:"variable"`
	HostFiles  []string          `toml:"host_files" is:"path"`
	Unconfined *bool             `toml:"unconfined"`

	Resources struct {
		CompileMemory string `toml:"compile_memory" is:"size"`
		Timeout       string `toml:"timeout" is:"duration"`
		CPUs          int    `toml:"cpus"`
		Memory        string `toml:"memory" is:"size"`
		Time          string `toml:"time" is:"duration"`
	} `toml:"resources"`
	Test struct {
		Command  []string `toml:"command"`
		FromDist *bool    `toml:"from_dist"`
		NeedsGPU *bool    `toml:"needs_gpu"`
		Timeout  string   `toml:"timeout" is:"duration"`
	} `toml:"test"`
	Components map[string][]string `toml:"components" keys:"component" is:"glob"`
}

type sourceSpec struct {
	At          Position
	Path        string   `toml:"path" is:"path"`
	URLs        []string `toml:"urls" is:"url"`
	SHA256      string   `toml:"sha256" is:"sha256"`
	Git         string   `toml:"git" is:"git"`
	Rev         string   `toml:"rev" is:"commit"`
	From        ref      `toml:"from"`
	Subdir      string   `toml:"subdir" is:"subdir"`
	Folders     []string `toml:"folders" is:"subdir"`
	LFSPointers []string `toml:"lfs_pointers" is:"glob"`
}

// locations names the keys that say where the source is. One is right.
func (s *sourceSpec) locations() (keys []string) {
	for i, set := range []bool{s.Path != "", s.URLs != nil, s.Git != "", s.From.Name != ""} {
		if set {
			keys = append(keys, [...]string{"path", "urls", "git", "from"}[i])
		}
	}
	return keys
}

type toolchainSpec struct {
	At        Position
	Kind      string   `toml:"kind" is:"toolchain kind"`
	From      ref      `toml:"from"`
	Root      string   `toml:"root"`
	CC        string   `toml:"cc"`
	CXX       string   `toml:"cxx"`
	FC        string   `toml:"fc"`
	CMake     string   `toml:"cmake"`
	FFlags    []string `toml:"fflags"`
	CFlags    []string `toml:"cflags"`
	CXXFlags  []string `toml:"cxxflags"`
	LDFlags   []string `toml:"ldflags"`
	Sysroot   string   `toml:"sysroot"`
	Bits      int      `toml:"bits"`
	Sanitizer []string `toml:"sanitizers" is:"name"`
}

// The kinds of toolchain, which are also the names of the built-in ones.
const (
	hostKind = "host"
	hipKind  = "hip"
	cudaKind = "cuda"
)

type gpuRow struct {
	At       Position
	Families []string `toml:"families" is:"name"`
}
