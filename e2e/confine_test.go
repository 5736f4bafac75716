package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/proc"
)

func TestConfinement(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	for _, test := range []struct {
		name, code, hint string
		enforced         bool
		happened         func(root string) bool
	}{{
		"write", `file(WRITE "${ROOT}/outside" "")`, "Steps may write only inside", proc.Enforced().Writes,
		func(root string) bool { return fsx.Exists(root + "/outside") },
	}, {
		"download", `file(DOWNLOAD ` + server.URL + ` got STATUS status)
if(NOT status MATCHES "^0")
  message(FATAL_ERROR "${status}")
endif()`, "steps have no network", proc.Enforced().TCP,
		func(string) bool { return requests.Load() > 0 },
	}} {
		t.Run(test.name, func(t *testing.T) {
			if !test.enforced {
				t.Skip("this kernel's Landlock cannot forbid that")
			}
			root := t.TempDir()
			must(t, fsx.WriteFile(root+"/src/CMakeLists.txt", []byte("cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\n"+test.code)))
			run := func(extra string) (string, error) {
				must(t, fsx.WriteFile(root+"/recipes.toml", fmt.Appendf(nil, "[recipes.p]\nsource.path = 'src'\ndefines.ROOT = %q\n%s", root, extra)))
				output, err := exec.Command("rockbuild", "run", "-f", root+"/recipes.toml", "--cache-dir", root+"/cache").CombinedOutput()
				return string(output), err
			}
			if output, err := run(""); err == nil || test.happened(root) || !strings.Contains(output, test.hint) || !strings.Contains(output, "unconfined = true") {
				t.Errorf("confined, it gave %v:\n%s", err, output)
			}
			if output, err := run("unconfined = true"); err != nil || !test.happened(root) {
				t.Errorf("unconfined, it gave %v:\n%s", err, output)
			}
		})
	}
}
