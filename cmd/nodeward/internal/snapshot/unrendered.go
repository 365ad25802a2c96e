package snapshot

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A template can be valid YAML. If the scan took it for a manifest, it would judge other service accounts and
// permissions than those that get installed. The functions in this file look for the signs of a template.

// problem continues the sentence "The object is not rendered yet, because".
type problem string

const noProblem problem = ""

func placeholder(text string) problem {
	if text == "" {
		return noProblem
	}
	return problem(fmt.Sprintf("it contains %q", text))
}

// variable matches what a shell, Kustomize, Helm, Jinja or a person would replace.
var variable = regexp.MustCompile(`\$[{(\w]|\{[{%]|<.*>|__\w+__`)

func variableIn(values ...string) problem {
	if i := slices.IndexFunc(values, variable.MatchString); i >= 0 {
		return placeholder(values[i])
	}
	return noProblem
}

// invalidName finds a value that cannot be the name of a namespace, a service account, a Secret or a ConfigMap.
func invalidName(names ...string) problem {
	for _, name := range names {
		if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
			return placeholder(name)
		}
	}
	return noProblem
}

func missing(value, field string) problem {
	if value == "" {
		return problem("its required field " + field + " is empty")
	}
	return noProblem
}

func missingName(object metav1.ObjectMeta) problem {
	return missing(object.Name+object.GenerateName, "metadata.name")
}

func problemInRole(object metav1.ObjectMeta, rules []rbacv1.PolicyRule) problem {
	found := missingName(object)
	for i, rule := range rules {
		found = cmp.Or(found, variableIn(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs, rule.ResourceNames)...))
		if len(rule.Verbs) == 0 {
			found = cmp.Or(found, missing("", fmt.Sprintf("rules[%d].verbs", i)))
		}
	}
	return found
}

func problemInBinding(object metav1.ObjectMeta, role rbacv1.RoleRef, subjects []rbacv1.Subject) problem {
	found := cmp.Or(missingName(object), missing(role.Name, "roleRef.name"), variableIn(role.Kind, role.Name))
	for i, s := range subjects {
		field := fmt.Sprintf("subjects[%d].", i)
		found = cmp.Or(found, missing(s.Kind, field+"kind"), missing(s.Name, field+"name"), variableIn(s.Kind, s.Name))
		if s.Kind == rbacv1.ServiceAccountKind {
			found = cmp.Or(found, invalidName(s.Namespace, s.Name))
		}
	}
	return found
}
