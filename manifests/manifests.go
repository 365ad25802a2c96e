// Package manifests gives the commands the chart's own files.
package manifests

import (
	"embed"
	"io/fs"
)

//go:embed all:chart install.yaml reader.yaml fluid-values.yaml examples helm-plugin kustomize
var files embed.FS

// FS contains the chart, and the examples and manifests that `nodeward chart` writes beside it.
func FS() fs.FS { return files }
