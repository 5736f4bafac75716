package budget

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Limits is what a run may use at once.
type Limits struct {
	Jobs   int   // compiler and linker processes
	Memory int64 // bytes; zero means no limit
}

// Detect returns what this process may use: the CPUs of its affinity mask and
// the available memory, both within the limits of its control groups.
func Detect() Limits { return detect(os.DirFS("/"), runtime.NumCPU()) }

func detect(root fs.FS, cpus int) Limits {
	for _, dir := range cgroupDirs(root, "cpu") {
		quota, period := number(root, dir+"/cpu.cfs_quota_us", ""), number(root, dir+"/cpu.cfs_period_us", "")
		if words := fields(root, dir+"/cpu.max"); len(words) == 2 {
			quota, _ = strconv.ParseInt(words[0], 10, 64)
			period, _ = strconv.ParseInt(words[1], 10, 64)
		}
		if quota > 0 && period > 0 {
			cpus = min(cpus, int((quota+period-1)/period))
		}
	}
	return Limits{Jobs: cpus, Memory: freeMemory(root)}
}

// freeMemory returns how many more bytes can be used without swapping or being killed.
func freeMemory(root fs.FS) int64 {
	free := int64(math.MaxInt64)
	if kib := number(root, "proc/meminfo", "MemAvailable:"); kib > 0 {
		free = kib << 10
	}
	for _, dir := range cgroupDirs(root, "memory") {
		for _, v := range [...]struct{ limit, usage, prefix string }{
			{"/memory.max", "/memory.current", ""},
			{"/memory.high", "/memory.current", ""},
			{"/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_"},
		} {
			if limit := number(root, dir+v.limit, ""); limit > 0 && limit < 1<<60 {
				stat := dir + "/memory.stat"
				pageCache := number(root, stat, v.prefix+"inactive_file") + number(root, stat, v.prefix+"active_file")
				free = min(free, limit-max(number(root, dir+v.usage, "")-pageCache, 0))
			}
		}
	}
	return max(free, 1)
}

// cgroupDirs returns the folders of this process's group and of those above it, in
// both versions. A container sees only the last few, with its own group at the top.
func cgroupDirs(root fs.FS, controller string) (dirs []string) {
	data, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(data)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 || parts[1] != "" && !slices.Contains(strings.Split(parts[1], ","), controller) {
			continue
		}
		for group := path.Clean("/" + parts[2]); ; group = path.Dir(group) {
			dirs = append(dirs, path.Join("sys/fs/cgroup", parts[1], group))
			if group == "/" {
				break
			}
		}
	}
	return dirs
}

func fields(root fs.FS, name string) []string {
	data, _ := fs.ReadFile(root, name)
	return strings.Fields(string(data))
}

// number returns the word after label in a file, or its first word if label is empty. Anything but a number is zero.
func number(root fs.FS, name, label string) int64 {
	words := fields(root, name)
	at := slices.Index(words, label) + 1
	if at == len(words) || at == 0 && label != "" {
		return 0
	}
	n, _ := strconv.ParseInt(words[at], 10, 64)
	return n
}
