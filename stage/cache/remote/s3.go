package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// A bucket is a store on an S3 server.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

func newBucket(name, prefix string) (store, error) {
	if err := s3utils.CheckValidBucketName(name); err != nil || strings.Contains(name, ":") {
		return nil, errors.New("the remote cache's URL names no valid bucket. Write s3://BUCKET/PREFIX, and give the server in AWS_ENDPOINT_URL")
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL is not a server's address. Write https://HOST or http://HOST:PORT, with no user or path")
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		// No instance metadata: off a cloud, asking for it costs a time-out.
		Creds:      credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}),
		Secure:     endpoint.Scheme == "https",
		Region:     cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Transport:  newTransport(),
		MaxRetries: 3,
	})
	if err != nil {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	return bucket{client, name, prefix}, nil
}

func (b bucket) key(name string) string { return path.Join(b.prefix, name) }

func (b bucket) list(ctx context.Context, folder string) (names []string, err error) {
	objects := slices.Collect(b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.key(folder) + "/"}))
	slices.SortFunc(objects, func(a, b minio.ObjectInfo) int { return b.LastModified.Compare(a.LastModified) })
	for _, object := range objects {
		if err := s3Error(object.Err); err == nil {
			names = append(names, path.Join(folder, path.Base(object.Key)))
		} else if !errors.Is(err, errAbsent) {
			return nil, err
		}
	}
	return names, ctx.Err()
}

func (b bucket) size(ctx context.Context, name string) (int64, error) {
	object, err := b.client.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{})
	return object.Size, s3Error(err)
}

func (b bucket) get(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	return body, s3Error(err)
}

// put sends a large object in parallel parts. Its name vouches for its content, so the signature need not.
func (b bucket) put(ctx context.Context, name string, content *io.SectionReader) error {
	_, err := b.client.PutObject(ctx, b.name, b.key(name), content, content.Size(), minio.PutObjectOptions{DisableContentSha256: true})
	return s3Error(err)
}

func s3Error(err error) error {
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	switch {
	case !answered:
		return withoutURL(err)
	case answer.StatusCode == http.StatusNotFound && answer.Code == minio.NoSuchKey:
		return errAbsent
	}
	return refusal(answer.StatusCode, answer.Code, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
}
