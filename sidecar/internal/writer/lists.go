package writer

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/sidecar/internal/mountusage"
)

// This file works with lists of volumes and pods. No function changes its arguments, because copies of a record share
// their lists.

// union returns the sorted items of all lists, without duplicates.
func union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

func overlap(a, b []string) bool {
	return sets.New(a...).HasAny(b...)
}

func filter(list []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return !keep(item) })
}

// podsOf returns the UIDs of the pods that have any of the volumes mounted.
func podsOf(volumes []string, usage mountusage.Usage) (uids []string) {
	for _, pv := range volumes {
		uids = append(uids, usage.Volumes[pv].Pods...)
	}
	return union(uids)
}

// maxPodsInMessage is how many pods a message lists, which keeps the message short.
const maxPodsInMessage = 10

func describePods(uids []string) string {
	switch {
	case len(uids) == 1:
		return "pod " + uids[0]
	case len(uids) > maxPodsInMessage:
		return fmt.Sprintf("pods %s and %d more", strings.Join(uids[:maxPodsInMessage], ", "),
			len(uids)-maxPodsInMessage)
	}
	return "pods " + strings.Join(uids, ", ")
}
