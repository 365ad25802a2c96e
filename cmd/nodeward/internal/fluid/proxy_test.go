package fluid

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestUsesProxy(t *testing.T) {
	proxy := corev1.EnvVar{Name: "HTTPS_PROXY", Value: "http://proxy.example.com"}
	noProxy := func(value string) corev1.EnvVar { return corev1.EnvVar{Name: "NO_PROXY", Value: value} }
	for name, c := range map[string]struct {
		env  []corev1.EnvVar
		want bool
	}{
		"no proxy":                  {nil, false},
		"a proxy":                   {[]corev1.EnvVar{proxy}, true},
		"another network is exempt": {[]corev1.EnvVar{proxy, noProxy("192.168.0.0/16")}, true},
		"the node is exempt":        {[]corev1.EnvVar{proxy, noProxy("10.0.0.0/8")}, false},
		"a variable extends itself": {[]corev1.EnvVar{proxy, noProxy("10.0.0.0/8"), noProxy("$(NO_PROXY),x")}, false},
	} {
		require.Equal(t, c.want, UsesProxy(corev1.Container{Env: c.env}, "10.1.2.3"), name)
	}
}
