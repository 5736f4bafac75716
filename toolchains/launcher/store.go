package launcher

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// The folders of Config.CacheDir. Any file in them may be deleted at any time.
const (
	deviceDir = "device"
	probeDir  = "probes"
)

// storeVersion starts each entry and each key. Change it with the format, and with anything that a key leaves out.
const storeVersion = "rockbuild launcher 2\n"

// A store is a folder of checksummed files. The empty store holds and keeps nothing.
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
	start, end := len(storeVersion), len(data)-crc32.Size
	if end < start || string(data[:start]) != storeVersion || binary.LittleEndian.Uint32(data[end:]) != checksum(key, data[start:end]) {
		return nil, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return data[start:end], true
}

// put ignores errors: a cache that cannot be written only costs time.
func (s store) put(key digest.Digest, data []byte) {
	if s == "" {
		return
	}
	_ = fsx.Write(filepath.Join(string(s), key.String()), func(w io.Writer) error {
		for _, part := range [][]byte{[]byte(storeVersion), data, binary.LittleEndian.AppendUint32(nil, checksum(key, data))} {
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
		return nil
	})
}

func checksum(key digest.Digest, data []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key[:]), crc32.IEEETable, data)
}

// key names the result of args in any build directory. What they read is checked apart from it.
func (in *invocation) key(args []string, more ...string) digest.Digest {
	parts := append([]string{storeVersion, in.config.Toolchain.String(), in.portable(in.program), in.up, in.debugCwd()}, more...)
	// Outside the build directory its files have no portable names, and SPIR-V holds those of variants' folders.
	if in.up == "" || len(in.config.Aliases) > 0 && in.targetsSPIRV() {
		parts = append(parts, in.cwd)
	}
	for _, name := range [...]string{"SOURCE_DATE_EPOCH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LC_ALL"} {
		parts = append(parts, os.Getenv(name))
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
func (in *invocation) anonymous(text string) string {
	for folder, name := range in.folders {
		text = strings.ReplaceAll(text, in.up+folder+"/", in.up+name+"@\x00/")
	}
	if in.probeName != "" {
		text = strings.ReplaceAll(text, in.probeName, "cmTC_\x00")
	}
	return text
}

// named undoes anonymous.
func (in *invocation) named(text string) string {
	if !strings.Contains(text, "\x00") {
		return text
	}
	for folder, name := range in.folders {
		text = strings.ReplaceAll(text, in.up+name+"@\x00/", in.up+folder+"/")
	}
	return strings.ReplaceAll(text, "cmTC_\x00", in.probeName)
}

// portable names a file as any build directory would.
func (in *invocation) portable(path string) string { return in.anonymous(in.relative(path)) }

func mapped(items []string, f func(string) string) []string {
	out := make([]string, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
