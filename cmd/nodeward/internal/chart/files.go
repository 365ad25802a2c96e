// Package chart gives access to the Helm chart that is embedded in the binary: its rules, profiles and defaults.
package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeward/nodeward/manifests"
)

// Policy is the part of one that is the same on every cluster.
type Policy struct {
	Shape
	MatchConditions, UnlistedConditions []admissionv1.MatchCondition
	Variables                           []admissionv1.Variable
	Validations                         []admissionv1.Validation
	AuditAnnotations                    []admissionv1.AuditAnnotation
}

// Shape is where a policy applies, and to what effect. files/policy/index.yaml explains the fields.
type Shape struct {
	Suffix            string
	Operations        []admissionv1.OperationType
	Resources         []string
	FailurePolicy     admissionv1.FailurePolicyType
	ValidationActions []admissionv1.ValidationAction
	BindingMatch      admissionv1.MatchResources
}

// For returns the policy as the template nodeward.files renders it for these usernames and,
// if it has the action of `unlisted`, for all others but the spared. Both lists are in order.
func (p Policy) For(usernames, spared []string) Policy {
	literal := func(list []string) string {
		text, _ := json.MarshalIndent(append([]string{}, list...), "", "  ") // Strings always marshal.
		return string(text)
	}
	if len(spared) > 0 {
		p.MatchConditions = p.UnlistedConditions
	}
	p.MatchConditions = slices.Clone(p.MatchConditions)
	for i, condition := range p.MatchConditions {
		p.MatchConditions[i].Expression = strings.NewReplacer("ACCOUNTS", literal(usernames), "OTHERS", literal(spared)).Replace(condition.Expression)
	}
	return p
}

// Chart is the one that this command was built with.
type Chart struct {
	AppVersion                            string
	Enforcing, Auditing, Kubelets         Policy
	Objects, PodDeletion, ObjectsAuditing Policy
	Profiles                              Profiles
}

// Load reads the embedded files.
func Load() (Chart, error) {
	var c Chart
	var metadata struct{ AppVersion string }
	var index struct{ Enforce, Audit, Objects, PodDeletion, ObjectsAudit, Kubelets ruleFiles }
	if err := errors.Join(read("chart/Chart.yaml", &metadata), read("chart/files/policy/index.yaml", &index)); err != nil {
		return c, err
	}
	c.AppVersion = metadata.AppVersion
	var err error
	c.Profiles, err = loadProfiles()
	return c, errors.Join(
		err,
		index.Enforce.load(&c.Enforcing),
		index.Audit.load(&c.Auditing),
		index.Objects.load(&c.Objects),
		index.PodDeletion.load(&c.PodDeletion),
		index.ObjectsAudit.load(&c.ObjectsAuditing),
		index.Kubelets.load(&c.Kubelets),
	)
}

// DefaultValues returns the text of the chart's values.yaml.
func DefaultValues() ([]byte, error) { return fs.ReadFile(manifests.FS(), "chart/values.yaml") }

func read[T any](path string, into *T) error {
	data, err := fs.ReadFile(manifests.FS(), path)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}

// ruleFiles names the files that make up each field of one policy.
type ruleFiles struct {
	Shape
	MatchConditions, UnlistedConditions, Variables, Validations, AuditAnnotations []string
}

func (f ruleFiles) load(into *Policy) error {
	into.Shape = f.Shape
	return errors.Join(join(f.MatchConditions, &into.MatchConditions), join(f.UnlistedConditions, &into.UnlistedConditions), join(f.Variables, &into.Variables),
		join(f.Validations, &into.Validations), join(f.AuditAnnotations, &into.AuditAnnotations))
}

// join reads the files as the template nodeward.files renders them.
func join[T any](names []string, into *[]T) error {
	var text []byte
	for _, name := range names {
		data, err := fs.ReadFile(manifests.FS(), "chart/files/policy/"+name+".yaml")
		if err != nil {
			return err
		}
		text = append(text, data...)
	}
	return yaml.Unmarshal(bytes.ReplaceAll(text, []byte("variables."), []byte("dyn(variables).")), into)
}
