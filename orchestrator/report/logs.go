package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/steplog"
)

// FromLogs reports on one step log, or on those in a folder. It lists the top slowest steps and sources.
func FromLogs(ctx context.Context, path string, top int) (*Report, error) {
	paths, err := listFiles(path)
	if err != nil {
		return nil, err
	}
	r := newReport(top)
	r.Inferred = true
	r.Notes = []string{"Logs do not name dependencies, so the critical path is inferred from when steps began and ended."}
	began := map[*Step]time.Time{}
	var steps []*Step
	for _, path := range paths {
		id, name := splitLogName(filepath.Base(path))
		log, err := readLog(path, func(object []byte, atLeast float64) {
			if r.Compiles++; r.isSlow(atLeast) {
				r.addSource(Source{id, event.Compile{Source: sourceOf(string(object)), Seconds: atLeast}})
			}
		})
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil:
			step := &Step{Node: id, Name: name, Span: Span{Seconds: log.Seconds}, ExitCode: log.ExitCode, Unfinished: !log.Ended, Log: path}
			steps, began[step] = append(steps, step), log.Begin
		case filepath.Ext(path) == ".log":
			r.Notes = append(r.Notes, fmt.Sprintf("%s is left out: %v.", filepath.Base(path), err))
		}
	}
	if len(steps) == 0 {
		return nil, fmt.Errorf("%s holds no step log. Name a folder of files that start with a BEGIN line, such as build/logs", path)
	}
	slices.SortStableFunc(steps, func(a, b *Step) int { return began[a].Compare(began[b]) })
	r.Started = began[steps[0]]
	var idle float64
	for _, step := range steps {
		step.Start = r.since(began[step])
		idle, r.Seconds = idle+max(0, step.Start-r.Seconds), max(r.Seconds, step.End())
		node := r.node(step.Node)
		node.State, node.Steps = event.Built, append(node.Steps, step)
	}
	if idle > max(60, r.Seconds/4) {
		r.Notes = append(r.Notes, fmt.Sprintf("No step ran for %.0f%% of the time: the logs may come from several runs.", 100*idle/r.Seconds))
	}
	r.summarize()
	return r, nil
}

func listFiles(path string) (paths []string, _ error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(path, entry.Name()))
	}
	return paths, err
}

// openLog opens only a plain file, since a pipe would never answer.
func openLog(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a plain file")
	}
	return os.Open(path)
}

func readLog(path string, compiled func(object []byte, atLeast float64)) (steplog.Summary, error) {
	log, err := openLog(path)
	if err != nil {
		return steplog.Summary{}, err
	}
	defer log.Close()
	return steplog.Read(log, compiled)
}

// splitLogName reads NAME_STEP.log. A log with any other name is a node with one step.
func splitLogName(file string) (id string, _ event.Step) {
	name := strings.TrimSuffix(file, ".log")
	if i := strings.LastIndexAny(name, "_-"); i > 0 && slices.Contains(event.Steps(), event.Step(name[i+1:])) {
		return name[:i], event.Step(name[i+1:])
	}
	return cmp.Or(name, file), "run"
}

// sourceOf turns CMake's lib/CMakeFiles/TARGET.dir/src/a.cpp.o into lib/src/a.cpp.
func sourceOf(object string) string {
	if folder, rest, ok := strings.Cut(object, "CMakeFiles/"); ok {
		if _, source, ok := strings.Cut(rest, ".dir/"); ok {
			object = filepath.Clean(folder + strings.ReplaceAll(source, "__/", "../"))
		}
	}
	return strings.TrimSuffix(strings.TrimSuffix(object, ".obj"), ".o")
}

// failure explains a step that failed, from its log.
func (s *Step) failure() *event.Failure {
	failure := &event.Failure{Message: fmt.Sprintf("%s failed with exit code %d", s.Name, s.ExitCode), Log: s.Log}
	if log, err := openLog(s.Log); err == nil {
		defer log.Close()
		failure.Excerpt = steplog.Excerpt(log)
	}
	return failure
}
