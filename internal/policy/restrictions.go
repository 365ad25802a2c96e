package policy

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeward/nodeward/internal/settings"
)

// maxPatterns is how many entries the allowed-labels annotation may have.
const maxPatterns = 100

// The admission policy contains the same three regular expressions. CEL uses Go's syntax for them.
var (
	// No-break and zero-width spaces count as separators, because pasted text often contains them.
	entrySyntax     = regexp.MustCompile(`[^,\s\v\x85\pZ\x{200B}\x{FEFF}]+`)
	patternSyntax   = regexp.MustCompile(`^([A-Za-z0-9][-A-Za-z0-9_./]*[*]?|[*])$`)
	maxLabelsSyntax = regexp.MustCompile(`^[0-9]{1,6}$`)
)

// Restrictions are the limits on adding labels to one Node.
type Restrictions struct {
	// MaxLabels is how many of the driver's labels the Node may have.
	MaxLabels int
	// AllowedLabels has the keys that may be added. An entry that ends in * is a prefix.
	AllowedLabels []string
	// Unreadable is set while one of the Node's annotations is invalid. Every addition of a label is then refused with
	// this error.
	Unreadable error
}

// Restrictions returns the limits for the Node. Each limit comes from the Node's annotation if it has one, otherwise
// from the first pool that selects the Node, and otherwise from the cluster's default.
func (r Rules) Restrictions(node *corev1.Node) Restrictions {
	limits := Restrictions{MaxLabels: r.defaults.MaxLabels, AllowedLabels: r.defaults.AllowedLabels}
	if pool, found := r.poolOf(node); found {
		if pool.MaxLabels != nil {
			limits.MaxLabels = *pool.MaxLabels
		}
		if pool.AllowedLabels != nil {
			limits.AllowedLabels = pool.AllowedLabels
		}
	}
	if text, ok := node.Annotations[MaxLabelsAnnotation]; ok {
		limits.MaxLabels, limits.Unreadable = parseMaxLabels(text)
	}
	if text, ok := node.Annotations[AllowedLabelsAnnotation]; ok {
		var err error
		if limits.AllowedLabels, err = parsePatterns(text); err != nil {
			limits.Unreadable = err
		}
	}
	return limits
}

// poolOf returns the first pool that selects the Node.
func (r Rules) poolOf(node *corev1.Node) (settings.Pool, bool) {
	for _, pool := range r.defaults.Pools {
		if labels.SelectorFromValidatedSet(pool.NodeSelector).Matches(labels.Set(node.Labels)) {
			return pool, true
		}
	}
	return settings.Pool{}, false
}

func parseMaxLabels(text string) (int, error) {
	entries := entrySyntax.FindAllString(text, 2)
	if len(entries) != 1 || !maxLabelsSyntax.MatchString(entries[0]) {
		return 0, refuse(MaxSyntax, MaxLabelsAnnotation,
			"Node annotation %s is %.40q, which is not valid. Set it to one number of up to six digits",
			MaxLabelsAnnotation, text)
	}
	return strconv.Atoi(entries[0])
}

func parsePatterns(text string) ([]string, error) {
	entries := entrySyntax.FindAllString(text, maxPatterns+1)
	if len(entries) > maxPatterns {
		return nil, refuse(AllowedSyntax, AllowedLabelsAnnotation,
			"Node annotation %s has more than %d entries. Shorten the list by using prefixes that end in *",
			AllowedLabelsAnnotation, maxPatterns)
	}
	for _, entry := range entries {
		if !patternSyntax.MatchString(entry) {
			return nil, refuse(AllowedSyntax, AllowedLabelsAnnotation,
				"Node annotation %s has the invalid entry %.80q. List only label keys, or prefixes that end in *",
				AllowedLabelsAnnotation, entry)
		}
	}
	return entries, nil
}

func (r Restrictions) allows(key string) bool {
	return slices.ContainsFunc(r.AllowedLabels, func(pattern string) bool {
		if prefix, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix {
			return strings.HasPrefix(key, prefix)
		}
		return key == pattern
	})
}
