// Command bench times rockbuild beside other superbuilds, on the same work and cores.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"rockbuild/internal/fsx"
)

func main() {
	log.SetFlags(0)
	binary := flag.String("rockbuild", "bin/rockbuild", "the binary to time")
	parts := flag.String("only", "small,hip,edits,growth", "what to measure")
	llvm := flag.String("llvm", ".tools/llvm-17", "an installed LLVM 17, for the edits")
	rounds := flag.Int("rounds", 3, "measurements of each row, of which the median counts")
	flag.Parse()
	b := &bench{binary: check(filepath.Abs(*binary)), dir: check(os.MkdirTemp("", "bench")), rounds: *rounds, llvm: check(filepath.Abs(*llvm))}
	for part := range strings.SplitSeq(*parts, ",") {
		measure := map[string]func(){"small": b.small, "hip": b.hip, "edits": b.edits, "growth": b.growth, "matrix": b.matrix}[part]
		if measure == nil {
			log.Fatalf("-only takes small, hip, edits, growth and matrix, not %q", part)
		}
		measure()
	}
	must(fsx.RemoveAll(b.dir))
}

type bench struct {
	binary, dir, llvm string
	rounds            int
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func check[T any](value T, err error) T {
	must(err)
	return value
}

func write(path, format string, args ...any) {
	must(fsx.WriteFile(path, fmt.Appendf(nil, format, args...)))
}

// A cost is what running something took.
type cost struct {
	wall, cpu time.Duration
	memory    int64 // of the largest process
}

func (c cost) plus(other cost) cost {
	return cost{c.wall + other.wall, c.cpu + other.cpu, max(c.memory, other.memory)}
}

func (c cost) String() string {
	return fmt.Sprintf("%s (%.0f%%)", seconds(c.wall), 100*c.cpu.Seconds()/c.wall.Seconds())
}

// timed runs a command, which must succeed.
func timed(dir string, env []string, args ...string) cost {
	command := exec.Command(args[0], args[1:]...)
	// The system's own Python and tools, as rockbuild's steps get them.
	command.Dir, command.Env = dir, slices.Concat(os.Environ(), []string{"PATH=/usr/local/bin:/usr/bin:/bin"}, env)
	syscall.Sync() // or it would pay for the writes of the one before
	start := time.Now()
	output, err := command.CombinedOutput()
	wall := time.Since(start)
	if err != nil {
		log.Fatalf("%s\n%s in %s: %v", output[max(0, len(output)-4000):], args, dir, err)
	}
	state := command.ProcessState
	return cost{wall, state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss << 10}
}

func median(costs []cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return int(a.wall - b.wall) })
	return costs[len(costs)/2]
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3g s", d.Seconds()) }

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(cells ...string) {
	fmt.Println()
	printRow(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

func ratio(peer, own cost) string {
	return fmt.Sprintf("%.2fx", peer.wall.Seconds()/own.wall.Seconds())
}

// copySources has rockbuild unpack and patch the sources of some recipes, and returns the folder that has a copy of each.
func (b *bench) copySources(recipes string, names ...string) string {
	origin := check(os.MkdirTemp(b.dir, "origin"))
	write(origin+"/recipes.toml", "include = ['catalogue']\n%s", recipes)
	for _, name := range names {
		// A shell needs a configured tree, but the source is copied even if that fails.
		shell := exec.Command(b.binary, "shell", name, "--cache-dir", "cache", "--", "true")
		shell.Dir = origin
		output, _ := shell.CombinedOutput()
		if err := os.Rename(origin+"/build/"+name+"/src", origin+"/"+name); err != nil {
			log.Fatalf("%s%v", output, err)
		}
	}
	return origin
}

// appendTo adds a line to a file, which need not exist.
func appendTo(path, format string, args ...any) {
	text, _ := os.ReadFile(path)
	write(path, "%s\n%s\n", text, fmt.Sprintf(format, args...))
}
