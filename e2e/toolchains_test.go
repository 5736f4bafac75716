//go:build toolchains

package e2e

import "testing"

// TestToolchains needs the programs that `make test-toolchains` installs in .tools.
func TestToolchains(t *testing.T) { runScripts(t, "testdata/toolchains") }
