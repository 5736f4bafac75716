package launcher

import (
	"path/filepath"
	"slices"
	"strings"
)

func (in *invocation) recogniseProbe() {
	in.probe = slices.ContainsFunc([]string{"/CMakeFiles/CMakeScratch/", "/CMakeFiles/CMakeTmp/", "/meson-private/"}, func(part string) bool {
		return strings.Contains(in.cwd+"/", part)
	}) || slices.ContainsFunc(in.args, func(arg string) bool {
		return strings.HasPrefix(filepath.Base(arg), "conftest") || strings.Contains(arg, "meson-private/")
	})
	const prefix, digits = "cmTC_", 5
	if _, rest, ok := strings.Cut(in.output, prefix); ok && len(rest) >= digits {
		in.probe, in.probeName = true, prefix+rest[:digits]
	}
}

func (in *invocation) anonymous(text string) string {
	return strings.ReplaceAll(text, in.probeName, "cmTC_?????")
}

func (in *invocation) throughProbeCache(run func() outcome) outcome { return run() }
func (in *invocation) studyFailure(*outcome)                        {}
func (in *invocation) split() (outcome, bool)                       { return outcome{}, false }
func (in *invocation) suitsCcache() bool                            { return false }
func (in *invocation) throughCcache() outcome                       { return outcome{} }
