package rig

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Interference handles a request in the proxy's place; next is the real API server.
type Interference func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy stands between a client and the real API server, to delay or lose requests.
type Proxy struct {
	*httptest.Server
	interference atomic.Pointer[Interference]
}

// Interpose routes the sidecar's requests through a new proxy, from the sidecar's next launch on.
func (s *Sidecar) Interpose(t T) *Proxy {
	p := NewProxy(t, rest.AnonymousClientConfig(s.Upstream))
	s.Upstream.Host = p.URL
	s.Upstream.CAData = p.ClientConfig().CAData
	return p
}

// ClientConfig returns the configuration of a client with no credential.
func (p *Proxy) ClientConfig() *rest.Config {
	return &rest.Config{Host: p.URL, TLSClientConfig: rest.TLSClientConfig{CAData: CertificatePEM(p.Certificate().Raw)}}
}

// NewProxy returns a proxy that forwards requests to upstream, and adds the credential of upstream if there is one.
func NewProxy(t T, upstream *rest.Config) *Proxy {
	next := httputil.NewSingleHostReverseProxy(Must(url.Parse(upstream.Host))(t))
	next.Transport = Must(rest.TransportFor(upstream))(t)
	next.FlushInterval = -1
	next.ErrorLog = log.New(io.Discard, "", 0)
	p := &Proxy{}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The proxy reads the whole body first. A client stops sending when it gets an early 401, and the proxy would
		// not finish its response while it waits for the rest of the body.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if interfere := p.interference.Load(); interfere != nil && *interfere != nil {
			(*interfere)(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	p.EnableHTTP2 = true
	p.Config.ErrorLog = next.ErrorLog
	p.StartTLS()
	t.Cleanup(func() {
		p.CloseClientConnections()
		p.Close()
	})
	return p
}

// Interfere hands all later requests to interference. With nil, the proxy forwards them unchanged.
func (p *Proxy) Interfere(interference Interference) {
	p.interference.Store(&interference)
}

// IsWrite reports whether the request is a patch other than a dry run.
func IsWrite(r *http.Request) bool {
	return r.Method == http.MethodPatch && !strings.Contains(r.URL.RawQuery, "dryRun")
}

// HoldWrite blocks the next patch that is not a dry run. The channel arrived is closed when that patch reaches the
// proxy, and release forwards the patch to the API server.
func (p *Proxy) HoldWrite() (arrived <-chan struct{}, release func()) {
	blocked := make(chan struct{})
	released := make(chan struct{})
	var sawWrite atomic.Bool
	p.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if IsWrite(r) && !sawWrite.Swap(true) {
			close(blocked)
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	return blocked, func() { close(released) }
}
