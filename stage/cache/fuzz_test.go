package cache_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/klauspost/compress/zstd"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/stage/cache"
)

// Whatever a remote cache sends, only the very stage that was asked for passes.
func FuzzPack(f *testing.F) {
	manifest := tree.Manifest{{Path: "a", Kind: tree.File, Size: 2, Digest: digest.Of([]byte("hi"))}}
	whole := append(manifest.Encode(), "hi"...)
	f.Add(append(fmt.Appendf(nil, "rockbuild stage 1 %d\n", len(manifest.Encode())), whole...))
	encoder, _ := zstd.NewWriter(nil)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = cache.DecodeResult(data)
		if cache.CheckPack(bytes.NewReader(encoder.EncodeAll(data, nil)), manifest.Digest()) == nil && !bytes.Contains(data, whole) {
			t.Errorf("%q passed", data)
		}
	})
}
