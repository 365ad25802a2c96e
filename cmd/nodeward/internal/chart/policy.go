package chart

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/manifests"
)

// Policy is the part of an admission policy that is the same on every cluster. It lacks the variables that contain the
// chart's values, and its match conditions have placeholders, which For fills in.
type Policy struct {
	Shape
	MatchConditions, UnlistedConditions []admissionv1.MatchCondition
	Variables                           []admissionv1.Variable
	Validations                         []admissionv1.Validation
	AuditAnnotations                    []admissionv1.AuditAnnotation
}

// Shape says which requests a policy applies to, and to what effect. files/policy/index.yaml explains the fields.
type Shape struct {
	Suffix            string
	Operations        []admissionv1.OperationType
	Resources         []string
	FailurePolicy     admissionv1.FailurePolicyType
	ValidationActions []admissionv1.ValidationAction
	BindingMatch      admissionv1.MatchResources
}

// For returns the policy with the match conditions that the template nodeward.policySpec renders for these usernames.
// If the policy also applies to unlisted pods, exempt has the usernames that `unlisted` leaves out. Otherwise exempt
// is empty. Both lists must be sorted.
func (p Policy) For(usernames, exempt []string) Policy {
	conditions := p.MatchConditions
	if len(exempt) > 0 {
		conditions = p.UnlistedConditions
	}
	placeholders := strings.NewReplacer("LISTED_USERNAMES", celList(usernames), "EXEMPT_USERNAMES", celList(exempt))
	p.MatchConditions = slices.Clone(conditions)
	for i, condition := range conditions {
		p.MatchConditions[i].Expression = placeholders.Replace(condition.Expression)
	}
	return p
}

// celList formats the list as Helm's toPrettyJson does.
func celList(list []string) string {
	if len(list) == 0 {
		return "[]"
	}
	text, _ := json.MarshalIndent(list, "", "  ") // Strings always marshal.
	return string(text)
}

// policyDefinition is an entry of files/policy/index.yaml. Each list names the files that make up that field.
type policyDefinition struct {
	Shape
	MatchConditions, UnlistedConditions, Variables, Validations, AuditAnnotations []string
}

func (d policyDefinition) load(into *Policy) error {
	into.Shape = d.Shape
	return errors.Join(
		readPolicyFiles(d.MatchConditions, &into.MatchConditions),
		readPolicyFiles(d.UnlistedConditions, &into.UnlistedConditions),
		readPolicyFiles(d.Variables, &into.Variables),
		readPolicyFiles(d.Validations, &into.Validations),
		readPolicyFiles(d.AuditAnnotations, &into.AuditAnnotations),
	)
}

// readPolicyFiles reads the files as one list, with the same replacements that the template nodeward.files makes.
func readPolicyFiles[T any](names []string, into *[]T) error {
	var files strings.Builder
	for _, name := range names {
		data, err := fs.ReadFile(manifests.FS(), "chart/files/policy/"+name+".yaml")
		if err != nil {
			return err
		}
		files.Write(data)
	}
	text := strings.ReplaceAll(files.String(), "- CHANGED_KEYS", changedKeysAnnotations())
	text = strings.ReplaceAll(text, "variables.", "dyn(variables).")
	return yaml.Unmarshal([]byte(text), into)
}

// changedKeysAnnotations returns the same YAML as the template nodeward.changedKeysAnnotations.
func changedKeysAnnotations() string {
	var text strings.Builder
	for _, list := range AuditedLists() {
		fmt.Fprintf(&text, "- {key: %s, valueExpression: \"variables.%s.join(',')\"}\n", list.AuditKey, list.Variable)
	}
	return text.String()
}
