package launcher

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"

	"github.com/klauspost/compress/snappy"
)

// The folders of Config.CacheDir. Any file in them may be deleted at any time.
const (
	deviceDir = "device"
	hostDir   = "host"
	probeDir  = "probes"
)

// storeFormat starts each entry and each key. Change it with the format, and with anything that a key leaves out.
const storeFormat record.Format = "rockbuild launcher 3"

// A store is a folder of compressed records. The empty store holds and keeps nothing.
type store string

func (c *Config) store(name string) store {
	if c.CacheDir == "" {
		return ""
	}
	return store(filepath.Join(c.CacheDir, name))
}

// get marks the entry as used. A damaged one is missing.
func (s store) get(key digest.Digest) ([]byte, bool) {
	if s == "" {
		return nil, false
	}
	path := filepath.Join(string(s), key.String())
	data, _ := os.ReadFile(path)
	payload, ok := storeFormat.Open(data)
	payload, isRightOne := bytes.CutPrefix(payload, key[:])
	data, err := snappy.Decode(nil, payload)
	if !ok || !isRightOne || err != nil {
		return nil, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return data, true
}

// put ignores errors: a cache that cannot be written only costs time.
func (s store) put(key digest.Digest, data []byte) {
	if s != "" && snappy.MaxEncodedLen(len(data)) >= 0 {
		_ = fsx.WriteFile(filepath.Join(string(s), key.String()), storeFormat.Seal(append(key[:], snappy.Encode(nil, data)...)))
	}
}

// environment lists the variables that could change what a compiler, or a script around it, does.
// Folders for which leaveOut holds (nil for none) are dropped from the search paths.
func environment(in *invocation, leaveOut func(dir string) bool) (variables []string) {
	for _, variable := range os.Environ() {
		switch name, value, _ := strings.Cut(variable, "="); {
		case slices.Contains([]string{"PWD", "OLDPWD", "SHLVL", "_", "MFLAGS", "PKG_CONFIG_PATH"}, name), hasPrefix(name, "ROCKBUILD_", "CCACHE_", "MAKE"):
		case name == "HCC_AMDGPU_TARGET" && (in.Family != HIPCC || in.has("--offload-arch=", "--amdgpu-target=")):
		default:
			dirs := slices.DeleteFunc(strings.Split(value, ":"), func(dir string) bool { return leaveOut != nil && leaveOut(dir) })
			if len(dirs) > 0 {
				variables = append(variables, name+"="+strings.Join(mapped(dirs, in.portable), ":"))
			}
		}
	}
	slices.Sort(variables)
	return variables
}

// key names the result of args in any build directory. What they read is checked apart from it.
func (in *invocation) key(args []string, more ...string) digest.Digest {
	parts := append([]string{string(storeFormat), in.config.Toolchain.String(), in.portable(in.program), in.up, in.debugCwd()}, more...)
	// Outside the build directory its files have no portable names, and SPIR-V holds those of variants' folders.
	if in.up == "" || len(in.config.Aliases) > 0 && in.targetsSPIRV() {
		parts = append(parts, in.cwd)
	}
	for _, path := range in.inputs {
		sum, _ := digest.OfFile(path)
		parts = append(parts, sum.String())
	}
	for _, s := range in.sources {
		sum, _ := digest.OfFile(s.path)
		parts = append(parts, sum.String())
	}
	for i, arg := range args {
		if before, _, ok := strings.Cut(arg, in.up+"../"); ok && !strings.Contains(before, "/") { // it leaves the build directory
			parts = append(parts, in.cwd)
		}
		// The output holds a macro's value and an RPATH as they are.
		if !strings.HasPrefix(arg, "-D") && (i == 0 || args[i-1] != "-D") && !strings.Contains(arg, "ORIGIN") {
			arg = in.anonymous(arg)
		}
		parts = append(parts, arg)
	}
	return digest.OfStrings(parts...)
}

// anonymous replaces the folders of variants and the random name of a probe in text.
func (l *layout) anonymous(text string) string {
	for folder, name := range l.config.Aliases {
		text = strings.ReplaceAll(text, l.up+folder+"/", l.up+name+"/")
	}
	if l.probeName != "" {
		text = strings.ReplaceAll(text, l.probeName, "cmTC_\x01")
	}
	return text
}

// named undoes anonymous.
func (l *layout) named(text string) string {
	for folder, name := range l.config.Aliases {
		text = strings.ReplaceAll(text, l.up+name+"/", l.up+folder+"/")
	}
	return strings.ReplaceAll(text, "cmTC_\x01", l.probeName)
}

func (l *layout) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(l.cwd, path)
}

// portable names a file as any build directory would.
func (l *layout) portable(path string) string { return l.anonymous(l.relative(path)) }

func mapped(items []string, f func(string) string) []string {
	out := make([]string, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
