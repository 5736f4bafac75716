package slurm

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

func TestWhichReasonsNeverEnd(t *testing.T) {
	for reasons, hopeless := range map[string]bool{
		"AssocMaxCpuPerJobLimit AssocMaxMemPerJob QOSMaxGRESPerJob QOSMinGRES QOSNotAllowed MaxMemPerLimit " +
			"QOSMaxCpuPerNode AssocMaxWallDurationPerJobLimit QOSMaxMemoryPerJob PartitionTimeLimit InvalidAccount": true,
		"PartitionNodeLimit Resources Priority PartitionDown QOSMaxJobsPerUserLimit QOSMaxCpuPerUserLimit AssocMaxJobsLimit " +
			"AssocGrpCpuLimit QOSMaxGRESPerUser MaxCpuPerAccount ReqNodeNotAvail": false,
	} {
		for reason := range strings.FieldsSeq(reasons) {
			if (status{state: "PENDING", reason: reason}).hopeless() != hopeless {
				t.Errorf("%s: hopeless is not %v", reason, hopeless)
			}
		}
	}
}

// fakeFederation puts programs on PATH that send each job to the cluster "far", where it waits for nodes.
// That takes several controllers and an accounting database in a real Slurm.
func fakeFederation(t *testing.T) (log func() string) {
	dir := t.TempDir()
	for name, script := range map[string]string{
		"sinfo":   "",
		"sbatch":  `for arg; do case $arg in --chdir=*) echo "${arg#*=}" >job; echo submitted >>log; echo '42;far' ;; esac; done`,
		"squeue":  `if [ "$1" = --clusters=far ] && [ -e job ]; then echo 'CLUSTER: far'; echo "42|PENDING|PartitionNodeLimit|$(cat job)"; fi`,
		"scancel": `echo "cancelled $*" >>log; rm job`,
	} {
		if err := os.WriteFile(dir+"/"+name, []byte("#!/bin/sh\ncd "+dir+"\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func() string {
		data, _ := os.ReadFile(dir + "/log")
		return string(data)
	}
}

func TestJobOnAnotherClusterIsFollowedAndCancelled(t *testing.T) {
	log := fakeFederation(t)
	job := Job{Dir: t.TempDir(), Args: func(string) []string { return nil }}
	// A submitter that was killed leaves the job to the next.
	if _, err := new(Client).submit(t.Context(), job); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var told string
	job.Delayed = func(why string) {
		told = why
		cancel()
	}
	_, err := new(Client).Run(ctx, job, func(string) {})
	if !errors.Is(err, context.Canceled) || !strings.Contains(told, "down or drained") || log() != "submitted\ncancelled --clusters=far 42\n" {
		t.Errorf("ended with %v, was told %q, and Slurm saw:\n%s", err, told, log())
	}
}
