package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Profiles returns the names of the chart's profiles that say what a known agent writes.
func Profiles(t T) (names []string) {
	for _, path := range Must(filepath.Glob(Root(t, "manifests/chart/files/profiles/*.yaml")))(t) {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		listsWrites := regexp.MustCompile(`(?m)^(allow|objects|includes):`).Match(Must(os.ReadFile(path))(t))
		if listsWrites && name != "own-node" {
			names = append(names, name)
		}
	}
	return names
}

// AllAgents returns values that give every known agent this action.
func AllAgents(t T, action string) string {
	values := "agents:\n"
	for _, name := range Profiles(t) {
		values += fmt.Sprintf("  %s: {profile: %[1]s, action: %s}\n", name, action)
	}
	return values
}
