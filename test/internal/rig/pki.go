package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// authority signs the cluster's certificates.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  []byte
}

func certificateTemplate(subject pkix.Name) *x509.Certificate {
	return &x509.Certificate{
		Subject:   subject,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
	}
}

// CertificatePEM encodes a certificate.
func CertificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func newAuthority(t T) authority {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	ca := certificateTemplate(pkix.Name{CommonName: "test cluster"})
	ca.IsCA = true
	ca.BasicConstraintsValid = true
	ca.KeyUsage = x509.KeyUsageCertSign
	der := Must(x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key))(t)
	return authority{cert: Must(x509.ParseCertificate(der))(t), key: key, pem: CertificatePEM(der)}
}

func (a authority) issue(t T, user, group string, addresses ...net.IP) (certPEM, keyPEM []byte) {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	leaf := certificateTemplate(pkix.Name{CommonName: user, Organization: []string{group}})
	leaf.IPAddresses = addresses
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	der := Must(x509.CreateCertificate(rand.Reader, leaf, a.cert, key.Public(), a.key))(t)
	return CertificatePEM(der), Must(keyutil.MarshalPrivateKeyToPEM(key))(t)
}
