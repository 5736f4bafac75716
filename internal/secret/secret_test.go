package secret

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAddressDropsCredentials(t *testing.T) {
	for typed, want := range map[string]string{
		"https://me:SEKRET@example.com/a.tgz?token=SEKRET": "https://example.com/a.tgz",
		"https://SEKRET@example.com:8443/a.git":            "https://example.com:8443/a.git",
		"https://me:SEK RET'\"@example.com/a?x=SEK RET":    "https://example.com/a",
		"https://me:SEK/RET@example.com/a":                 "https://example.com/a",
		"https://me:SEK@RET@example.com/a":                 "https://example.com/a",
		"https://example.com/@scope/a.tgz":                 "https://example.com/@scope/a.tgz",
		"file:///a b/c@d.tgz":                              "file:///a b/c@d.tgz",
		"me:SEKRET@example.com/a":                          "example.com/a",
		"git@example.com:a.git":                            "git@example.com:a.git",
		"apt:rocprim/trixie":                               "apt:rocprim/trixie",
	} {
		if address := NewAddress(typed); address.String() != want || address.Reveal() != typed {
			t.Errorf("%s prints as %s and reveals %s", typed, address, address.Reveal())
		}
	}
}

func TestNoWayOfPrintingShowsASecret(t *testing.T) {
	address, value := NewAddress("https://me:SEKRET@example.com/a"), NewValue("SEKRET")
	holder := struct {
		Address, address Address
		Value, value     Value
		List             []Address
	}{address, address, value, value, []Address{address}}
	encoded, err := json.Marshal(holder)
	shown := string(encoded)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		shown += fmt.Sprintf(verb, holder)
	}
	if err != nil || strings.Contains(shown, "SEKRET") || !strings.Contains(shown, "example.com") {
		t.Error(shown, err)
	}
}
