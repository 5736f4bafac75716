package memory

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
	"rockbuild/toolchains/launcher/cmdline"

	"github.com/klauspost/compress/snappy"

	"golang.org/x/sys/unix"
)

// The folders of Config.CacheDir. Any file in them may be deleted at any time.
const (
	DeviceDir = "device"
	HostDir   = "host"
	probeDir  = "probes"
)

// StoreFormat starts each entry and each key. Change it with the format, and with anything that a key leaves out.
const StoreFormat record.Format = "rockbuild launcher 4"

// A Store is a folder of compressed records. The empty store holds and keeps nothing.
type Store string

// Open returns one of the caches.
func Open(c *cmdline.Config, name string) Store {
	if c.CacheDir == "" {
		return ""
	}
	return Store(filepath.Join(c.CacheDir, name))
}

// get marks the entry as used. A damaged one is missing.
func (s Store) get(key digest.Digest) ([]byte, bool) {
	if s == "" {
		return nil, false
	}
	path := filepath.Join(string(s), key.String())
	data, _ := os.ReadFile(path)
	payload, ok := StoreFormat.Open(data)
	payload, isRightOne := bytes.CutPrefix(payload, key[:])
	data, err := snappy.Decode(nil, payload)
	if !ok || !isRightOne || err != nil {
		return nil, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return data, true
}

// put ignores errors: a cache that cannot be written only costs time.
func (s Store) put(key digest.Digest, data []byte) {
	if s != "" && snappy.MaxEncodedLen(len(data)) >= 0 {
		_ = fsx.WriteFile(filepath.Join(string(s), key.String()), StoreFormat.Seal(append(key[:], snappy.Encode(nil, data)...)))
	}
}

// Environment lists the variables that could change what a compiler, or a script around it, does.
// Folders for which leaveOut holds (nil for none) are dropped from the search paths.
func Environment(in *cmdline.Invocation, leaveOut func(dir string) bool) (variables []string) {
	for _, variable := range os.Environ() {
		switch name, value, _ := strings.Cut(variable, "="); {
		case slices.Contains([]string{"PWD", "OLDPWD", "SHLVL", "_", "MFLAGS", "PKG_CONFIG_PATH"}, name), cmdline.HasPrefix(name, "ROCKBUILD_", "CCACHE_", "MAKE"):
		case name == "HCC_AMDGPU_TARGET" && (in.Family != cmdline.HIPCC || in.Has("--offload-arch=", "--amdgpu-target=")):
		default:
			dirs := slices.DeleteFunc(strings.Split(value, ":"), func(dir string) bool { return leaveOut != nil && leaveOut(dir) })
			if len(dirs) > 0 {
				variables = append(variables, name+"="+strings.Join(cmdline.Mapped(dirs, in.Portable), ":"))
			}
		}
	}
	slices.Sort(variables)
	return variables
}

// Key names the result of args in any build directory. What they read is checked apart from it.
func Key(in *cmdline.Invocation, args []string, more ...string) digest.Digest {
	parts := append([]string{string(StoreFormat), in.Config.Toolchain.String(), in.Portable(in.Program), in.Up, in.DebugCwd()}, more...)
	// Outside the build directory its files have no portable names, and SPIR-V holds those of variants' folders.
	if in.Up == "" || len(in.Config.Aliases) > 0 && in.TargetsSPIRV() {
		parts = append(parts, in.Cwd)
	}
	for _, path := range in.Inputs {
		sum, _ := digest.OfFile(path)
		parts = append(parts, sum.String())
	}
	for _, s := range in.Sources {
		sum, _ := digest.OfFile(s.Path)
		parts = append(parts, sum.String())
	}
	for i, arg := range args {
		if before, _, ok := strings.Cut(arg, in.Up+"../"); ok && !strings.Contains(before, "/") { // it leaves the build directory
			parts = append(parts, in.Cwd)
		}
		// The output holds a macro's value and an RPATH as they are.
		if !strings.HasPrefix(arg, "-D") && (i == 0 || args[i-1] != "-D") && !strings.Contains(arg, "ORIGIN") {
			arg = in.Anonymous(arg)
		}
		parts = append(parts, arg)
	}
	return digest.OfStrings(parts...)
}

// WaitForTwin waits while another node of this build directory runs the same compile, as
// matrix cells do: side by side both would miss. Each compile locks one byte of an empty file.
func WaitForTwin(config *cmdline.Config, key digest.Digest) (done func()) {
	if len(config.Aliases) == 0 {
		return func() {}
	}
	file, err := os.OpenFile(config.CacheDir+"/compiling.lock", os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return func() {}
	}
	key = digest.OfStrings(key.String(), config.BuildDir)
	place := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(binary.LittleEndian.Uint64(key[:]) >> 2), Len: 1}
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &place) // without locks it is only compiled twice
	return func() { _ = file.Close() }
}
