//go:build cluster

package slurm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/testservers"
)

func startCluster(t testing.TB) *testservers.Cluster {
	cluster := testservers.Slurm(t)
	testservers.Setenv(t, cluster.Env)
	return cluster
}

// script is a job that runs some shell code, and makes that code's output its result.
func script(t testing.TB, code string, args ...string) Job {
	return Job{Name: t.Name(), Dir: t.TempDir(), CPUs: 1, Memory: 100 << 20, Time: time.Minute, Args: func(string) []string {
		return append([]string{"sh", "-ec", "{ " + code + "; } >draft; mv draft " + ResultName, "sh"}, args...)
	}}
}

// firstHangs runs until it is ended, and the next attempt gives the name of its node.
const firstHangs = `if mkdir ../once; then exec sleep 300; fi; echo $SLURMD_NODENAME`

// A run is a Run in the background.
type run struct {
	t       *testing.T
	job     Job
	started chan string
	done    chan struct{}
	retries []string
	dir     string
	err     error
}

func begin(ctx context.Context, t *testing.T, client *Client, job Job) *run {
	r := &run{t: t, job: job, started: make(chan string, maxAttempts), done: make(chan struct{})}
	job.Delayed = func(why string) { r.retries = append(r.retries, why) }
	go func() {
		defer close(r.done)
		r.dir, r.err = client.Run(ctx, job, func(dir string) { r.started <- dir })
	}()
	t.Cleanup(func() { <-r.done })
	return r
}

func (r *run) awaitHang() *run {
	testservers.Await(r.t, "the job to start", func() bool { return fsx.Exists(filepath.Join(r.job.Dir, "once")) })
	return r
}

func (r *run) wantResult(want, retriedBecause string) {
	r.t.Helper()
	<-r.done
	result, _ := os.ReadFile(filepath.Join(r.dir, ResultName))
	if r.err != nil || strings.TrimSpace(string(result)) != want {
		r.t.Fatalf("the result is %q, and the error %v", result, r.err)
	}
	if (retriedBecause == "") != (len(r.retries) == 0) || !strings.Contains(strings.Join(r.retries, "\n"), retriedBecause) {
		r.t.Fatalf("the retries were %q", r.retries)
	}
}

func (r *run) wantError(parts ...string) {
	r.t.Helper()
	<-r.done
	r.t.Log(r.err)
	for _, part := range parts {
		if r.err == nil || !strings.Contains(r.err.Error(), part) {
			r.t.Fatalf("the error lacks %q", part)
		}
	}
}

func field(t *testing.T, cluster *testservers.Cluster, format string) string {
	return cluster.Run("squeue", "-h", "-t", "all", "-n", t.Name(), "-o", format)
}

