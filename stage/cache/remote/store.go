package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A store keeps objects under the names that a local cache uses: stages/OUTPUT.zst
// and results/KEY/NAME. A missing object is errAbsent. Nothing read from it is believed unchecked.
type store interface {
	// list names the objects in the folder of one key, newest first. A missing folder is empty.
	list(ctx context.Context, folder string) ([]string, error)
	size(ctx context.Context, name string) (int64, error)
	get(ctx context.Context, name string) (io.ReadCloser, error)
	// put creates or replaces an object.
	put(ctx context.Context, name string, content *io.SectionReader) error
}

var errAbsent = errors.New("not there")

// openStore's errors do not repeat the URL, which may hold a password.
func openStore(address string) (store, error) {
	const forms = "Write file:///FOLDER, s3://BUCKET/PREFIX or oci://REGISTRY/REPOSITORY"
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, errors.New("the remote cache's URL is malformed. " + forms)
	case u.RawQuery != "" || u.Fragment != "" || (u.Scheme != "file" && strings.Contains(address, "@")) || u.User != nil:
		return nil, errors.New("the remote cache's URL has a user, password or query. Give credentials in the AWS variables or by `docker login`")
	case u.Scheme == "file" && (u.Host == "" || u.Host == "localhost") && u.Path != "":
		return newFolder(u.Path), nil
	case u.Scheme == "file":
		return nil, errors.New("the remote cache's folder is not an absolute path. Write file:///FOLDER, with three slashes")
	case u.Scheme == "s3":
		return newBucket(u.Host, strings.Trim(u.Path, "/"))
	case u.Scheme == "oci":
		return newRegistry(u)
	}
	return nil, errors.New("the remote cache's URL is of no known kind. " + forms)
}

// newTransport bounds the time to connect. Everything later is bounded by a pace.
func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 5 * time.Second,
		IdleConnTimeout:     time.Minute,
		MaxIdleConnsPerHost: 4 * maxTransfers,
		DisableCompression:  true,
		ReadBufferSize:      64 << 10,
		WriteBufferSize:     64 << 10,
	}
}

// withoutURL drops the request from a network error: after a redirect, its URL is signed.
func withoutURL(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return withoutURL(request.Err)
	}
	return err
}

// refusal words a server's answer by its codes alone, because its message may quote credentials.
func refusal(status int, code, whereCredentialsAre string) error {
	text := fmt.Sprintf("the server answers %d %s", status, http.StatusText(status))
	if code != "" {
		text += fmt.Sprintf(" (%.40q)", code)
	}
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		text += ". Check " + whereCredentialsAre
	}
	return errors.New(text)
}
