package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"rockbuild/internal/once"
)

// A bucket is a store on an S3 server.
type bucket struct {
	name, prefix string
	transport    *http.Transport
	account      once.Map[struct{}, awsAccount] // read at the first request
	region       atomic.Pointer[string]         // once the server has named it

	mu      sync.Mutex
	client  *minio.Client
	madeFor clientKey
}

// A clientKey is what a client is bound to.
type clientKey struct {
	region      string
	credentials credentials.Value
}

func newBucket(name, prefix string) (store, error) {
	if err := s3utils.CheckValidBucketName(name); err != nil || strings.Contains(name, ":") {
		return nil, errors.New("the remote cache's URL names no valid bucket. Write s3://BUCKET/PREFIX, and give the server in AWS_ENDPOINT_URL")
	}
	_, err := parseEndpoint(endpointVariable())
	return &bucket{name: name, prefix: prefix, transport: newTransport()}, err
}

// connect returns a client with current credentials, and the region that it takes the bucket to be in.
func (b *bucket) connect(ctx context.Context) (*minio.Client, string, error) {
	account, err := b.account.DoContext(ctx, struct{}{}, func() (awsAccount, error) { return loadAWSAccount(ctx) })
	if err != nil {
		return nil, "", err
	}
	key := clientKey{region: *cmp.Or(b.region.Load(), &account.region)}
	if key.credentials, err = account.credentials(ctx); err != nil {
		return nil, "", err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client == nil || key != b.madeFor {
		b.madeFor = key
		b.client, err = minio.New(account.endpoint.Host, &minio.Options{
			Creds:  credentials.New(&credentials.Static{Value: key.credentials}),
			Secure: account.endpoint.Scheme == "https", Region: key.region, Transport: b.transport, MaxRetries: 3,
		})
	}
	return b.client, key.region, err
}

// do makes a request. If the server refuses it and names another region for the bucket, it makes it again for that one.
func (b *bucket) do(ctx context.Context, request func(*minio.Client) error) error {
	for redirected := false; ; redirected = true {
		client, region, err := b.connect(ctx)
		if err != nil {
			return err
		}
		err = request(client)
		answer, _ := errors.AsType[minio.ErrorResponse](err)
		if redirected || answer.Region == "" || answer.Region == region || answer.StatusCode == http.StatusNotFound {
			return s3Error(err)
		}
		b.region.Store(&answer.Region)
	}
}

func (b *bucket) key(name string) string { return path.Join(b.prefix, name) }

func (b *bucket) list(ctx context.Context, folder string) (names []string, _ error) {
	var objects []minio.ObjectInfo
	err := b.do(ctx, func(client *minio.Client) error {
		objects = nil
		for object := range client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.key(folder) + "/"}) {
			if object.Err != nil {
				return object.Err
			}
			objects = append(objects, object)
		}
		return ctx.Err()
	})
	if err != nil && !errors.Is(err, errAbsent) {
		return nil, err
	}
	slices.SortFunc(objects, func(a, b minio.ObjectInfo) int { return b.LastModified.Compare(a.LastModified) })
	for _, object := range objects {
		names = append(names, path.Join(folder, path.Base(object.Key)))
	}
	return names, nil
}

func (b *bucket) size(ctx context.Context, name string) (int64, error) {
	var object minio.ObjectInfo
	err := b.do(ctx, func(client *minio.Client) (err error) {
		object, err = client.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{})
		return err
	})
	return object.Size, err
}

func (b *bucket) get(ctx context.Context, name string) (body io.ReadCloser, err error) {
	err = b.do(ctx, func(client *minio.Client) (err error) {
		body, _, _, err = minio.Core{Client: client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
		return err
	})
	return body, err
}

// put sends a large object in parallel parts. Its name vouches for its content, so the signature need not.
func (b *bucket) put(ctx context.Context, name string, content *io.SectionReader) error {
	return b.do(ctx, func(client *minio.Client) error {
		whole := io.NewSectionReader(content, 0, content.Size())
		_, err := client.PutObject(ctx, b.name, b.key(name), whole, whole.Size(), minio.PutObjectOptions{DisableContentSha256: true})
		return err
	})
}

func s3Error(err error) error {
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	switch {
	case !answered:
		return withoutURL(err)
	case answer.StatusCode == http.StatusNotFound && answer.Code == minio.NoSuchKey:
		return errAbsent
	case answer.Code == "ExpiredToken":
		return errors.New("the AWS credentials have expired. Log in again")
	}
	return refusal(answer.StatusCode, answer.Code, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
}
