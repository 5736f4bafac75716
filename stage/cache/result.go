package cache

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/record"
)

// An Input is one thing, known before a build, that decides its output.
type Input struct {
	Kind        string `json:",omitempty"`
	Name, Value string
}

// Label names an input for people.
func (in Input) Label() string { return strings.TrimSpace(in.Kind + " " + in.Name) }

// Inputs are a node's key, and the explanation of why that changed. They are sorted by label.
type Inputs []Input

// With returns the inputs and some more.
func (in Inputs) With(more ...Input) Inputs {
	return slices.SortedFunc(slices.Values(slices.Concat(in, more)), func(a, b Input) int { return strings.Compare(a.Label(), b.Label()) })
}

// A Key is the hash of a node's Inputs.
type Key digest.Digest

func (k Key) String() string { return digest.Digest(k).String() }

// Key hashes the inputs.
func (in Inputs) Key() Key {
	list := make([]string, 0, 3*len(in))
	for _, input := range in {
		list = append(list, input.Kind, input.Name, input.Value)
	}
	return Key(digest.OfStrings(list...))
}

// Accesses are what some steps were seen to rely on.
type Accesses struct {
	Host   facts.List // by absolute path
	Source facts.List // by path in the node's folder
	Stages facts.List // by the dependency's name, and the path in its stage
}

// A Result says what some inputs gave, and where that may be used again.
type Result struct {
	Inputs Inputs
	// Family is the key less the content of source and dependencies. The result
	// serves any inputs of its family for which its accesses hold.
	Family Key
	Output digest.Digest // of the stage's manifest
	// Build has the accesses of the build and install steps, and Generated theirs to what configure wrote.
	Configure, Build Accesses
	Generated        facts.List
	// CompileCommands identifies the node's entries of compile_commands.json. It is zero for none.
	CompileCommands digest.Digest
	// SystemPackages are the find_package names that were left to the system.
	SystemPackages []string
	// Scope is empty for a result that any build directory may use. Otherwise
	// it names the only one that may: the result came from a kept build tree, or has Leaks.
	Scope string
	// Leaks are the files that hold the path of the build directory.
	Leaks []string
	// Unobserved is set if the accesses are not known.
	Unobserved bool
	Duration   time.Duration // of the steps that built it
}

const resultFormat record.Format = "rockbuild result 2"

// ErrDamaged means that a stored thing is not what its name or checksum says.
var ErrDamaged = errors.New("damaged, or written by another version")

// IsOutdated reports whether data is a result from before builds were observed. It may be wrong, and is never used.
func IsOutdated(data []byte) bool { return bytes.HasPrefix(data, []byte("rockbuild result 1\n")) }

func (r *Result) fields(c *record.Codec) {
	record.List(c, (*[]Input)(&r.Inputs), func(c *record.Codec, in *Input) {
		record.Text(c, &in.Kind)
		record.Text(c, &in.Name)
		record.Text(c, &in.Value)
	})
	c.Fixed(r.Family[:])
	c.Fixed(r.Output[:])
	c.Fixed(r.CompileCommands[:])
	for _, list := range []*facts.List{
		&r.Configure.Host, &r.Configure.Source, &r.Configure.Stages, &r.Build.Host, &r.Build.Source, &r.Build.Stages, &r.Generated,
	} {
		record.Text(c, list)
	}
	record.List(c, &r.SystemPackages, record.Text)
	record.Text(c, &r.Scope)
	record.List(c, &r.Leaks, record.Text)
	c.Flags(&r.Unobserved)
	record.Number(c, &r.Duration)
}

// Encode returns the stored form.
func (r *Result) Encode() []byte { return resultFormat.Seal(record.Encode(r.fields)) }

// DecodeResult reads what Encode wrote.
func DecodeResult(data []byte) (*Result, error) {
	result := &Result{}
	if payload, ok := resultFormat.Open(data); !ok || !record.Decode(payload, result.fields) {
		return nil, ErrDamaged
	}
	return result, nil
}

// Equal reports whether two results say the same.
func (r *Result) Equal(other *Result) bool { return reflect.DeepEqual(r, other) }

// Keys lists those under which the result is filed.
func (r *Result) Keys() []Key {
	if r.Family == (Key{}) {
		return []Key{r.Inputs.Key()}
	}
	return []Key{r.Inputs.Key(), r.Family}
}

// Name tells apart the results of one key. A later build under the same conditions replaces an earlier.
// A family keeps only its latest, or it would gain one with every edit.
func (r *Result) Name(key Key) string {
	conditions := []string{r.Scope, strconv.FormatBool(r.Unobserved)}
	if key != r.Family {
		for fact := range (r.Configure.Host + r.Build.Host).All() {
			conditions = append(conditions, fact.State+fact.Path)
		}
		slices.Sort(conditions[2:])
	}
	return digest.OfStrings(conditions...).String()[:32]
}
