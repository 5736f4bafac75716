package testservers

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// The credentials that the cache servers accept. No output may ever hold Secret.
const (
	User   = "rockbuild-test-user"
	Secret = "rockbuild-test-secret"
)

// A Cache is a server for --remote-cache.
type Cache struct {
	*Process
	URL     string
	Address string   // host and port
	Env     []string // what a client needs, in place of the machine's own credentials
	Dir     string   // where the server keeps its data
}

// S3 starts `rclone serve s3` with one empty bucket.
func S3(t testing.TB) *Cache {
	t.Helper()
	dir, address := t.TempDir(), "127.0.0.1:"+freePorts(t, 1)[0]
	check(t, os.Mkdir(filepath.Join(dir, "bucket"), 0o777))
	server := start(t, nil, "rclone", "serve", "s3", "--config", os.DevNull, "--addr", address,
		"--auth-key", User+","+Secret, "--etag-hash", "", dir)
	server.awaitSocket(t, "tcp", address)
	return &Cache{server, "s3://bucket/team", address, []string{
		"AWS_ENDPOINT_URL=http://" + address, "AWS_ENDPOINT_URL_S3=", "AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=" + User, "AWS_SECRET_ACCESS_KEY=" + Secret, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}, dir}
}

// Rescan makes an S3 server forget the sizes and names of the files in Dir, which a test has changed.
// A short --dir-cache-time would not do: rclone then keeps the size of a half-written file.
func (c *Cache) Rescan() {
	if strings.HasPrefix(c.URL, "s3:") {
		_ = c.process.Signal(syscall.SIGHUP)
		time.Sleep(300 * time.Millisecond)
	}
}

// Registry starts a docker-registry that anyone may use.
func Registry(t testing.TB) *Cache { return registry(t, false) }

// PrivateRegistry starts a docker-registry that asks for a password.
func PrivateRegistry(t testing.TB) *Cache { return registry(t, true) }

func registry(t testing.TB, private bool) *Cache {
	t.Helper()
	dir, settings, address := t.TempDir(), t.TempDir(), "127.0.0.1:"+freePorts(t, 1)[0]
	config := fmt.Sprintf("version: 0.1\nlog: {level: error}\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", address, dir)
	if private {
		hash, err := bcrypt.GenerateFromPassword([]byte(Secret), bcrypt.MinCost)
		check(t, err)
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", writeFile(t, settings, "htpasswd", User+":"+string(hash)+"\n"))
		writeFile(t, settings, "config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte(User+":"+Secret))))
	}
	server := start(t, nil, "docker-registry", "serve", writeFile(t, settings, "registry.yml", config))
	server.awaitSocket(t, "tcp", address)
	return &Cache{server, "oci://" + address + "/team/cache", address, []string{"DOCKER_CONFIG=" + settings}, dir}
}
