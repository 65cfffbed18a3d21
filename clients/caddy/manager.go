// Package quoratecaddy lets Caddy serve TLS with a key that a Quorate cluster holds.
//
//	www.example.com {
//		tls {
//			get_certificate quorate /etc/quorate/www.crt /etc/quorate/www.key
//		}
//	}
package quoratecaddy

import (
	"context"
	"crypto"
	"crypto/tls"
	"errors"
	"io"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"quorate"
)

func init() {
	caddy.RegisterModule(Manager{})
}

// Manager gives every handshake of its site one certificate, whose key a Quorate cluster holds.
//
// It is not a certificate loader, because Caddy keeps a loaded certificate's first key across
// reloads, and so would go on using a revoked token.
type Manager struct {
	// The file with the certificate chain, in PEM with the site's own certificate first.
	Certificate string `json:"certificate"`
	// The reference file, from `quorate key reference`.
	Key string `json:"key"`

	pair tls.Certificate
}

// CaddyModule implements [caddy.Module].
func (Manager) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "tls.get_certificate.quorate",
		New: func() caddy.Module { return new(Manager) },
	}
}

// UnmarshalCaddyfile reads:
//
//	get_certificate quorate <certificate_file> <reference_file>
func (m *Manager) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if !d.AllArgs(&m.Certificate, &m.Key) || d.NextBlock(0) {
		return d.Err("quorate takes a certificate file and a reference file, and no block")
	}
	return nil
}

// Provision reads both files, so that a bad one fails the start or the reload. It does not need
// the agent.
func (m *Manager) Provision(ctx caddy.Context) (err error) {
	if m.Certificate == "" || m.Key == "" {
		return errors.New(`both "certificate" and "key" must name a file`)
	}
	expand := caddy.NewReplacer().ReplaceKnown
	if m.pair, err = quorate.LoadX509KeyPair(expand(m.Certificate, ""), expand(m.Key, "")); err != nil {
		return err
	}
	m.pair.PrivateKey = loggingSigner{m.pair.PrivateKey.(crypto.MessageSigner), ctx.Logger()}
	return nil
}

// GetCertificate implements [certmagic.Manager]. It never declines, or Caddy would get a
// certificate of its own, with a whole key on the disk.
func (m *Manager) GetCertificate(context.Context, *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return &m.pair, nil
}

// A loggingSigner reports its failures, since Caddy logs a failed handshake only for debugging.
type loggingSigner struct {
	crypto.MessageSigner
	logger *zap.Logger
}

func (s loggingSigner) Sign(random io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	return s.logged(s.MessageSigner.Sign(random, digest, opts))
}

func (s loggingSigner) SignMessage(random io.Reader, message []byte, opts crypto.SignerOpts) ([]byte, error) {
	return s.logged(s.MessageSigner.SignMessage(random, message, opts))
}

func (s loggingSigner) logged(signature []byte, err error) ([]byte, error) {
	if err != nil {
		s.logger.Error("cannot sign a handshake", zap.Error(err))
	}
	return signature, err
}

var (
	_ certmagic.Manager     = (*Manager)(nil)
	_ caddy.Provisioner     = (*Manager)(nil)
	_ caddyfile.Unmarshaler = (*Manager)(nil)
)
