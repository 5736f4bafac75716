package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"rockbuild/internal/fsx"
)

// TestMain sends to a closed port on loopback any request that a fault would direct at a real server.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"HTTP_PROXY": "http://127.0.0.1:9", "HTTPS_PROXY": "http://127.0.0.1:9", "NO_PROXY": "localhost"} {
		_ = os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

// A fakeAWS stands for S3, STS, a container's credential service and instance metadata. Its bucket is empty, and in eu-west-1.
type fakeAWS struct {
	*httptest.Server
	home       string
	mu         sync.Mutex
	keys       []string // that signed the requests which the bucket served
	askedIMDS  bool
	wrongPlace int // the status for a request to another region
}

func newFakeAWS(t *testing.T) *fakeAWS {
	aws := &fakeAWS{home: t.TempDir(), wrongPlace: http.StatusMovedPermanently}
	aws.Server = httptest.NewServer(aws)
	t.Cleanup(aws.Close)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"HOME": aws.home, "AWS_CONFIG_FILE": aws.home + "/config", "AWS_SHARED_CREDENTIALS_FILE": aws.home + "/credentials", "AWS_REGION": "us-east-2",
		"AWS_ENDPOINT_URL": aws.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT": aws.URL,
	} {
		t.Setenv(name, value)
	}
	return aws
}

func (aws *fakeAWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	aws.mu.Lock()
	defer aws.mu.Unlock()
	signed := append(regexp.MustCompile(`Credential=(\w+)/\d+/([\w-]+)/`).FindStringSubmatch(r.Header.Get("Authorization")), "", "anonymous", "eu-west-1")
	key, region := signed[1], signed[2]
	switch action := r.PostFormValue("Action"); {
	case strings.HasPrefix(r.URL.Path, "/latest/"):
		aws.askedIMDS = true
		http.NotFound(w, r)
	case r.URL.Path == "/container":
		_, _ = io.WriteString(w, `{"AccessKeyId":"container","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}`)
	case r.PostFormValue("WebIdentityToken") == "old-SEKRET":
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, "<ErrorResponse><Error><Code>ExpiredTokenException</Code><Message>old-SEKRET</Message></Error></ErrorResponse>")
	case action != "":
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[1]sBy%[2]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
			"<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>", action, key)
	case region != "eu-west-1" && aws.wrongPlace == http.StatusBadRequest:
		w.WriteHeader(aws.wrongPlace)
		_, _ = io.WriteString(w, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>")
	case region != "eu-west-1":
		w.Header().Set("x-amz-bucket-region", "eu-west-1")
		w.WriteHeader(aws.wrongPlace)
		_, _ = io.WriteString(w, "<Error><Code>PermanentRedirect</Code></Error>")
	case r.Method == http.MethodPut:
		aws.keys = append(aws.keys, key)
	case r.URL.Query().Has("list-type"):
		aws.keys = append(aws.keys, key)
		_, _ = io.WriteString(w, "<ListBucketResult></ListBucketResult>")
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// setUp takes NAME=VALUE for a variable and FILE:TEXT for a file in the home folder. In both, $URL and $HOME are replaced.
func (aws *fakeAWS) setUp(t *testing.T, settings []string) {
	for _, setting := range settings {
		setting = strings.NewReplacer("$URL", aws.URL, "$HOME", aws.home).Replace(setting)
		if name, value, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, value)
		} else {
			name, text, _ := strings.Cut(setting, ":")
			must(t, fsx.WriteFile(aws.home+"/"+name, []byte(text)))
		}
	}
}

const keysOfBase = "credentials:[base]\naws_access_key_id = base\naws_secret_access_key = s\n"

