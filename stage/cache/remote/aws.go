package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"rockbuild/internal/secret"
)

// An awsAccount is what the user's AWS variables and files say.
type awsAccount struct {
	endpoint *url.URL
	region   string                  // of the user, which the bucket's need not be; may be empty
	provider aws.CredentialsProvider // nil if none is set up, so that requests are anonymous
}

// loadAWSAccount follows AWS's own rules, but never asks for instance metadata: off a cloud, that costs a time-out.
func loadAWSAccount(ctx context.Context) (awsAccount, error) {
	options := []func(*config.LoadOptions) error{
		config.WithEC2IMDSClientEnableState(imds.ClientDisabled),
		config.WithDefaultsMode(aws.DefaultsModeStandard), // "auto" would ask it for the region
		config.WithDefaultRegion("aws-global"),            // the services that hand out credentials need one
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err == nil && loaded.BaseEndpoint != nil {
		loaded, err = config.LoadDefaultConfig(ctx, append(options, rolesFrom(loaded.BaseEndpoint)...)...)
	}
	if err != nil {
		return awsAccount{}, fmt.Errorf("the AWS configuration is unusable: %s", secret.Redact(err.Error()))
	}
	account := awsAccount{region: strings.TrimPrefix(loaded.Region, "aws-global"), provider: loaded.Credentials}
	if aws.IsCredentialsProvider(loaded.Credentials, (*ec2rolecreds.Provider)(nil)) { // the last resort of AWS's chain
		if os.Getenv("AWS_ACCESS_KEY_ID")+os.Getenv("AWS_SECRET_ACCESS_KEY") != "" {
			return awsAccount{}, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
		}
		account.provider = nil
	}
	account.endpoint, err = parseEndpoint(cmp.Or(endpointVariable(), profileEndpoint(ctx, loaded), aws.ToString(loaded.BaseEndpoint)))
	return account, err
}

// rolesFrom applies an endpoint for all services to STS too. The library does not, and would send the token for a private server to Amazon.
func rolesFrom(endpoint *string) []func(*config.LoadOptions) error {
	redirect := func(client *sts.Client) *sts.Client {
		return sts.New(client.Options(), func(o *sts.Options) { o.BaseEndpoint = cmp.Or(o.BaseEndpoint, endpoint) })
	}
	return []func(*config.LoadOptions) error{
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = redirect(client)
			}
		}),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = redirect(client)
			}
		}),
	}
}

func endpointVariable() string {
	return cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
}

// profileEndpoint is the one that the profile's services section gives for S3.
func profileEndpoint(ctx context.Context, loaded aws.Config) string {
	for _, source := range loaded.ConfigSources {
		if profile, ok := source.(config.SharedConfig); ok {
			endpoint, _, _ := profile.GetServiceBaseEndpoint(ctx, "S3")
			return endpoint
		}
	}
	return ""
}

func parseEndpoint(text string) (*url.URL, error) {
	endpoint, err := url.Parse(cmp.Or(text, "https://s3.amazonaws.com"))
	if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL, or the profile's endpoint_url, is not a server's address. Write https://HOST or http://HOST:PORT, with no user or path")
	}
	return endpoint, nil
}

// credentials returns the current ones. A login that fails or has expired is an error, never a reason to go on without.
func (a awsAccount) credentials(ctx context.Context) (credentials.Value, error) {
	if a.provider == nil {
		return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
	}
	found, err := a.provider.Retrieve(ctx)
	if err == nil && found.Expired() {
		err = errors.New("they have expired")
	}
	if err == nil {
		return credentials.Value{
			AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken, SignerType: credentials.SignatureV4,
		}, nil
	}
	// What a server or a credential_process says may quote a secret.
	reason := secret.Redact(err.Error())
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		reason = fmt.Sprintf("the server that issues them answers %.40q", answer.ErrorCode())
	} else if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		reason = "the profile's credential_process failed"
	}
	return credentials.Value{}, fmt.Errorf("there are no valid AWS credentials: %s. Log in again, as with `aws sso login`", reason)
}
