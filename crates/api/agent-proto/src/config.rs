use std::path::Path;

/// The text of an `OPENSSL_CONF` file that loads the provider at `module`, an absolute UTF-8 path.
///
/// The file replaces the system's, so it also has the sections that the `openssl` commands expect.
pub fn openssl_config(module: &Path) -> String {
    format!(
        r#"openssl_conf = openssl_init
nodejs_conf = openssl_init
extensions = key_identifiers

[openssl_init]
providers = providers
alg_section = algorithms

[providers]
default = default_provider
quorate = quorate_provider

[default_provider]
activate = 1

[quorate_provider]
module = {module}
activate = 1

[algorithms]
# Only reference files go to Quorate; every other key stays with OpenSSL.
# The second clause lets OpenSSL 4 sign CMS with an Ed25519 reference.
default_properties = "?provider!=quorate,?quorate.relay=yes"

# The rest serves `openssl req` and `openssl x509`.
[req]
distinguished_name = req_distinguished_name
x509_extensions = v3_ca
string_mask = utf8only

[req_distinguished_name]
countryName = Country (two letters)
stateOrProvinceName = State or province
localityName = Locality
organizationName = Organization
commonName = Common name

[v3_req]
basicConstraints = CA:false
keyUsage = digitalSignature, keyEncipherment

[v3_ca]
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid:always, issuer
basicConstraints = critical, CA:true

[key_identifiers]
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid, issuer
"#,
        module = quoted(&module.to_string_lossy())
    )
}

/// Inside quotes OpenSSL expands nothing, not even `\n`, so a line break steps outside them.
fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{}\"", escaped.replace('\n', r#""\n""#).replace('\r', r#""\r""#))
}
