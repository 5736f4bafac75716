package artifact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/github/go-spdx/v2/spdxexp"

	"rockbuild/internal/digest"
)

// An Element is one package of an SPDX 2.3 document.
type Element struct {
	ID          string     `json:"SPDXID"` // set by Add
	Name        string     `json:"name"`
	Version     string     `json:"versionInfo,omitempty"`
	Purpose     string     `json:"primaryPackagePurpose"`
	File        string     `json:"packageFileName,omitempty"`
	Download    string     `json:"downloadLocation"`
	Homepage    string     `json:"homepage,omitempty"`
	License     string     `json:"licenseDeclared"`
	Description string     `json:"description,omitempty"`
	SourceInfo  string     `json:"sourceInfo,omitempty"`
	Comment     string     `json:"comment,omitempty"`
	Checksums   []Checksum `json:"checksums,omitempty"`
	Analyzed    bool       `json:"filesAnalyzed"`
}

// A Checksum is that of an element's file.
type Checksum struct {
	Algorithm string `json:"algorithm"`
	Value     string `json:"checksumValue"`
}

// SHA256 returns the checksums of an element with this digest, in hexadecimal.
func SHA256(sum string) []Checksum { return []Checksum{{"SHA256", sum}} }

type relationship struct {
	From string `json:"spdxElementId"`
	Kind string `json:"relationshipType"`
	To   string `json:"relatedSpdxElement"`
}

// An SBOM is an SPDX document in the making.
type SBOM struct {
	elements      []Element
	relationships []relationship
}

// Document is the ID of the SBOM itself.
const Document = "SPDXRef-DOCUMENT"

// Add adds an element, unless an equal one is there, and returns its ID.
func (s *SBOM) Add(e Element) string {
	e.Download, e.License = cmp.Or(e.Download, "NOASSERTION"), cmp.Or(strings.TrimSpace(e.License), "NOASSERTION")
	content, _ := json.Marshal(e)
	e.ID = "SPDXRef-" + strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '.' {
			return r
		}
		return '-'
	}, strings.ToLower(e.Name)) + "-" + digest.Of(content).Short()
	if !slices.ContainsFunc(s.elements, func(other Element) bool { return other.ID == e.ID }) {
		s.elements = append(s.elements, e)
	}
	return e.ID
}

// Relate states a fact such as "from GENERATED_FROM to".
func (s *SBOM) Relate(from, kind, to string) {
	if r := (relationship{from, kind, to}); !slices.Contains(s.relationships, r) {
		s.relationships = append(s.relationships, r)
	}
}

// Encode returns the document as JSON. Its time is a constant, and its namespace comes from its content.
func (s *SBOM) Encode(name string) ([]byte, error) {
	content, _ := json.Marshal([]any{s.elements, s.relationships})
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	document := map[string]any{
		"spdxVersion": "SPDX-2.3", "dataLicense": "CC0-1.0", "SPDXID": Document, "name": name,
		"documentNamespace": "https://spdx.org/spdxdocs/" + url.PathEscape(name) + "-" + digest.Of(content).String(),
		"creationInfo":      map[string]any{"created": time.Unix(epoch, 0).UTC().Format(time.RFC3339), "creators": []string{"Tool: rockbuild"}},
		"packages":          s.elements, "relationships": s.relationships,
	}
	if own := s.ownLicenses(); len(own) > 0 {
		document["hasExtractedLicensingInfos"] = own
	}
	err := encoder.Encode(document)
	return out.Bytes(), err
}

// CheckLicense refuses what an SBOM cannot hold as a licence.
func CheckLicense(license string) error {
	if license == "" || license == "NONE" || license == "NOASSERTION" {
		return nil
	}
	// A licence of another document would need a reference to that.
	if valid, _ := spdxexp.ValidateLicenses([]string{license}); !valid || strings.Contains(license, "DocumentRef-") {
		return fmt.Errorf(`the license %q is no SPDX expression, which the SBOM needs. Write one such as "Apache-2.0 OR MIT", or "LicenseRef-NAME"`, license)
	}
	return nil
}

// ownLicenses declares each licence that is not on SPDX's list, as a valid document must.
func (s *SBOM) ownLicenses() (declared []map[string]string) {
	var ids []string
	pattern := regexp.MustCompile(`LicenseRef-[A-Za-z0-9.-]+`)
	for _, e := range s.elements {
		ids = append(ids, pattern.FindAllString(e.License, -1)...)
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		declared = append(declared, map[string]string{
			"licenseId": id, "name": strings.TrimPrefix(id, "LicenseRef-"), "extractedText": "The recipe names this licence. Its text is in the source.",
		})
	}
	return declared
}
