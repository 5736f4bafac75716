package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	ocidigest "github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	oras "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"

	"rockbuild/internal/digest"
	"rockbuild/stage/cache"
)

const (
	artifactType    = "application/vnd.rockbuild.cache.v1"
	maxManifestSize = 1 << 20
	maxPutAttempts  = 12
)

// A registry is a store in one repository of an OCI registry. Each stage and each
// key is a tag, whose layers are the objects: registries cannot list tags by prefix.
//
// Registries ration manifests, but not blobs. So a result's layer also names its stage's blob, and a reader needs one manifest for a node.
type registry struct {
	repo  *oras.Repository
	known *sync.Map // the digest of each object that a manifest has named during this run
}

// The annotations of a result's layer that describe its stage.
const (
	stageName   = "rockbuild.stage.name"
	stageDigest = "rockbuild.stage.digest"
)

func newRegistry(u *url.URL) (store, error) {
	repo, err := oras.NewRepository(u.Host + strings.TrimSuffix(u.Path, "/"))
	if err != nil || repo.Reference.Reference != "" {
		return nil, errors.New("the remote cache's URL names no valid repository. Write oci://REGISTRY/REPOSITORY, in lower case and with no tag")
	}
	repo.PlainHTTP = u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	repo.Client = &auth.Client{
		Client:     &http.Client{Transport: retry.NewTransport(newTransport())},
		Header:     http.Header{"User-Agent": {"rockbuild"}},
		Cache:      auth.NewCache(),
		Credential: dockerCredential,
	}
	return registry{repo, &sync.Map{}}, nil
}

var errDockerConfig = errors.New("the credential in Docker's config.json cannot be read. Run `docker login` again")

// dockerCredential hides the library's errors, which quote the file.
func dockerCredential(ctx context.Context, host string) (credential auth.Credential, err error) {
	file, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err == nil {
		credential, err = credentials.Credential(file)(ctx, host)
	}
	if err != nil {
		return auth.EmptyCredential, errDockerConfig
	}
	return credential, nil
}

func tagOf(name string) string {
	parts := strings.SplitN(strings.TrimSuffix(name, ".zst"), "/", 3)
	return parts[0] + "-" + parts[1]
}

func nameOf(layer oci.Descriptor) string { return layer.Annotations[oci.AnnotationTitle] }

// layers returns the objects that share name's tag. A garbled manifest has none, so the next push replaces it.
func (r registry) layers(ctx context.Context, name string) ([]oci.Descriptor, error) {
	_, body, err := r.repo.FetchReference(ctx, tagOf(name))
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxManifestSize))
	var manifest oci.Manifest
	_ = json.Unmarshal(data, &manifest)
	layers := slices.DeleteFunc(manifest.Layers, func(layer oci.Descriptor) bool {
		return layer.Digest.Validate() != nil || !strings.HasPrefix(nameOf(layer), strings.Replace(tagOf(name), "-", "/", 1))
	})
	for _, layer := range layers {
		r.known.Store(nameOf(layer), layer.Digest)
		if stage := ocidigest.Digest(layer.Annotations[stageDigest]); stage.Validate() == nil {
			r.known.LoadOrStore(layer.Annotations[stageName], stage)
		}
	}
	return layers, err
}

func (r registry) layer(ctx context.Context, name string) (oci.Descriptor, error) {
	layers, err := r.layers(ctx, name)
	if err != nil {
		return oci.Descriptor{}, ociError(err)
	}
	if i := slices.IndexFunc(layers, func(layer oci.Descriptor) bool { return nameOf(layer) == name }); i >= 0 {
		return layers[i], nil
	}
	return oci.Descriptor{}, errAbsent
}

func (r registry) list(ctx context.Context, folder string) (names []string, err error) {
	layers, err := r.layers(ctx, folder)
	for _, layer := range layers {
		names = append(names, nameOf(layer))
	}
	return names, ociError(err)
}

// size asks for the blob where it can. That also shows that it is still there.
func (r registry) size(ctx context.Context, name string) (int64, error) {
	if sum, ok := r.known.Load(name); ok {
		if blob, err := r.repo.Blobs().Resolve(ctx, fmt.Sprint(sum)); err == nil {
			return blob.Size, nil
		}
	}
	layer, err := r.layer(ctx, name)
	return layer.Size, err
}

func (r registry) get(ctx context.Context, name string) (io.ReadCloser, error) {
	if sum, ok := r.known.Load(name); ok {
		// A blob that is gone may have been replaced under its tag.
		if _, body, err := r.repo.Blobs().FetchReference(ctx, fmt.Sprint(sum)); !errors.Is(err, errdef.ErrNotFound) {
			return body, ociError(err)
		}
	}
	layer, err := r.layer(ctx, name)
	if err != nil {
		return nil, err
	}
	_, body, err := r.repo.Blobs().FetchReference(ctx, layer.Digest.String())
	return body, ociError(err)
}

