package cache

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"rockbuild/internal/digest"
)

// Inputs names everything known before a build that decides its output. The
// one record is both a node's key and the explanation of why that changed.
type Inputs map[string]string

// A Key is the hash of a node's Inputs.
type Key digest.Digest

func (k Key) String() string { return digest.Digest(k).String() }

// Key hashes the inputs.
func (in Inputs) Key() Key {
	list := make([]string, 0, 2*len(in))
	for _, name := range slices.Sorted(maps.Keys(in)) {
		list = append(list, name, in[name])
	}
	return Key(digest.OfStrings(list...))
}

// A Result says what some inputs gave, and where that may be used again.
type Result struct {
	Inputs Inputs
	Output digest.Digest // of the stage's manifest
	// Host is the record of the host files that the build used.
	Host string `json:"-"`
	// SystemPackages are the find_package names that were left to the system.
	SystemPackages []string `json:",omitempty"`
	// Scope is empty for a result that any build directory may use. Otherwise
	// it names the only one that may: the result came from a kept build tree, or has Leaks.
	Scope string `json:",omitempty"`
	// Leaks are the files that hold the path of the build directory.
	Leaks []string `json:",omitempty"`
	// Interfaces identifies the dependencies but for the code in their shared
	// libraries. It is zero if that code may have had a part in the output.
	Interfaces digest.Digest `json:",omitzero"`
	Duration   time.Duration // of the steps that built it
}

const resultHeader = "rockbuild result 1\n"

// ErrDamaged means that a stored thing is not what its name or checksum says.
var ErrDamaged = errors.New("damaged, or written by another version")

// Encode returns the stored form: a header line, a checksum line, a line of JSON, and the host record.
func (r *Result) Encode() []byte {
	body, _ := json.Marshal(r)
	body = append(append(body, '\n'), r.Host...)
	return append([]byte(resultHeader+digest.Of(body).String()+"\n"), body...)
}

// DecodeResult reads what Encode wrote.
func DecodeResult(data []byte) (*Result, error) {
	data, isResult := bytes.CutPrefix(data, []byte(resultHeader))
	checksum, body, _ := bytes.Cut(data, []byte("\n"))
	fields, host, _ := bytes.Cut(body, []byte("\n"))
	result := &Result{Host: string(host)}
	if !isResult || string(checksum) != digest.Of(body).String() || json.Unmarshal(fields, result) != nil {
		return nil, ErrDamaged
	}
	return result, nil
}

// Name tells apart the results of one key. A later build under the same conditions replaces an earlier.
func (r *Result) Name() string { return digest.OfStrings(r.Host, r.Scope).String()[:32] }
