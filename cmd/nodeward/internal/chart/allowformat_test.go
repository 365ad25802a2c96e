package chart

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
)

// These tests fail if a file that must repeat the lists of files/allow.yaml disagrees with it.

func fieldsOfAllow() []string {
	names := []string{"cordon"}
	for _, list := range format().allLists() {
		names = append(names, list.Name)
	}
	return names
}

func TestTheStructHasEveryListOfAllow(t *testing.T) {
	var inStruct []string
	for field := range reflect.TypeFor[Allow]().Fields() {
		inStruct = append(inStruct, field.Tag.Get("json"))
	}
	require.ElementsMatch(t, fieldsOfAllow(), inStruct, "list A is from files/allow.yaml, and list B from chart.Allow")
}

func TestTheSchemaHasEveryListOfAllow(t *testing.T) {
	type property struct {
		Ref string `json:"$ref"`
	}
	type agent struct {
		Properties struct {
			Allow struct{ Properties map[string]property }
		}
	}
	var schema struct {
		Properties struct {
			Agents struct{ AdditionalProperties agent }
		}
	}
	require.NoError(t, readYAML("chart/values.schema.json", &schema))
	properties := schema.Properties.Agents.AdditionalProperties.Properties.Allow.Properties

	for _, list := range format().allLists() {
		assert.Equal(t, "#/definitions/patterns", properties[list.Name].Ref,
			"values.schema.json must describe allow.%s, with this $ref", list.Name)
	}
	for name := range properties {
		assert.Contains(t, fieldsOfAllow(), name, "values.schema.json has a list that files/allow.yaml lacks")
	}
}

func TestThePolicyFindsTheChangesOfEveryListOfAllow(t *testing.T) {
	embedded, err := Load()
	require.NoError(t, err)
	expressions := map[string]string{}
	for _, variable := range embedded.Enforcing.Variables {
		expressions[variable.Name] = strings.ReplaceAll(variable.Expression, "dyn(variables).", "variables.")
	}

	for _, list := range AuditedLists() {
		assert.NotEmpty(t, expressions[list.Variable], "account-variables.yaml needs the variable %s", list.Variable)
		assert.Regexp(t, `variables\.`+list.Variable+`\.map\(\w+, '`+list.Word+` ' \+ \w+\)`, expressions["changes"],
			"the variable `changes` needs the term variables.%s.map(k, '%s ' + k)", list.Variable, list.Word)
	}
	assert.Equal(t, len(AuditedLists()), strings.Count(expressions["changes"], "variables."),
		"the variable `changes` must have exactly one term for each list in files/allow.yaml that has a variable")
}

func TestEveryListOfKeysIsAudited(t *testing.T) {
	embedded, err := Load()
	require.NoError(t, err)
	annotations := embedded.Auditing.AuditAnnotations
	for _, list := range format().KeyLists {
		want := admissionv1.AuditAnnotation{
			Key:             list.AuditKey,
			ValueExpression: "dyn(variables)." + list.Variable + ".join(',')",
		}
		assert.Contains(t, annotations, want, "the list %s needs a variable and an auditKey", list.Name)
	}

	var keys []string
	for _, annotation := range annotations {
		assert.False(t, slices.Contains(keys, annotation.Key), "two audit annotations have the key %s", annotation.Key)
		keys = append(keys, annotation.Key)
	}
}

// The policy compares a change with an entry as plain text. If one word started another, as "label" starts
// "label value", the entry * of one list would cover the changes of the other.
func TestNoWordOfAllowStartsAnother(t *testing.T) {
	lists := format().allLists()
	for i, list := range lists {
		for j, other := range lists {
			if i != j && strings.HasPrefix(other.Word+" ", list.Word+" ") {
				t.Errorf("the word of %s starts the word of %s", list.Name, other.Name)
			}
		}
	}
}
