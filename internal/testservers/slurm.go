package testservers

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Cluster is Slurm with the nodes n1 and n2, each with 2 CPUs and 4000 MB. Only n2 has the gres
// "gpu" and the feature "gfx90a". Both are in the default partition "main", whose limit is a day,
// and in "urgent", whose jobs preempt those of "main". A job that exceeds its memory is killed.
type Cluster struct {
	Env        []string // what a client needs
	Controller *Process
	// Nodes are the slurmds. One that is stopped under a job gives NODE_FAIL in 10 to 40 s, and its job's processes live on.
	Nodes map[string]*Process

	t testing.TB
}

const slurmConf = `ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=%[3]s
SlurmUser=%[2]s
SlurmdUser=%[2]s
AuthInfo=socket=%[1]s/munge
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=%[1]s/state
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdSpoolDir=%[1]s/%%n
SlurmdPidFile=%[1]s/%%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=task=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=2000
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdTimeout=10
KillWait=3
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=%[4]s CPUs=2 RealMemory=4000
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=%[5]s CPUs=2 RealMemory=4000 Gres=gpu:1 Features=gfx90a
PartitionName=main Nodes=n1,n2 Default=YES MaxTime=1-0
PartitionName=urgent Nodes=n1,n2 MaxTime=1-0 PriorityTier=2
`

// Slurm starts a cluster, and waits until both nodes are idle.
func Slurm(t testing.TB) *Cluster {
	t.Helper()
	dir, err := os.MkdirTemp("", "slurm") // a socket's path must be short
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	me, err := user.Current()
	check(t, err)
	ports, socket := freePorts(t, 3), filepath.Join(dir, "munge")
	conf := writeFile(t, dir, "slurm.conf", fmt.Sprintf(slurmConf, dir, me.Username, ports[0], ports[1], ports[2]))
	writeFile(t, dir, "gres.conf", "NodeName=n2 Name=gpu File=/dev/null\n")
	writeFile(t, dir, "cgroup.conf", "CgroupPlugin=cgroup/v1\n")
	key := writeFile(t, dir, "munge.key", rand.Text()+rand.Text())
	start(t, nil, "/usr/sbin/munged", "--foreground", "--force", "--socket", socket, "--key-file", key,
		"--pid-file", socket+".pid", "--seed-file", socket+".seed").awaitSocket(t, "unix", socket)

	c := &Cluster{Env: []string{"SLURM_CONF=" + conf}, Nodes: map[string]*Process{}, t: t}
	// The daemons listen on the address of the host's name, so that name must be loopback's.
	env := []string{c.Env[0], "LD_PRELOAD=libnss_wrapper.so", "NSS_WRAPPER_HOSTNAME=localhost"}
	t.Cleanup(func() { killSteps(dir) })
	c.Controller = start(t, env, "/usr/sbin/slurmctld", "-D", "-c")
	c.Controller.awaitSocket(t, "tcp", "127.0.0.1:"+ports[0])
	for _, name := range []string{"n1", "n2"} {
		c.Nodes[name] = start(t, env, "/usr/sbin/slurmd", "-D", "-c", "-N", name)
	}
	Await(t, "two idle nodes", func() bool { return c.Run("sinfo", "-h", "-p", "main", "-o", "%D %t") == "2 idle" })
	return c
}

// Run runs one of Slurm's commands, which must succeed, and returns its trimmed output.
func (c *Cluster) Run(program string, args ...string) string {
	c.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = c.Env, "/", time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}

// killSteps ends the jobs that outlive their slurmd. Each step's socket in the cluster's own spool names its slurmstepd.
func killSteps(dir string) {
	sockets, _ := filepath.Glob(filepath.Join(dir, "n?", "n?_*"))
	for _, socket := range sockets {
		fd, _ := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		if syscall.Connect(fd, &syscall.SockaddrUnix{Name: socket}) == nil {
			if peer, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil && peer.Pid > 1 {
				killTree(int(peer.Pid))
			}
		}
		_ = syscall.Close(fd)
	}
}

func killTree(pid int) {
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, stat := range stats {
		data, _ := os.ReadFile(stat)
		// After the name in brackets come the state and the parent.
		fields := strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
		if child, err := strconv.Atoi(filepath.Base(filepath.Dir(stat))); err == nil && len(fields) > 1 && fields[1] == strconv.Itoa(pid) {
			killTree(child)
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
}
