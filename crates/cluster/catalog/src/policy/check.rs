//! Tells a message's kind, and hands it to that kind's rules.

use super::{Issuance, Kind, Policy, Scheme, Verdict, jwt, ssh, tls, x509};

/// A certificate with 1,000 long names fits.
const MAX_LEN: usize = 64 << 10;
/// Some 300,000 entries.
const MAX_CRL_LEN: usize = 16 << 20;

impl Policy {
    /// Whether `message` may be signed in this way at the Unix time `now`. It gives the record to
    /// keep, which a TLS handshake has not, or else the rule that is broken.
    pub fn check(
        &self,
        message: &[u8],
        scheme: Scheme,
        now: u64,
    ) -> Result<Option<Issuance>, String> {
        let kind = self.kind_of(message)?;
        let max_len = if kind == Kind::Crl { MAX_CRL_LEN } else { MAX_LEN };
        if message.len() > max_len {
            return Err(format!("a message of the kind {kind} has at most {} KiB", max_len >> 10));
        }
        scheme.check_strength()?;
        match kind {
            Kind::X509 => x509::certificate::check(self, message, scheme, now).map(Some),
            Kind::Crl => x509::crl::check(self, message, scheme, now).map(Some),
            Kind::Ocsp => x509::ocsp::check(self, message, now).map(Some),
            Kind::Ssh => ssh::check(self, message, scheme, now).map(Some),
            Kind::Tls => tls::check(message, scheme).map(|()| None),
            Kind::Jwt => jwt::check(self, message, scheme, now).map(Some),
        }
    }

    /// The kind follows from the bytes alone, so a message has the same one under every grant.
    fn kind_of(&self, message: &[u8]) -> Verdict<Kind> {
        let kind = (tls::is_handshake(message).then_some(Kind::Tls))
            .or_else(|| x509::kind_of(message))
            .or_else(|| ssh::is_certificate(message).then_some(Kind::Ssh))
            .or_else(|| jwt::is_token(message).then_some(Kind::Jwt));
        let only = || self.kinds();
        match kind {
            Some(kind) if self.allows(kind) => Ok(kind),
            Some(kind) => Err(format!("the message is of the kind {kind}, not --only {}", only())),
            None => Err(format!("the message is not of a kind in --only {}", only())),
        }
    }
}
