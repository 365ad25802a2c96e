// Package identity checks that the sidecar's credential is a service account token that is bound to its own node, and
// reloads the token when the kubelet rotates it.
package identity

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	useProjectedToken = "Give nodeward its pod's projected service account token, as the chart does"
	whyNotKubelet     = "nodeward refuses a kubelet's credential (group system:nodes), " +
		"because it has all of the kubelet's permissions, is subject to NodeRestriction, " +
		"and is not restricted by nodeward's admission policy"
)

// Claims describes whom a token identifies. The API server verifies the token's signature. The sidecar reads the claims
// only so that it can fail early, with a clear message.
type Claims struct {
	Username string
	// Node is the name of the node to which the token is bound.
	Node   string
	Expiry time.Time
}

// payload is the part of a JSON Web Token that has its claims.
type payload struct {
	Subject    string `json:"sub"`
	Expiry     int64  `json:"exp"`
	Kubernetes struct {
		Node struct {
			Name string `json:"name"`
		} `json:"node"`
	} `json:"kubernetes.io"`
}

// parse returns the claims of a token that is bound to wantNode, or to any node if wantNode is empty. Its errors never
// include the token.
func parse(token, wantNode string) (Claims, error) {
	body, ok := decodePayload(token)
	if !ok || !strings.HasPrefix(body.Subject, "system:serviceaccount:") {
		return Claims{}, errors.New("the credential is not a service account token, and may be a kubelet's. " +
			whyNotKubelet + ". " + useProjectedToken)
	}
	node := body.Kubernetes.Node.Name
	if node == "" {
		return Claims{}, fmt.Errorf("the token of %s is not bound to a node. "+
			"Either the cluster is older than Kubernetes 1.30 and must be upgraded, "+
			"or the token does not belong to a scheduled pod. %s", body.Subject, useProjectedToken)
	}
	if wantNode != "" && node != wantNode {
		return Claims{}, fmt.Errorf(
			"the token is bound to node %q, but --node-name is %q. Set --node-name from the pod's spec.nodeName",
			node, wantNode)
	}
	return Claims{Username: body.Subject, Node: node, Expiry: time.Unix(body.Expiry, 0)}, nil
}

func decodePayload(token string) (body payload, ok bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return body, false
	}
	data, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil {
		return body, false
	}
	err = json.Unmarshal(data, &body)
	return body, err == nil
}
