package identity

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// Identity is the sidecar's node-bound token.
type Identity struct {
	// file is empty for a token that stands in the kubeconfig itself.
	file string

	mu      sync.Mutex
	token   string
	claims  Claims
	failing bool
}

// Load reads the credential in kubeconfig, or the pod's own if that is empty,
// and returns a client configuration that follows its rotation.
func Load(kubeconfig, nodeName string) (*Identity, *rest.Config, error) {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, nil, err
	}
	if err := refuseOtherCredentials(config); err != nil {
		return nil, nil, err
	}
	id := &Identity{file: config.BearerTokenFile, token: strings.TrimSpace(config.BearerToken)}
	if id.file != "" {
		if id.token, err = readToken(id.file); err != nil {
			return nil, nil, err
		}
	}
	if id.claims, err = parse(id.token, nodeName); err != nil {
		return nil, nil, err
	}
	config = rest.AnonymousClientConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{id: id, next: next} })
	return id, config, nil
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("%w: %s, or pass --kubeconfig", err, useProjected)
		}
		return config, nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return config, nil
}

// refuseOtherCredentials rejects whatever the API server would believe in
// place of the token.
func refuseOtherCredentials(config *rest.Config) error {
	switch {
	case config.CertFile != "" || len(config.CertData) > 0:
		return errors.New("the kubeconfig holds a client certificate, as a kubelet's does; " + notKubelet + ": " + useProjected)
	case config.ExecProvider != nil || config.AuthProvider != nil:
		return errors.New("the kubeconfig runs a credential plugin, as a kubelet's does on EKS and GKE; " + notKubelet + ": " + useProjected)
	case config.Impersonate.UserName != "" || len(config.Impersonate.Groups) > 0:
		return errors.New("the kubeconfig impersonates another identity; " + notKubelet + ": remove `as` and `as-groups`")
	case config.BearerToken == "" && config.BearerTokenFile == "":
		return errors.New("the kubeconfig holds no token, or its server is not https: " + useProjected)
	}
	return nil
}

func readToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	return strings.TrimSpace(string(data)), nil
}

// Claims describes the token in use.
func (id *Identity) Claims() Claims {
	_, claims := id.current()
	return claims
}

// current reads the file every time, which costs microseconds, and falls back
// on the last good token while the file is unusable.
func (id *Identity) current() (string, Claims) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.file != "" {
		err := id.reload()
		if err != nil && !id.failing {
			klog.ErrorS(err, "The token file is unusable; keeping the last good token")
		}
		id.failing = err != nil
	}
	return id.token, id.claims
}

func (id *Identity) reload() error {
	token, err := readToken(id.file)
	if err != nil || token == id.token {
		return err
	}
	claims, err := parse(token, id.claims.Node)
	if err != nil {
		return err
	}
	id.token, id.claims = token, claims
	return nil
}

// transport signs requests. Unlike client-go's, it answers a 401 by reading
// the token again and, if that has changed, repeating the request.
type transport struct {
	id   *Identity
	next http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	used, _ := t.id.current()
	resp, err := t.next.RoundTrip(signed(req, used))
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	fresh, _ := t.id.current()
	if fresh == used {
		return resp, nil
	}
	_ = resp.Body.Close() // The 401 is superseded.
	again := signed(req, fresh)
	if req.GetBody != nil {
		if again.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(again)
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func signed(req *http.Request, token string) *http.Request {
	req = utilnet.CloneRequest(req)
	req.Header.Set("Authorization", "Bearer "+token)
	return req
}
