package launcher

import (
	"bytes"
	"context"
	"encoding/base64"
	"os"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
)

// throughCcache asks ccache, which serves only to reach its remote storage. It knows nothing of files that were looked
// for in vain, so the compiler runs under a second launcher, whose note ccache stores as part of the diagnostics.
func throughCcache(in *invocation) outcome {
	result := runCcache(in, "CCACHE_NORECACHE=1")
	if result.code != 0 && result.says("ccache: error") {
		return in.runWhole(1)
	}
	if result.cached && (result.noted == "" || !facts.Adopt(in.located(result.noted))) {
		result = runCcache(in, "CCACHE_RECACHE=1")
	}
	return result
}

func runCcache(in *invocation, recache string) outcome {
	depfile, log := in.scratchFile("d"), in.scratchFile("log")
	argv := append([]string{in.config.Ccache}, in.argv("-MD", "-MF", depfile, "-MT", "object")...)
	result := in.spawn(context.Background(), argv, append(ccacheSettings(in), recache, "CCACHE_STATSLOG="+log)...)
	rules, _ := os.ReadFile(depfile)
	events, _ := os.ReadFile(log)
	result.headers, result.cached = parseDepfile(rules), result.code == 0 && bytes.Contains(events, []byte("_cache_hit\n"))
	var note []byte
	result.stderr, note, _ = bytes.Cut(result.stderr, []byte(noteMark))
	note, _ = base64.StdEncoding.DecodeString(string(bytes.TrimSpace(note)))
	result.noted, _ = openNote(note)
	result.children = nil // ccache's own accesses have no say in the object
	return result
}

// ccacheSettings overrides each setting of ccache.conf that could change a result. Its size limit and servers stay.
func ccacheSettings(in *invocation) []string {
	epoch := os.Getenv("SOURCE_DATE_EPOCH")
	identity := []string{string(storeFormat), in.key(in.args, environment(in, nil)...).String()}
	for _, arg := range in.args {
		if strings.Contains(arg, "-prefix-map=") { // ccache leaves their values out
			identity = append(identity, strings.ReplaceAll(arg, in.config.BuildDir, ""))
		}
	}
	kind, sloppiness := "clang", ""
	if in.Family == GCC {
		kind = "gcc"
	}
	if epoch != "" {
		sloppiness = "time_macros" // stabilise has fixed them
	}
	return []string{
		"CCACHE_COMPILERCHECK=string:" + digest.OfStrings(identity...).String(), "CCACHE_COMPILERTYPE=" + kind,
		"CCACHE_SLOPPINESS=" + sloppiness, "CCACHE_TEMPDIR=" + os.TempDir(),
		"CCACHE_DIRECT=1", "CCACHE_DEPEND=1", "CCACHE_CPP2=1",
		"CCACHE_NOHASHDIR=1", "CCACHE_NOHARDLINK=1", "CCACHE_NOINODECACHE=1", "CCACHE_NODEBUG=1", "CCACHE_NOABSSTDERR=1",
		"CCACHE_BASEDIR=", "CCACHE_IGNOREHEADERS=", "CCACHE_IGNOREOPTIONS=", "CCACHE_EXTRAFILES=",
		"CCACHE_COMPILER=", "CCACHE_PREFIX_CPP=", "CCACHE_LOGFILE=",
		// ccache would split the launcher's path at a space.
		"CCACHE_PREFIX=" + ProgramName, "PATH=" + os.Getenv("PATH") + ":" + in.config.dir, noteVariable + "=-",
	}
}
