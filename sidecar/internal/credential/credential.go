// Package credential generates and stores the kubeconfig that Fluid loads. Fluid reads the file only once, so the
// credential must stay valid across restarts and upgrades of the sidecar, and its certificates must not expire.
package credential

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// credential is stored in the state directory. It gives access only to the sidecar's kubeconfig port on this node, and
// only until the next boot.
type credential struct {
	// CACert is the certificate that the kubeconfig trusts, in DER form.
	CACert []byte `json:"caCert"`
	// CAKey is the private key of CACert, in SEC 1 DER form.
	CAKey []byte `json:"caKey"`
	// Token is the bearer token in the kubeconfig.
	Token string `json:"token"`
	// Address is the HOST:PORT that the kubeconfig points to.
	Address string `json:"address"`
	// Issued is when any of the other fields last changed.
	Issued time.Time `json:"issued"`
}

// alwaysValidCertificate returns a template that is valid at any time, so that a wrong clock cannot break mounts.
func alwaysValidCertificate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
	}
}

func generate() (credential, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return credential{}, err
	}
	ca := alwaysValidCertificate("nodeward CA")
	ca.IsCA = true
	ca.BasicConstraintsValid = true
	ca.KeyUsage = x509.KeyUsageCertSign
	c := credential{Token: rand.Text()}
	if c.CACert, err = x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key); err != nil {
		return credential{}, err
	}
	c.CAKey, err = x509.MarshalECPrivateKey(key)
	return c, err
}

// serverCertificate signs a certificate for host. It fails if c is not usable.
func (c credential) serverCertificate(host string) (tls.Certificate, error) {
	if c.Token == "" {
		return tls.Certificate{}, errors.New("the stored token is empty")
	}
	ca, err := x509.ParseCertificate(c.CACert)
	if err != nil {
		return tls.Certificate{}, err
	}
	caKey, err := x509.ParseECPrivateKey(c.CAKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf := alwaysValidCertificate("nodeward")
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	leaf.IPAddresses = []net.IP{net.ParseIP(host)}
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

func (c credential) kubeconfig() ([]byte, error) {
	const name = "nodeward"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   "https://" + c.Address,
			CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.CACert}),
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: c.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
