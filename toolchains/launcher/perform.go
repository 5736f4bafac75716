package launcher

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/memory"
	"rockbuild/toolchains/launcher/process"
	"rockbuild/toolchains/launcher/split"
)

// perform runs the command, passes on its output and records it.
func perform(in *cmdline.Invocation) (int, error) {
	start := time.Now()
	var result process.Outcome
	if in.Mode <= cmdline.Listing {
		result = process.InSlot(process.RequestFor(in, ""), func(int) process.Outcome {
			return process.Spawn(context.Background(), in, append([]string{in.Program}, in.Given...))
		})
	} else {
		if err := in.Prepare(); err != nil {
			return 1, err
		}
		result = memory.ThroughProbeCache(in, func() process.Outcome { return execute(in) })
		result.Stderr = in.Diagnostics(result.Stderr)
	}
	_, outErr := os.Stdout.Write(result.Stdout)
	_, _ = os.Stderr.Write(result.Stderr)
	if len(result.Stdout) == 0 {
		outErr = nil
	}
	appendRecord(in.Config.Journal, recordOf(in, &result, time.Since(start)))
	return result.Code, errors.Join(outErr, in.WriteDepfile(result.Headers))
}

// execute picks the fastest way that gives the compiler's own result.
func execute(in *cmdline.Invocation) process.Outcome {
	if in.CompilesForGPU() {
		return compileForGPU(in)
	}
	if in.Config.CacheDir != "" && isPlainCompile(in) {
		return throughHostCache(in)
	}
	return runInSlot(in)
}

// runInSlot runs the command as one process, with a slot for each that it starts.
func runInSlot(in *cmdline.Invocation) process.Outcome {
	request := process.RequestFor(in, "")
	_, request.Jobs = in.Parallelism(in.Args)
	return process.InSlot(request, func(jobs int) process.Outcome { return runWhole(in, jobs) })
}

// runWhole runs the command as one process, and lists its headers for the build system.
func runWhole(in *cmdline.Invocation, jobs int) process.Outcome {
	if at, _ := in.Parallelism(in.Args); at >= 0 {
		name, _, _ := strings.Cut(in.Args[at], "=")
		in.Args[at] = name + "=" + strconv.Itoa(jobs)
	}
	if !in.Preprocesses() {
		return process.Spawn(context.Background(), in, in.Argv())
	}
	if in.TargetsSPIRV() && in.Stdin == nil {
		if list := split.ListJobs(in); list.Complete {
			return split.RunJobs(in, list)
		}
	}
	var result process.Outcome
	rules, err := process.Collect(func(pipe *os.File) {
		listing := []string{"-MD", "-MF", process.PathOf(pipe)}
		if in.Family != cmdline.NVCC && in.CompilesForGPU() { // a newer clang gives -MD only to the host's job
			listing = nil
			for _, arg := range split.DepfileArguments(process.PathOf(pipe)) {
				listing = append(listing, "-Xclang", arg)
			}
		}
		result = process.Spawn(context.Background(), in, in.Argv(listing...))
	})
	if err != nil {
		return process.Failure(err)
	}
	result.Headers = cmdline.ParseDepfile(rules)
	return result
}

func recordOf(in *cmdline.Invocation, result *process.Outcome, took time.Duration) Record {
	r := Record{
		Outputs: cmdline.Mapped(in.Outputs(), in.Absolute), Cached: result.Cached, Whole: in.Whole, Probe: in.Probe,
		Duration: took - result.Waited, PeakMemory: result.Peak,
	}
	if len(in.Sources) > 0 && in.Mode != cmdline.Listing && in.Mode != cmdline.Preprocessing {
		r.Source = in.Absolute(in.Sources[0].Path)
	}
	return r
}

// isPlainCompile reports whether the command turns one C, C++ or assembly source into one file.
func isPlainCompile(in *cmdline.Invocation) bool {
	return in.Mode == cmdline.Compiling && !in.Probe && !in.Special && !in.Verbose && in.Family != cmdline.NVCC &&
		len(in.Sources) == 1 && len(in.Inputs) == 0 && len(in.Outputs()) == 1 &&
		slices.Contains([]string{"c", "c++", "assembler-with-cpp"}, in.Sources[0].Language)
}

// throughHostCache runs a plain compile, unless its result is remembered.
func throughHostCache(in *cmdline.Invocation) process.Outcome {
	start, cache, output := time.Now(), memory.Open(in.Config, memory.HostDir), in.Outputs()[0]
	key := memory.Key(in, in.Args, memory.Environment(in, nil)...)
	defer memory.WaitForTwin(in.Config, key)()
	waited := time.Since(start)
	result, ok := memory.Recall(in, cache, key, output, nil)
	if !ok {
		result = process.InSlot(process.RequestFor(in, ""), func(jobs int) process.Outcome {
			if in.Config.Ccache != "" {
				return throughCcache(in)
			}
			return runWhole(in, jobs)
		})
	}
	if result.Waited += waited; !ok && result.Code == 0 {
		memory.Remember(in, cache, key, output, &result)
	}
	return result
}

func runForNote(in *cmdline.Invocation, to string) (int, error) {
	_ = os.Unsetenv(memory.NoteVariable)
	command := exec.Command(in.Program, in.Given...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Run(); command.ProcessState == nil {
		return 126, err
	}
	code := process.ExitCode(command.ProcessState)
	if to == "-" {
		in.Scratch = append(in.Scratch, in.Depfile.Path)
		if seen, ok := memory.SeenOf(in, []int{command.Process.Pid}, in.Output); ok && code == 0 {
			fmt.Fprintln(os.Stderr, memory.NoteMark+base64.StdEncoding.EncodeToString(memory.NoteFormat.Seal([]byte(seen))))
		}
		return code, nil
	}
	seen, ok := facts.SeenOf(command.Process.Pid)
	if !ok {
		return code, nil
	}
	onHost := seen.Rewrite(func(path string) (string, bool) { return path, !fsx.Within(path, in.Config.BuildDir) })
	return code, os.WriteFile(to, memory.NoteFormat.Seal([]byte(onHost.WithoutWayTo(in.Config.BuildDir))), 0o666)
}
