package proc

import (
	"fmt"
	"slices"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// A Confinement limits a command to writing below some folders and connecting to some TCP ports.
type Confinement struct {
	Writable []string
	Ports    []uint16
}

// Enforcement says which parts of a Confinement this kernel applies.
type Enforcement struct {
	ABI         int // Landlock's version; 0 if it is not available
	Writes, TCP bool
}

// Enforced reports what this kernel can confine without breaking builds.
func Enforced() Enforcement {
	abi, err := landlock.LandlockGetABIVersion()
	if err != nil {
		return Enforcement{}
	}
	// The first version forbids every rename across folders.
	return Enforcement{ABI: abi, Writes: abi >= 2, TCP: abi >= 4}
}

// ruleset returns the descriptor of the Landlock rules, which the caller closes.
func (c *Confinement) ruleset() (int, error) {
	enforced := Enforced()
	fileAccess := uint64(landlock.AccessFSWriteFile)
	if enforced.ABI >= 3 {
		fileAccess |= landlock.AccessFSTruncate
	}
	attr := landlock.RulesetAttr{HandledAccessFS: fileAccess | landlock.AccessFSRefer |
		landlock.AccessFSRemoveDir | landlock.AccessFSRemoveFile | landlock.AccessFSMakeDir | landlock.AccessFSMakeReg |
		landlock.AccessFSMakeSym | landlock.AccessFSMakeSock | landlock.AccessFSMakeFifo |
		landlock.AccessFSMakeChar | landlock.AccessFSMakeBlock}
	if enforced.TCP {
		attr.HandledAccessNet = landlock.AccessNetBindTCP | landlock.AccessNetConnectTCP
	}
	ruleset, err := landlock.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return 0, fmt.Errorf("confining the step: %w", err)
	}

	// A path that is missing cannot be written to either way.
	allow := func(path string, access uint64) {
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			_ = landlock.LandlockAddPathBeneathRule(ruleset, &landlock.PathBeneathAttr{ParentFd: fd, AllowedAccess: access}, 0)
			_ = unix.Close(fd)
		}
	}
	for _, device := range []string{"null", "zero", "full", "tty", "ptmx", "pts"} {
		allow("/dev/"+device, fileAccess)
	}
	for _, dir := range slices.Concat(c.Writable, []string{"/dev/shm"}) {
		allow(dir, attr.HandledAccessFS)
	}
	for _, port := range c.Ports {
		if enforced.TCP {
			rule := landlock.NetPortAttr{AllowedAccess: landlock.AccessNetConnectTCP, Port: uint64(port)}
			_ = landlock.LandlockAddNetPortRule(ruleset, &rule, 0)
		}
	}
	return ruleset, nil
}
