package launcher

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
)

func (in *invocation) suitsCcache() bool {
	return in.config.Ccache != "" && in.mode == compiling && !in.probe && !in.special && !in.verbose && in.Family != NVCC &&
		len(in.sources) == 1 && len(in.inputs) == 0 && len(in.outputs()) == 1 &&
		slices.Contains([]string{"c", "c++", "assembler-with-cpp"}, in.sources[0].language)
}

// awaitTwins waits while another node of this build directory runs the same compile, as
// matrix cells do: side by side both would miss. Each compile locks one byte of an empty file.
func (in *invocation) awaitTwins() (done func()) {
	if len(in.config.Aliases) == 0 || in.config.CacheDir == "" {
		return func() {}
	}
	file, err := os.OpenFile(in.config.CacheDir+"/compiling.lock", os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return func() {}
	}
	key := in.key(in.args, in.config.BuildDir)
	place := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(binary.LittleEndian.Uint64(key[:]) >> 2), Len: 1}
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &place) // without locks it is only compiled twice
	return func() { _ = file.Close() }
}

// throughCcache uses ccache's depend mode, in which a miss costs no second
// preprocessing. That mode compares only the files that the cached compile read.
// So where the survey finds that others matter, a hit counts only with a witness:
// a note that this object came from a compile that saw the same files.
func (in *invocation) throughCcache() outcome {
	result := in.runCcache("CCACHE_NORECACHE=1")
	if result.code != 0 && result.says("ccache: error") {
		return in.runWhole(1)
	}
	witnesses := in.config.store(probeDir)
	if result.cached && in.inDoubt(&result) {
		if _, ok := witnesses.get(in.witness(&result)); !ok || result.facts.embeds {
			result = in.runCcache("CCACHE_RECACHE=1")
		}
	}
	if result.code == 0 && !result.cached && in.inDoubt(&result) {
		witnesses.put(in.witness(&result), nil)
	}
	return result
}

func (in *invocation) inDoubt(result *outcome) bool {
	found := in.factsOf(result)
	return len(found.passed) > 0 || found.asked || found.embeds || found.partial
}

func (in *invocation) witness(result *outcome) digest.Digest {
	object, _ := digest.OfFile(in.outputs()[0])
	return in.key(in.args, append(mapped(slices.Concat(result.facts.reads, result.facts.passed), in.portable), object.String())...)
}

func (in *invocation) runCcache(recache string) outcome {
	depfile, log := in.scratchFile("d"), in.scratchFile("log")
	argv := append([]string{in.config.Ccache}, in.argv("-MD", "-MF", depfile, "-MT", "object")...)
	result := in.spawn(context.Background(), argv, append(in.ccacheSettings(), recache, "CCACHE_STATSLOG="+log)...)
	rules, _ := os.ReadFile(depfile)
	result.headers = parseDepfile(rules)
	events, _ := os.ReadFile(log)
	if bytes.Contains(events, []byte("\npreprocessed_cache_hit")) && recache != "CCACHE_RECACHE=1" {
		// ccache left depend mode. Preprocessed text hides changes that debug information shows.
		return in.runCcache("CCACHE_RECACHE=1")
	}
	result.cached = result.code == 0 && bytes.Contains(events, []byte("\ndirect_cache_hit"))
	return result
}

// ccacheSettings overrides each setting of ccache.conf that could change a result. Its size limit and servers stay.
func (in *invocation) ccacheSettings() []string {
	epoch := os.Getenv("SOURCE_DATE_EPOCH")
	identity := []string{storeVersion, in.config.Toolchain.String(), in.portable(in.program), in.debugCwd(), epoch}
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
		"CCACHE_COMPILER=", "CCACHE_PREFIX=", "CCACHE_PREFIX_CPP=", "CCACHE_LOGFILE=",
	}
}
