package fluid

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	corev1 "k8s.io/api/core/v1"
)

// UsesProxy reports whether the container's environment sends HTTPS for its node's address to a proxy.
func UsesProxy(container corev1.Container, hostIP string) bool {
	env := environmentOf(container, hostIP)
	config := httpproxy.Config{
		HTTPSProxy: cmp.Or(env["HTTPS_PROXY"], env["https_proxy"]),
		NoProxy:    cmp.Or(env["NO_PROXY"], env["no_proxy"]),
	}
	proxy, err := config.ProxyFunc()(&url.URL{Scheme: "https", Host: net.JoinHostPort(hostIP, "443")})
	return proxy != nil || err != nil
}

// environmentOf returns the container's variables, with references of the form $(NAME) expanded.
func environmentOf(container corev1.Container, hostIP string) map[string]string {
	env := map[string]string{}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			expanded := variable.Value
			for name, value := range env {
				expanded = strings.ReplaceAll(expanded, "$("+name+")", value)
			}
			env[variable.Name] = expanded
		case from.FieldRef != nil && from.FieldRef.FieldPath == "status.hostIP":
			env[variable.Name] = hostIP
		default:
			// The value is not in the pod's spec. This placeholder counts as a proxy in HTTPS_PROXY, and exempts no
			// address in NO_PROXY.
			env[variable.Name] = "unknown"
		}
	}
	return env
}
