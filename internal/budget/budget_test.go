package budget

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

const gib = 1 << 30

// A trial drives a queue, and notes who is let in.
type trial struct {
	queue
	claims   map[string]*claim
	admitted []string
}

func newTrial(limits Limits, free int64) *trial {
	return &trial{queue: queue{limits: limits, freeMemory: func() int64 { return free }}, claims: map[string]*claim{}}
}

func (q *trial) ask(name string, priority int64, request Request) {
	q.claims[name] = &claim{message: message{request, priority}, grant: func(jobs int) {
		q.admitted = append(q.admitted, name+strings.Repeat("+", jobs-1))
	}}
	q.add(q.claims[name])
}

func (q *trial) want(t *testing.T, finished string, admitted ...string) {
	t.Helper()
	if finished != "" {
		q.remove(q.claims[finished])
	}
	if !slices.Equal(q.admitted, admitted) {
		t.Fatalf("after %q: admitted %q, want %q", finished, q.admitted, admitted)
	}
	q.admitted = nil
}

func TestOrderOfService(t *testing.T) {
	q := newTrial(Limits{Jobs: 1}, 8*gib)
	q.ask("first", 0, Request{})
	q.ask("spare", 9, Request{Spare: true})
	q.ask("low", 1, Request{})
	q.ask("gone", 7, Request{})
	q.ask("high", 5, Request{})
	q.ask("later", 5, Request{})
	q.want(t, "gone", "first")
	q.want(t, "first", "high")
	q.want(t, "high", "later")
	q.want(t, "later", "low")
	q.want(t, "low", "spare")
}

func TestLargeWorkRunsAndDoesNotStarve(t *testing.T) {
	q := newTrial(Limits{Jobs: 4, Memory: 4 * gib}, 8*gib)
	q.ask("small", 0, Request{Memory: gib})
	q.ask("huge", 0, Request{Memory: 9 * gib})
	q.ask("urgent", 9, Request{Memory: gib})
	q.want(t, "", "small")
	q.want(t, "small", "huge")
	q.want(t, "huge", "urgent")
}

func TestUnmeasuredWorkNeedsFreeMemory(t *testing.T) {
	q := newTrial(Limits{Jobs: 4, Memory: 16 * gib}, gib)
	q.ask("a", 0, Request{Memory: 2 * gib})
	q.ask("b", 0, Request{Memory: 2 * gib})
	q.want(t, "", "a")
	q.want(t, "a", "b")
}

func TestAloneAndSeveralJobs(t *testing.T) {
	q := newTrial(Limits{Jobs: 4}, 8*gib)
	q.ask("a", 0, Request{})
	q.ask("lto", 0, Request{Jobs: 64})
	q.ask("alone", 0, Request{Alone: true})
	q.ask("b", 0, Request{})
	q.want(t, "", "a", "lto++")
	q.want(t, "lto")
	q.want(t, "a", "alone")
	q.want(t, "alone", "b")
}

func serve(t *testing.T, limits Limits, history string) *Server {
	t.Helper()
	server, err := Listen(limits, history)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	t.Setenv(Variable, strings.TrimPrefix(server.Env(-3)[0], Variable+"="))
	return server
}

func acquire(request Request, patience time.Duration) (Slot, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	slot, err := Acquire(ctx, request)
	return slot, err == nil
}

func TestClosedConnectionFreesItsSlot(t *testing.T) {
	server := serve(t, Limits{Jobs: 1}, "")
	first, _ := acquire(Request{}, time.Minute)
	if _, ok := acquire(Request{}, 50*time.Millisecond); ok {
		t.Fatal("two slots of one")
	}
	_ = first.conn.Close() // as a kill does
	if _, ok := acquire(Request{}, time.Minute); !ok {
		t.Fatal("the slot leaked")
	}
	server.Close()
	if slot, ok := acquire(Request{Jobs: 3}, time.Minute); !ok || slot.Jobs != 3 {
		t.Fatalf("with no server: %+v", slot)
	}
}

func TestHistoryOutlivesTheServer(t *testing.T) {
	history, limits := filepath.Join(t.TempDir(), "peaks.json"), Limits{Jobs: 4, Memory: 4 * gib}
	if err := os.WriteFile(history, []byte("damaged"), 0o644); err != nil {
		t.Fatal(err)
	}
	server := serve(t, limits, history)
	for key, peak := range map[string]int64{"large": 3 * gib, "small": 1 << 20} {
		slot, _ := acquire(Request{Key: key}, time.Minute)
		slot.Release(peak)
	}
	server.Close()

	serve(t, limits, history)
	held, _ := acquire(Request{Key: "large"}, time.Minute)
	defer held.Release(0)
	if _, ok := acquire(Request{Key: "small", Memory: 3 * gib}, time.Minute); !ok {
		t.Error("the estimate beat the record")
	}
	if _, ok := acquire(Request{Key: "large"}, 50*time.Millisecond); ok {
		t.Error("two large compiles at once")
	}
}

func TestDetect(t *testing.T) {
	for name, test := range map[string]struct {
		files map[string]string
		want  Limits
	}{
		"no limits": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000", "sys/fs/cgroup/memory.max": "max"}, Limits{64, 8 * gib}},
		"v2, on a parent": {map[string]string{
			"proc/self/cgroup": "0::/job/step\n", "sys/fs/cgroup/job/cpu.max": "250000 100000\n", "sys/fs/cgroup/job/memory.max": "1000\n",
			"sys/fs/cgroup/job/memory.current": "400\n", "sys/fs/cgroup/job/memory.stat": "inactive_file 100\nactive_file 50\n",
		}, Limits{3, 750}},
		"v1, in a container": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1000", "sys/fs/cgroup/memory/memory.usage_in_bytes": "100",
		}, Limits{2, 900}},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99999999 kB\nMemAvailable: 8388608 kB\n")}}
		for path, text := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := detect(root, 64); got != test.want {
			t.Errorf("%s: %+v, want %+v", name, got, test.want)
		}
	}
}
