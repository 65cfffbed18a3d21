//! The flags of a restricted grant.

use quorate_client::{Policy, Rule};

use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
#[command(next_help_heading = "Restricting what may be signed")]
pub(crate) struct Rules {
    /// Sign only these kinds of message: x509, crl, ocsp, ssh, tls, jwt; or none
    #[arg(long, value_name = "KIND,...")]
    only: Vec<String>,
    /// Names, principals or a token's subject, like *.example.com (one label), **.example.com (any
    /// depth), 10.0.0.0/8, *@example.com or alice
    #[arg(long, value_name = "PATTERN,...")]
    names: Vec<String>,
    /// The longest lifetime, such as 90d
    #[arg(long, value_name = "SPAN")]
    max_life: Vec<String>,
    /// The same for CRLs and OCSP responses [default: 30d, or --max-life if that is less]
    #[arg(long, value_name = "SPAN")]
    max_status_life: Vec<String>,
    /// How far back a message may be dated [default: 1h]
    #[arg(long, value_name = "SPAN")]
    max_backdate: Vec<String>,
    /// Allow CA certificates, with at most this path length. Such a CA can certify any name
    #[arg(long, value_name = "N")]
    max_path_len: Vec<String>,
    /// Extended key usages, which a certificate must then state [default: serverAuth,clientAuth]
    #[arg(long, value_name = "USAGE,...")]
    usages: Vec<String>,
    /// Key usages, which a certificate must then state [default: those of a leaf]
    #[arg(long, value_name = "USAGE,...")]
    key_usages: Vec<String>,
    /// X.509 extensions beyond the usual ones, by name or OID, with any content
    #[arg(long, value_name = "NAME,...")]
    extensions: Vec<String>,
    /// An attribute that a subject may have beside its names; repeat it for more [default: any
    /// place or organisation]
    #[arg(long, value_name = "TYPE=VALUE")]
    subject: Vec<String>,
    /// The types of SSH certificate: user, host [default: user]
    #[arg(long, value_name = "TYPE,...")]
    ssh_types: Vec<String>,
    /// The extensions that an SSH certificate may have, or none [default: ssh-keygen's five]
    #[arg(long, value_name = "NAME,...")]
    ssh_extensions: Vec<String>,
    /// A critical option that an SSH certificate must have; repeat it for more
    #[arg(long, value_name = "NAME[=VALUE]")]
    ssh_options: Vec<String>,
    /// A token's iss
    #[arg(long)]
    issuer: Vec<String>,
    /// What a token's aud may hold
    #[arg(long, value_name = "AUDIENCE,...")]
    audiences: Vec<String>,
    /// Claims beyond the registered ones, with any value
    #[arg(long, value_name = "NAME,...")]
    claims: Vec<String>,
}

impl Rules {
    /// `None` if no flag was given.
    pub(super) fn policy(&self) -> Outcome<Option<Policy>> {
        let given = [
            (Rule::Only, &self.only),
            (Rule::Names, &self.names),
            (Rule::MaxLife, &self.max_life),
            (Rule::MaxStatusLife, &self.max_status_life),
            (Rule::MaxBackdate, &self.max_backdate),
            (Rule::MaxPathLen, &self.max_path_len),
            (Rule::Usages, &self.usages),
            (Rule::KeyUsages, &self.key_usages),
            (Rule::Extensions, &self.extensions),
            (Rule::Subject, &self.subject),
            (Rule::SshTypes, &self.ssh_types),
            (Rule::SshExtensions, &self.ssh_extensions),
            (Rule::SshOptions, &self.ssh_options),
            (Rule::Issuer, &self.issuer),
            (Rule::Audiences, &self.audiences),
            (Rule::Claims, &self.claims),
        ];
        if given.iter().all(|(_, texts)| texts.is_empty()) {
            return Ok(None);
        }
        let rules = given.map(|(rule, texts)| {
            let is_separator = move |c| c == ',' && rule.splits_at_commas();
            (rule, texts.iter().flat_map(move |text| text.split(is_separator)))
        });
        let hint = "`quorate grant add --help` lists the rules";
        Policy::new(rules).map(Some).map_err(|bad| Failure::usage(bad, hint))
    }
}

/// A policy for a table: its kinds, and then its other rules as flags.
pub(super) fn flags(policy: &Policy) -> String {
    let others = policy.rules().filter(|(rule, _)| *rule != Rule::Only);
    let flags = others.map(|(rule, values)| format!(" {rule} {}", values.join(",")));
    policy.kinds() + &String::from_iter(flags)
}
