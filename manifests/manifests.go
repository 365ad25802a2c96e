// Package manifests gives the commands the chart's own files.
package manifests

import (
	"embed"
	"io/fs"
)

//go:embed all:chart install.yaml reader.yaml fluid-values.yaml examples helm-plugin kustomize
var files embed.FS

// FS holds the chart, and the files that go with it.
func FS() fs.FS { return files }
