package facts

import (
	"os"
	"slices"
	"strings"

	"rockbuild/internal/digest"
)

// processorIdentity covers the processor's model and features, but not its speed or number of cores.
func processorIdentity() digest.Digest {
	data, _ := os.ReadFile("/proc/cpuinfo")
	firstCore, _, _ := strings.Cut(string(data), "\n\n")
	telling := []string{"vendor_id", "cpu family", "model", "cache size", "flags", "CPU implementer", "CPU part", "Features"}
	var lines []string
	for line := range strings.Lines(firstCore) {
		if name, _, _ := strings.Cut(line, ":"); slices.Contains(telling, strings.TrimSpace(name)) {
			lines = append(lines, line)
		}
	}
	return digest.OfStrings(lines...)
}
