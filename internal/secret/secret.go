// Package secret holds values that may contain credentials. No way of printing or encoding one shows them: only Reveal does.
package secret

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"unique"
)

// hidden is text behind a pointer, so that fmt cannot show it even as an unexported field. It can be compared.
type hidden struct{ handle unique.Handle[string] }

// Reveal returns the text with its credentials, for the program or server that needs them.
func (h hidden) Reveal() string {
	if h == (hidden{}) {
		return ""
	}
	return h.handle.Value()
}

func hide(text string) hidden {
	if text == "" {
		return hidden{}
	}
	return hidden{unique.Make(text)}
}

// An Address is a URL or a path. It prints and encodes without its user, password and query.
type Address struct{ hidden }

// NewAddress wraps an address as it was typed.
func NewAddress(text string) Address { return Address{hide(text)} }

// Addresses wraps several.
func Addresses(texts ...string) (addresses []Address) {
	for _, text := range texts {
		addresses = append(addresses, NewAddress(text))
	}
	return addresses
}

// IsZero reports whether there is no address.
func (a Address) IsZero() bool { return a == Address{} }

// String knows where the address ends, so unlike Redact it copes with spaces and quotes in a password.
func (a Address) String() string {
	scheme, rest, isURL := strings.Cut(a.Reveal(), "://")
	if login, rest, ok := strings.Cut(a.Reveal(), "@"); !isURL && ok && strings.Contains(login, ":") && !strings.Contains(login, "/") {
		return rest // the scheme was forgotten
	}
	if !isURL || scheme == "file" {
		return a.Reveal()
	}
	return Redact(scheme + "://" + strings.NewReplacer(" ", "%20", "\t", "%09", "'", "%27", `"`, "%22").Replace(rest))
}

// Format makes every verb print what String does.
func (a Address) Format(state fmt.State, verb rune) {
	fmt.Fprintf(state, fmt.FormatString(state, verb), a.String())
}

// MarshalText encodes what String does.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads an address.
func (a *Address) UnmarshalText(text []byte) error {
	*a = NewAddress(string(text))
	return nil
}

// A Value is text of which nothing may be shown, such as a variable from the user's shell.
type Value struct{ hidden }

// NewValue wraps text.
func NewValue(text string) Value { return Value{hide(text)} }

// Format makes every verb print a mask.
func (Value) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, "***") }

var credentials = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(://)(?:[^/\s]*@|[^/\s:]*:[^\s@]*[^\d/\s][^\s@]*@)?([^\s?'"]*)(?:\?[^\s'"]*)?`)
})

// Redact removes the user, password and query from each URL in another program's message. Any of them may be a token.
func Redact(text string) string { return credentials().ReplaceAllString(text, "$1$2") }
