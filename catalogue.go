// Package rockbuild holds the catalogue of recipes that is built into the binary.
package rockbuild

import "embed"

// Catalogue has recipes.toml, and the files and patches that it names.
//
//go:embed recipes.toml catalogue
var Catalogue embed.FS
