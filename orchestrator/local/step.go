package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/observe"
	"rockbuild/orchestrator/proc"
	"rockbuild/orchestrator/steplog"
)

// A step is commands that share a log and a time limit.
type step struct {
	ctx     context.Context
	builder *builder
	log     *steplog.Writer
	event   event.Event   // of its end
	last    buildsys.Step // that it ran
	// askedGit is set if a process has asked git for a commit. Projects often hide what that prints.
	askedGit bool
}

// errCommandFailed stands for a step's Failure until its log is complete.
var errCommandFailed = errors.New("a command failed")

// runLogged calls work with a new log, and returns the event that says how it went.
func runLogged(ctx context.Context, b *builder, name event.Step, timeout time.Duration, work func(*step) error) (event.Event, error) {
	start := time.Now()
	s := &step{ctx: ctx, builder: b}
	s.event = event.Event{Kind: event.StepStarted, Node: b.Node.ID, Step: name, Path: b.runner.Dir.Log(b.Node.ID, name)}
	b.runner.Events.Emit(s.event)
	s.event.Kind = event.StepFinished
	var err error
	if s.log, err = steplog.Create(s.event.Path); err != nil {
		return s.event, err
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		s.ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err = work(s)
	err = cmp.Or(err, s.log.End(s.event.ExitCode))
	s.event.Seconds = time.Since(start).Seconds()
	switch {
	case ctx.Err() != nil && err != nil:
		return s.event, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return s.event, explainFailure(s, fmt.Sprintf("%s did not finish within its time-out of %s", name, timeout))
	case errors.Is(err, errCommandFailed):
		return s.event, explainFailure(s, fmt.Sprintf("%s failed with exit code %d", name, s.event.ExitCode))
	}
	return s.event, err
}

// run runs commands until one fails. Without options they are not observed, and the report is empty.
func (s *step) run(commands buildsys.Step, options *observe.Options) (_ *observe.Report, err error) {
	b, report := s.builder, &observe.Report{}
	process := proc.Command{
		Env:         append(b.variables(s.event.Step, commands.Env).reveal(), b.runner.budget.Env(b.Priority)...),
		SessionFile: b.Dir.State("session"), Confinement: confinementOf(b, s.event.Step),
	}
	if options != nil {
		options.TraitsOf = func(program string, args []string) observe.Traits {
			s.askedGit = s.askedGit || filepath.Base(program) == "git" && slices.ContainsFunc(args, asksForVersion)
			return traitsOf(program, args)
		}
		process.Trace = observe.New(*options)
	}
	s.event.ExitCode, s.last = 0, commands
	for _, command := range commands.Commands {
		var result proc.Result
		if err = cmp.Or(s.ctx.Err(), s.log.Exec(command.Dir, command.Args)); err == nil {
			process.Args, process.Dir = command.Args, command.Dir
			result, err = proc.Run(s.ctx, process, func(output io.Reader) error { return s.log.Copy(output, s.filter(commands.Filter)) })
		}
		s.event.PeakMemory = max(s.event.PeakMemory, result.PeakMemory)
		if err = cmp.Or(s.ctx.Err(), err); err != nil || result.ExitCode != 0 {
			s.event.ExitCode, err = cmp.Or(result.ExitCode, 1), cmp.Or(err, errCommandFailed)
			break
		}
	}
	if options != nil {
		if report = process.Trace.Report(); report.Unseen != "" && s.event.Step != event.Test {
			b.tree.NoteUnseen()
			if !b.runner.TrustUnobserved {
				b.warn(fmt.Sprintf("%s, unobserved, %s", report.Unseen, machine.Unobserved))
			}
		}
	}
	return report, err
}

func asksForVersion(gitArg string) bool {
	return slices.Contains([]string{"describe", "rev-parse", "rev-list", "log", "show", "tag"}, gitArg)
}

// note adds a line of rockbuild's own to the log.
func (s *step) note(text string) {
	_ = s.log.Copy(strings.NewReader("rockbuild: "+text+"\n"), s.filter(nil))
}

// filter names the user's files in a step's output, and makes events of it.
func (s *step) filter(own steplog.Filter) steplog.Filter {
	b := s.builder
	return func(line []byte) ([]byte, bool) {
		if own != nil {
			var keep bool
			if line, keep = own(line); !keep {
				return nil, false
			}
		}
		line = userPaths(b, line)
		if done, total, ok := parseProgress(line); ok {
			b.runner.Events.Emit(event.Event{Kind: event.StepProgress, Node: b.Node.ID, Step: s.event.Step, Done: done, Total: total})
		}
		if b.runner.Output {
			b.runner.Events.Emit(event.Event{Kind: event.StepOutput, Node: b.Node.ID, Step: s.event.Step, Text: string(line)})
		}
		return line, true
	}
}

// parseProgress reads Ninja's "[3/10] " or a Makefile's "[ 30%] " at the start of a line.
func parseProgress(line []byte) (done, total int64, ok bool) {
	if len(line) == 0 || line[0] != '[' {
		return 0, 0, false
	}
	counter, _, _ := bytes.Cut(line[1:], []byte("]"))
	first, second, _ := bytes.Cut(bytes.Replace(bytes.TrimSpace(counter), []byte("%"), []byte("/100"), 1), []byte("/"))
	done, doneErr := strconv.ParseInt(string(first), 10, 64)
	total, totalErr := strconv.ParseInt(string(second), 10, 64)
	return done, total, doneErr == nil && totalErr == nil
}
