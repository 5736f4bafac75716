// Package cpu identifies the processor, which decides what -march=native means.
package cpu

import (
	"os"
	"slices"
	"strings"

	"rockbuild/internal/digest"
)

// InfoPath stands for the processor among the host files that a build used.
const InfoPath = "/proc/cpuinfo"

// Identity covers the processor's model and features, but not its speed or number of cores.
func Identity() digest.Digest {
	data, _ := os.ReadFile(InfoPath)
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
