// Package rules repeats the admission policy in Go, so that a caller gets a
// clear answer and one bad request cannot fail a batch. The policy, not this
// package, is the security boundary.
//
// Refusals are gRPC status errors. They put the limit first and stay short,
// since a pod's Event shows them only after the kubelet's own long prefix.
package rules

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/internal/settings"
)

// MaxChanges bounds one request and one PATCH. It is what fits CEL's cost
// limit beside the longest list of allowed labels.
const MaxChanges = 500

// Changes maps a label's key to its new value, or to nil for a removal.
type Changes map[string]*string

// Rules judges label changes.
type Rules struct {
	owned    settings.Labels
	defaults settings.Restrictions
}

// New returns the rules for these settings.
func New(s settings.Settings) Rules {
	return Rules{owned: s.Driver.Labels, defaults: s.Restrictions}
}

// Owned returns the labels that belong to the driver.
func (r Rules) Owned(labels map[string]string) map[string]string {
	owned := map[string]string{}
	for key, value := range labels {
		if r.owned.Owns(key) {
			owned[key] = value
		}
	}
	return owned
}

// Check applies the rules that hold on every Node.
func (r Rules) Check(changes Changes) error {
	switch n := len(changes); {
	case n == 0:
		return status.Error(codes.InvalidArgument, "the request changes no label: name one to set or remove")
	case n > MaxChanges:
		return status.Errorf(codes.InvalidArgument, "the request changes %d labels, and the limit is %d: split it", n, MaxChanges)
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			return status.Errorf(codes.InvalidArgument, "%.320q is not a valid label key: %s", key, problems[0])
		}
		if !r.owned.Owns(key) {
			return status.Errorf(codes.PermissionDenied, "label %s is not owned by this driver, which has %s: see the chart's driver.labels", key, r.describeOwned())
		}
		if value := changes[key]; value != nil && !slices.Contains(r.owned.Values, *value) {
			return status.Errorf(codes.PermissionDenied, "label %s may not be %.64q, only %q: see the chart's driver.labels.values", key, *value, r.owned.Values)
		}
	}
	return nil
}

func (r Rules) describeOwned() string {
	var patterns []string
	for _, prefix := range r.owned.Prefixes {
		patterns = append(patterns, prefix+"*")
	}
	return strings.Join(append(patterns, r.owned.Keys...), ", ")
}