func TestClusterJobs(t *testing.T) {
	cluster, client := startCluster(t), new(Client)
	t.Setenv("SQUEUE_PARTITION", "urgent") // a user's habits must not hide jobs
	t.Run("arguments and paths stay text", func(t *testing.T) {
		args := []string{"#x", "$(touch no) `id` 'a' \"b\" *", "one\r\n#SBATCH --hold", "", "--help"}
		t.Setenv("TOKEN", "inherited")
		job := script(t, `printf '<%s>' "$@" $TOKEN; echo said >&2`, args...)
		job.Dir += "/a b|%j $c"
		r := begin(t.Context(), t, client, job)
		r.wantResult("<"+strings.Join(args, "><")+"><inherited>", "")
		if output, _ := os.ReadFile(filepath.Join(r.dir, OutputName)); string(output) != "said\n" {
			t.Errorf("the output is %q", output)
		}
	})
	t.Run("a request reaches Slurm", func(t *testing.T) {
		gpu := &Client{Partition: "urgent", Account: "team", Constraint: "gfx90a", Gres: "gpu:1"}
		job := script(t, "echo $SLURMD_NODENAME $SLURM_JOB_PARTITION $SLURM_JOB_ACCOUNT $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE")
		job.CPUs, job.Memory, job.Time = 64, 1<<40, 100*time.Hour
		job, err := gpu.Clamp(t.Context(), job)
		if err != nil || job.Time != 24*time.Hour {
			t.Fatal(job.Time, err)
		}
		begin(t.Context(), t, gpu, job).wantResult("n2 urgent team 2 4000", "")
	})
	t.Run("an impossible request is refused", func(t *testing.T) {
		for _, client := range []*Client{{Partition: "none"}, {Constraint: "gfx1"}, {Gres: "gpu:2"}} {
			begin(t.Context(), t, client, script(t, "true")).wantError("cannot run")
			if _, err := client.Clamp(t.Context(), script(t, "true")); err == nil {
				t.Error("it was clamped")
			}
		}
		for _, job := range []Job{{CPUs: 3}, {Memory: 1 << 40}, {Time: 25 * time.Hour}} {
			job.Name, job.Dir, job.Args = t.Name(), t.TempDir(), script(t, "true").Args
			begin(t.Context(), t, client, job).wantError("cannot run")
		}
		if ids := field(t, cluster, "%i"); ids != "" {
			t.Errorf("submitted %s", ids)
		}
	})
	t.Run("no result is an error", func(t *testing.T) {
		quiet := begin(t.Context(), t, client, script(t, "exit 0"))
		begin(t.Context(), t, client, script(t, "echo no compiler >&2; exit 3")).wantError("FAILED without a result", "no compiler")
		quiet.wantError("COMPLETED without a result")
	})
	t.Run("a pending job is cancelled", func(t *testing.T) {
		defer cluster.Run("scancel", cluster.Run("sbatch", "--parsable", "--gres=gpu:1", "--output=/dev/null", "--wrap=sleep 300"))
		r := begin(t.Context(), t, &Client{Gres: "gpu:1"}, script(t, "true"))
		<-r.started
		cluster.Run("scancel", "--state=pending", "--name", t.Name())
		r.wantError("cancelled by someone else")
	})
	t.Run("an interrupt cancels the job and the next run starts anew", func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		gpu := &Client{Gres: "gpu:1"}
		r := begin(ctx, t, gpu, script(t, firstHangs)).awaitHang()
		interrupt()
		<-r.done
		if state := field(t, cluster, "%T"); !errors.Is(r.err, context.Canceled) || state != "CANCELLED" {
			t.Fatal(state, r.err)
		}
		begin(t.Context(), t, gpu, r.job).wantResult("n2", "")
	})
	t.Run("a killed submitter's job is taken up", func(t *testing.T) {
		job := script(t, "until [ -e ../go ]; do sleep 0.1; done; echo built")
		var killed sync.WaitGroup
		killed.Go(func() { _, _ = new(Client).Run(context.Background(), job, func(string) { runtime.Goexit() }) })
		killed.Wait()
		r := begin(t.Context(), t, new(Client), job)
		<-r.started
		if err := fsx.WriteFile(filepath.Join(job.Dir, "go"), nil); err != nil {
			t.Fatal(err)
		}
		r.wantResult("built", "")
		begin(t.Context(), t, new(Client), job).wantResult("built", "")
		if ids := strings.Fields(field(t, cluster, "%i")); len(ids) != 1 {
			t.Errorf("submitted %v", ids)
		}
	})
	t.Run("a preempted job is tried again", func(t *testing.T) {
		r := begin(t.Context(), t, &Client{Gres: "gpu:1"}, script(t, firstHangs)).awaitHang()
		cluster.Run("sbatch", "--partition=urgent", "--nodelist=n2", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")
		r.wantResult("n2", "was preempted")
	})
	t.Run("a job out of memory gets more", func(t *testing.T) {
		job := script(t, `if mkdir ../once; then dd if=/dev/zero bs=150M count=1 | sleep 300; fi; echo $SLURM_MEM_PER_NODE`)
		begin(t.Context(), t, client, job).wantResult("200", "ran out of memory")
	})
}

// Slurm takes half a minute to notice either, so the two wait together.
func TestClusterLostNodeAndTimeLimit(t *testing.T) {
	cluster := startCluster(t)
	late := script(t, `if mkdir ../once; then exec sleep 300; fi; squeue -h -j $SLURM_JOB_ID -o %l`)
	late.Name = "late"
	timedOut := begin(t.Context(), t, &Client{Gres: "gpu:1"}, late).awaitHang()
	cluster.Run("scontrol", "update", "job="+cluster.Run("squeue", "-h", "-n", "late", "-o", "%i"), "endtime=now+2seconds")
	wide := script(t, firstHangs)
	wide.CPUs, wide.Time = 2, time.Hour // so only n1 has room
	lost := begin(t.Context(), t, new(Client), wide).awaitHang()
	cluster.Nodes["n1"].Stop()
	lost.wantResult("n2", "lost its node")
	timedOut.wantResult("3:00", "ran out of time")
}

// BenchmarkJob measures the time from Run to the result of a command that takes none.
func BenchmarkJob(b *testing.B) {
	startCluster(b)
	client := new(Client)
	const jobs = 10
	for b.Loop() {
		for range jobs {
			if _, err := client.Run(b.Context(), script(b, "true"), func(string) {}); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Milliseconds())/float64(jobs*b.N), "ms/job")
}