func TestEachWayOfLoggingIn(t *testing.T) {
	for _, row := range []struct {
		key      string
		settings []string
	}{
		{"anonymous", nil},
		{"anonymous", []string{"AWS_DEFAULTS_MODE=auto"}},
		{"variable", []string{"AWS_ACCESS_KEY_ID=variable", "AWS_SECRET_ACCESS_KEY=s"}},
		{"container", []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI=$URL/container"}},
		{"AssumeRoleWithWebIdentityByanonymous", []string{"token:good", "AWS_WEB_IDENTITY_TOKEN_FILE=$HOME/token", "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/ci"}},
		{"AssumeRoleBybase", []string{keysOfBase, "AWS_PROFILE=ci", "config:[profile ci]\nrole_arn = arn:aws:iam::123456789012:role/ci\nsource_profile = base\n"}},
		{"base", []string{keysOfBase, "AWS_PROFILE=base", "AWS_ENDPOINT_URL=", "config:[profile base]\nendpoint_url = $URL\n"}},
		{"base", []string{keysOfBase, "AWS_PROFILE=base", "AWS_ENDPOINT_URL=",
			"config:[profile base]\nendpoint_url = http://127.0.0.1:9\nservices = own\n[services own]\ns3 =\n  endpoint_url = $URL\n"}},
	} {
		t.Run(row.key, func(t *testing.T) {
			aws := newFakeAWS(t)
			aws.setUp(t, row.settings)
			m := newMachine(t, "s3://bucket")
			m.lookup(m.build("a", "", 10))
			if m.wantWarnings(0); fmt.Sprint(aws.keys) != "["+row.key+"]" || aws.askedIMDS {
				t.Errorf("signed by %v; asked for instance metadata: %v", aws.keys, aws.askedIMDS)
			}
		})
	}
}

func TestFailedLoginIsNeverAnonymous(t *testing.T) {
	const role = "role_arn = arn:aws:iam::123456789012:role/ci\n"
	for want, settings := range map[string][]string{
		"ExpiredTokenException":     {"token:old-SEKRET", "config:[default]\nweb_identity_token_file = $HOME/token\n" + role},
		"credential_process failed": {"config:[default]\ncredential_process = echo SEKRET\n"},
		"they have expired": {
			`answer:{"Version":1,"AccessKeyId":"a","SecretAccessKey":"SEKRET","Expiration":"2001-01-01T00:00:00Z"}`,
			"config:[default]\ncredential_process = cat $HOME/answer\n",
		},
		"SSO session has expired":  {"config:[default]\nsso_start_url = $URL\nsso_region = us-east-2\nsso_account_id = 1\nsso_role_name = r\n"},
		"no valid AWS credentials": {"config:[default]\ncredential_source = Ec2InstanceMetadata\n" + role},
		"profile, absent":          {"AWS_PROFILE=absent"},
		"only one of":              {"AWS_ACCESS_KEY_ID=half"},
	} {
		t.Run(want, func(t *testing.T) {
			aws := newFakeAWS(t)
			aws.setUp(t, settings)
			m := newMachine(t, "s3://bucket")
			m.lookup(m.build("a", "", 10))
			if m.wantWarnings(1); !strings.Contains(m.warnings[0], want) || strings.Contains(m.warnings[0], "SEKRET") || len(aws.keys) > 0 || aws.askedIMDS {
				t.Errorf("%s; signed by %v; asked for instance metadata: %v", m.warnings[0], aws.keys, aws.askedIMDS)
			}
		})
	}
}

func TestBucketInAnotherRegion(t *testing.T) {
	for _, status := range []int{http.StatusMovedPermanently, http.StatusBadRequest} {
		aws := newFakeAWS(t)
		aws.wrongPlace = status
		aws.setUp(t, []string{"AWS_ACCESS_KEY_ID=variable", "AWS_SECRET_ACCESS_KEY=s"})
		writer, reader := newMachine(t, "s3://bucket"), newMachine(t, "s3://bucket")
		result := writer.build("a", "", 10)
		must(t, writer.Push(t.Context(), result))
		reader.lookup(result)
		if reader.wantWarnings(0); len(aws.keys) != 3 {
			t.Errorf("after a %d, the bucket served %d of two uploads and a listing", status, len(aws.keys))
		}
	}
}
