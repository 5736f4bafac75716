package e2e

import (
	"os/exec"
	"testing"
)

// TestFullAndReadOnlyDisks mounts small file systems in a namespace, so none outlives the test.
func TestFullAndReadOnlyDisks(t *testing.T) {
	if output, err := exec.Command("unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", t.TempDir()).CombinedOutput(); err != nil {
		t.Skipf("mounting is not allowed here: %v: %s", err, output)
	}
	runScripts(t, "testdata/disk")
}
