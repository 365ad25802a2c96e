// Package policy describes the chart's admission policy to Go code. It has the names of the rules, a parser for
// denials, the patches of the policy self-test, and a copy of the rules for the CSI driver.
//
// The copy gives callers a clear error, and keeps one bad request from failing a whole batch. It is not a security
// boundary. Only the policy in the API server is.
package policy

import "slices"

const (
	// AllowedLabelsAnnotation lists which of the driver's labels may be added to one Node.
	AllowedLabelsAnnotation = "nodeward.io/allowed-labels"
	// MaxLabelsAnnotation is the maximum number of the driver's labels on one Node.
	MaxLabelsAnnotation = "nodeward.io/max-labels"
	// NodeNameExtra is the key of the user's extra information that has the node to which a token is bound.
	NodeNameExtra = "authentication.kubernetes.io/node-name"
)

// Rule is the name of a rule. The rule's denials start with "nodeward/" and this name.
type Rule string

// The rules of the policy.
const (
	Operation     Rule = "operation"
	Subresource   Rule = "subresource"
	NodeClaim     Rule = "node-claim"
	OwnNode       Rule = "own-node"
	Spec          Rule = "spec"
	Annotations   Rule = "annotations"
	Metadata      Rule = "metadata"
	LabelKey      Rule = "label-key"
	Status        Rule = "status"
	LabelValue    Rule = "label-value"
	AllowedSyntax Rule = "allowed-labels-syntax"
	AllowedLabels Rule = "allowed-labels"
	MaxSyntax     Rule = "max-labels-syntax"
	MaxLabels     Rule = "max-labels"
	ManagedFields Rule = "managed-fields"
)

// Precedes reports whether r comes before other in the policy. If a request breaks both rules, the denial is from the
// earlier one.
func (r Rule) Precedes(other Rule) bool {
	order := []Rule{
		Operation, Subresource, NodeClaim, OwnNode, Spec, Annotations, Metadata, LabelKey, Status,
		LabelValue, AllowedSyntax, AllowedLabels, MaxSyntax, MaxLabels, ManagedFields,
	}
	return slices.Index(order, r) < slices.Index(order, other)
}