// nameStage adds to a result's layer where its stage is. The stage is pushed or looked for first, and so is known.
func (r registry) nameStage(layer oci.Descriptor, record *io.SectionReader) {
	data, _ := io.ReadAll(io.NewSectionReader(record, 0, record.Size()))
	if result, err := cache.DecodeResult(data); err == nil {
		if sum, ok := r.known.Load(packName(result.Output)); ok {
			layer.Annotations[stageName], layer.Annotations[stageDigest] = packName(result.Output), fmt.Sprint(sum)
		}
	}
}

// put tries again when another writer gets in its way: a registry has no
// conditional write, and may deny a blob that is being written a second time.
func (r registry) put(ctx context.Context, name string, data *io.SectionReader) error {
	sum, size, err := digest.Copy(io.Discard, data)
	if err != nil {
		return err
	}
	layer := oci.Descriptor{
		MediaType: "application/octet-stream", Size: size,
		Digest:      ocidigest.NewDigestFromBytes(ocidigest.SHA256, sum[:]),
		Annotations: map[string]string{oci.AnnotationTitle: name},
	}
	if strings.HasPrefix(name, cache.Results) {
		r.nameStage(layer, data)
	}
	for attempt := 1; ; attempt++ {
		err := r.pushBlob(ctx, oci.DescriptorEmptyJSON, bytes.NewReader(oci.DescriptorEmptyJSON.Data))
		if err == nil {
			err = r.pushBlob(ctx, layer, io.NewSectionReader(data, 0, size))
		}
		if err == nil {
			err = r.addLayer(ctx, layer)
		}
		if err == nil {
			r.known.Store(name, layer.Digest)
		}
		answer, answered := errors.AsType[*errcode.ErrorResponse](err)
		raced := errors.Is(err, errOverwritten) || answered && (answer.StatusCode == http.StatusBadRequest || answer.StatusCode == http.StatusInternalServerError)
		if !raced || attempt == maxPutAttempts {
			return ociError(err)
		}
		time.Sleep(rand.N(time.Duration(attempt) * 100 * time.Millisecond))
	}
}

func (r registry) pushBlob(ctx context.Context, blob oci.Descriptor, data io.Reader) error {
	if exists, err := r.repo.Exists(ctx, blob); exists || err != nil {
		return err
	}
	return r.repo.Push(ctx, blob, data)
}

var errOverwritten = errors.New("other writers keep replacing this key's record")

// addLayer rewrites the tag's manifest. If the tag holds other objects too, it
// lets a writer that read the old manifest finish, and sees whether the layer is still there.
func (r registry) addLayer(ctx context.Context, layer oci.Descriptor) error {
	name, start := nameOf(layer), time.Now()
	others, err := r.layers(ctx, name)
	if err != nil {
		return err
	}
	others = slices.DeleteFunc(others, func(other oci.Descriptor) bool { return nameOf(other) == name })
	manifest, _ := json.Marshal(oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest, ArtifactType: artifactType,
		Config: oci.DescriptorEmptyJSON,
		Layers: append([]oci.Descriptor{layer}, others[:min(len(others), maxResults-1)]...),
		// A new digest each time, or a registry would keep a damaged copy of the same manifest.
		Annotations: map[string]string{oci.AnnotationCreated: start.UTC().Format(time.RFC3339Nano)},
	})
	err = r.repo.PushReference(ctx, content.NewDescriptorFromBytes(oci.MediaTypeImageManifest, manifest), bytes.NewReader(manifest), tagOf(name))
	if err != nil || strings.Count(name, "/") == 1 {
		return err
	}
	time.Sleep(min(3*time.Since(start), 2*time.Second))
	if _, err = r.layer(ctx, name); errors.Is(err, errAbsent) {
		return errOverwritten
	}
	return err
}

func ociError(err error) error {
	const whereCredentialsAre = "that you have run `docker login` for this registry"
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return errAbsent
	case errors.Is(err, errDockerConfig):
		return errDockerConfig
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return refusal(http.StatusUnauthorized, "", whereCredentialsAre)
	case answered && len(answer.Errors) > 0:
		return refusal(answer.StatusCode, answer.Errors[0].Code, whereCredentialsAre)
	case answered:
		return refusal(answer.StatusCode, "", whereCredentialsAre)
	}
	return withoutURL(err)
}
