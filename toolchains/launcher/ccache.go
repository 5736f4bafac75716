package launcher

import (
	"bytes"
	"context"
	"encoding/base64"
	"os"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/memory"
	"rockbuild/toolchains/launcher/process"
)

// throughCcache asks ccache, which serves only to reach its remote storage. It knows nothing of files that were looked
// for in vain, so the compiler runs under a second launcher, whose note ccache stores as part of the diagnostics.
func throughCcache(in *cmdline.Invocation) process.Outcome {
	result := runCcache(in, "CCACHE_NORECACHE=1")
	if result.Code != 0 && result.Says("ccache: error") {
		return runWhole(in, 1)
	}
	if result.Cached && (result.Noted == "" || !facts.Adopt(memory.Located(in, result.Noted))) {
		result = runCcache(in, "CCACHE_RECACHE=1")
	}
	return result
}

func runCcache(in *cmdline.Invocation, recache string) process.Outcome {
	depfile, log := in.ScratchFile("d"), in.ScratchFile("log")
	argv := append([]string{in.Config.Ccache}, in.Argv("-MD", "-MF", depfile, "-MT", "object")...)
	result := process.Spawn(context.Background(), in, argv, append(ccacheSettings(in), recache, "CCACHE_STATSLOG="+log)...)
	rules, _ := os.ReadFile(depfile)
	events, _ := os.ReadFile(log)
	result.Headers, result.Cached = cmdline.ParseDepfile(rules), result.Code == 0 && bytes.Contains(events, []byte("_cache_hit\n"))
	var note []byte
	result.Stderr, note, _ = bytes.Cut(result.Stderr, []byte(memory.NoteMark))
	note, _ = base64.StdEncoding.DecodeString(string(bytes.TrimSpace(note)))
	result.Noted, _ = memory.OpenNote(note)
	result.Children = nil // ccache's own accesses have no say in the object
	return result
}

// ccacheSettings overrides each setting of ccache.conf that could change a result. Its size limit and servers stay.
func ccacheSettings(in *cmdline.Invocation) []string {
	epoch := os.Getenv("SOURCE_DATE_EPOCH")
	identity := []string{string(memory.StoreFormat), memory.Key(in, in.Args, memory.Environment(in, nil)...).String()}
	for _, arg := range in.Args {
		if strings.Contains(arg, "-prefix-map=") { // ccache leaves their values out
			identity = append(identity, strings.ReplaceAll(arg, in.Config.BuildDir, ""))
		}
	}
	kind, sloppiness := "clang", ""
	if in.Family == cmdline.GCC {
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
		"CCACHE_PREFIX=" + cmdline.ProgramName, "PATH=" + os.Getenv("PATH") + ":" + in.Config.Dir, memory.NoteVariable + "=-",
	}
}
