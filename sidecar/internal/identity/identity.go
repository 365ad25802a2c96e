package identity

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/oauth2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"
)

// Identity is the sidecar's node-bound token.
type Identity struct {
	// tokens returns the last valid token while the token file is unusable.
	tokens oauth2.TokenSource
}

// Load reads the credential from kubeconfig, or uses the pod's own if kubeconfig is empty. The client configuration
// that it returns always sends the current token.
func Load(kubeconfig, nodeName string) (*Identity, *rest.Config, error) {
	config, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, nil, err
	}
	if err := refuseOtherCredentials(config); err != nil {
		return nil, nil, err
	}
	source := &boundToken{file: config.BearerTokenFile, token: config.BearerToken, node: nodeName}
	id := &Identity{tokens: transport.NewCachedTokenSource(source)}
	if _, err := id.tokens.Token(); err != nil {
		return nil, nil, err
	}
	// From now on accept only tokens for the same node, even if nodeName is empty.
	source.node = id.Claims().Node
	config = rest.AnonymousClientConfig(config)
	config.Wrap(transport.TokenSourceWrapTransport(id.tokens))
	return id, config, nil
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("cannot load the pod's own credential (%w). %s, or pass --kubeconfig",
				err, useProjectedToken)
		}
		return config, nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("cannot load the file given by --kubeconfig: %w", err)
	}
	return config, nil
}

// refuseOtherCredentials rejects a configuration that could make the API server see another identity than the token's.
func refuseOtherCredentials(config *rest.Config) error {
	switch {
	case config.CertFile != "" || len(config.CertData) > 0:
		return errors.New("the kubeconfig has a client certificate, as a kubelet's does. " +
			whyNotKubelet + ". " + useProjectedToken)
	case config.ExecProvider != nil || config.AuthProvider != nil:
		return errors.New("the kubeconfig runs a credential plugin, as a kubelet's does on EKS and GKE. " +
			whyNotKubelet + ". " + useProjectedToken)
	case config.Impersonate.UserName != "" || len(config.Impersonate.Groups) > 0:
		return errors.New("the kubeconfig impersonates another identity, which may be a kubelet's. " +
			whyNotKubelet + ". Remove `as` and `as-groups` from the kubeconfig")
	case config.BearerToken == "" && config.BearerTokenFile == "":
		return errors.New("the kubeconfig has no token, or its server's address does not start with https. " +
			useProjectedToken)
	}
	return nil
}

// Claims describes the token in use.
func (id *Identity) Claims() Claims {
	// Neither call can fail. Load has cached a valid token, and only another valid token replaces it.
	token, _ := id.tokens.Token()
	claims, _ := parse(token.AccessToken, "")
	return claims
}

// boundToken is a token source that accepts only a token that is bound to the node. It sets no expiry, so a token file
// is read again for every request. That takes only microseconds.
type boundToken struct {
	// file is the path of the token. If file is empty, token is used instead.
	file  string
	token string
	// node is the node to which the token must be bound. When empty, any node is accepted.
	node string
}

func (b *boundToken) Token() (*oauth2.Token, error) {
	text := b.token
	if b.file != "" {
		data, err := os.ReadFile(b.file)
		if err != nil {
			return nil, fmt.Errorf("cannot read the service account token: %w", err)
		}
		text = string(data)
	}
	token := &oauth2.Token{AccessToken: strings.TrimSpace(text)}
	_, err := parse(token.AccessToken, b.node)
	return token, err
}
