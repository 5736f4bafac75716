package slurm

import (
	"strings"
	"testing"
	"time"
)

func TestRequestFitsNode(t *testing.T) {
	client := &Client{Partition: "gpu", Gres: "gpu:1"}
	job := Job{CPUs: 16, Memory: 8<<30 + 1, Time: 48*time.Hour + time.Second}
	for node, want := range map[string]string{
		"64 512000 infinite": "--cpus-per-task=16 --mem=8193M --time=2881",
		"8 4000 1-12:00:00":  "--cpus-per-task=8 --mem=4000M --time=2160",
		"8 4000 2:00:00":     "--cpus-per-task=8 --mem=4000M --time=120",
		"8 1 30:00":          "--cpus-per-task=8 --time=30",
	} {
		if got := strings.Join(client.request(fit(job, node)), " "); got != "--partition=gpu --gres=gpu:1 "+want+" --nodes=1 --ntasks=1" {
			t.Errorf("on %q: %s", node, got)
		}
	}
}

func TestWithoutSlurm(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := new(Client).Run(t.Context(), Job{Dir: t.TempDir()}, nil)
	if err == nil || !strings.Contains(err.Error(), "sbatch is not on PATH") {
		t.Fatal(err)
	}
}
