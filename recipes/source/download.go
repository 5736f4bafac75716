package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/secret"
)

const (
	attempts          = 4
	defaultRetryDelay = 250 * time.Millisecond // doubles with each attempt
	defaultStallTime  = 30 * time.Second
)

// transient marks a fault that another attempt may not meet.
type transient struct{ error }

func (s *Store) retry(ctx context.Context, attempt func() error) error {
	delay := cmp.Or(s.retryDelay, defaultRetryDelay)
	for n := 1; ; n, delay = n+1, 2*delay {
		err := attempt()
		if !errors.As(err, new(transient)) {
			return err
		} else if n == attempts {
			return fmt.Errorf("%w (%d attempts)", err, n)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// transientIf is for programs that tell the kind of a fault only in words.
func transientIf(err error, phrases ...string) error {
	for _, phrase := range phrases {
		if err != nil && strings.Contains(err.Error(), phrase) {
			return transient{err}
		}
	}
	return err
}

func (s *Store) getHTTP(ctx context.Context, address secret.Address, file string, progress func(done, total int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stallTime := cmp.Or(s.stallTime, defaultStallTime)
	stall := time.AfterFunc(stallTime, func() { cancel(fmt.Errorf("no data for %s", stallTime)) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.Reveal(), nil)
	if err != nil {
		return errors.New("not a valid URL") // the parser's words would repeat a password
	}
	// Otherwise a .tar.gz that is served with Content-Encoding: gzip would arrive as a .tar.
	request.Header.Set("Accept-Encoding", "identity")
	request.Header.Set("User-Agent", "rockbuild")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return classify(ctx, err)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code >= 500 || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests:
		return transient{fmt.Errorf("%d %s", code, http.StatusText(code))}
	case code != http.StatusOK:
		return fmt.Errorf("%d %s", code, http.StatusText(code))
	case response.ContentLength > maxBytes:
		return tooLarge(maxBytes)
	}
	var done int64
	var reported time.Time
	total := max(response.ContentLength, 0)
	err = fsx.Write(file, func(w io.Writer) error {
		_, err := io.Copy(w, io.TeeReader(response.Body, writerFunc(func(data []byte) (int, error) {
			stall.Reset(stallTime)
			if done += int64(len(data)); done > maxBytes {
				return 0, tooLarge(maxBytes)
			} else if time.Since(reported) > 100*time.Millisecond {
				reported = time.Now()
				progress(done, total)
			}
			return len(data), nil
		})))
		return err
	})
	progress(done, total)
	if err != nil && done <= maxBytes {
		return classify(ctx, err)
	}
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// classify shortens a transfer's error, and marks it as transient unless waiting cannot help.
func classify(ctx context.Context, err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the name %s does not resolve", lookup.Name)
	}
	switch {
	case errors.Is(err, syscall.ENETUNREACH), errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(*fs.PathError)):
		return err
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the download was cut short")
	}
	return transient{err}
}

// copyLocal copies the file that a file: URL names; rest follows the colon.
func copyLocal(rest, file string) error {
	from := strings.TrimPrefix(strings.TrimPrefix(rest, "//localhost"), "//")
	if decoded, err := url.PathUnescape(from); err == nil && !fsx.Exists(from) {
		from = decoded
	}
	if info, err := os.Stat(from); err != nil {
		return errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return errors.New("not an archive file; a folder goes in source.path")
	}
	source, err := os.Open(from)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer source.Close()
	return fsx.Write(file, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
}
