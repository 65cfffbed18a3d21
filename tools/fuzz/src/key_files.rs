//! Private keys, public keys and certificates, in every format that is imported.

use base64ct::{Base64, Encoding};
use quorate_keyfile::{self as keyfile, ssh};
use quorate_wire::Identity;

use crate::files::{made_by, sample, scratch};

const PASSWORD: &[u8] = b"secret";

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = made_by(
        r#"for type in RSA 'EC -pkeyopt ec_paramgen_curve:P-256' X25519 ED25519; do
            key=${type%% *}
            openssl genpkey -algorithm $type -out $key
            openssl pkey -in $key -pubout -out $key.pub
        done
        openssl ecparam -genkey -name secp384r1 -out p384
        ssh-keygen -q -t ecdsa -b 384 -N '' -C '' -f id_p384
        cheap='-passout pass:secret -iter 1'
        openssl pkcs8 -topk8 -in EC $cheap -out pbes2
        openssl pkcs8 -topk8 -in EC $cheap -v1 PBE-SHA1-3DES -out pbe
        openssl pkey -in RSA -traditional -out pkcs1
        openssl pkey -in EC -traditional -out sec1
        openssl pkey -in EC -traditional -aes128 -passout pass:secret -out dek
        openssl req -x509 -key ED25519 -subj /CN=ca -out ca
        openssl req -x509 -key EC -CA ca -CAkey ED25519 -subj /CN=www -out leaf \
            -addext subjectAltName=URI:spiffe://example.org/www -addext basicConstraints=CA:false
        cat EC leaf ca > bundle
        openssl pkcs12 -export -in bundle $cheap -out p12
        openssl pkcs12 -export -in bundle $cheap -nomac -keypbe NONE -certpbe NONE -out bare.p12
        for type in ed25519 ecdsa rsa; do
            ssh-keygen -q -t $type -N '' -C '' -f id_$type
            ssh-keygen -q -s id_ed25519 -I id -n user id_$type.pub
            cut -d' ' -f2 id_$type-cert.pub | base64 -d > id_$type.blob
        done
        ssh-keygen -q -t ed25519 -N secret -a 1 -C '' -f locked
        key=$(openssl rand -base64 32)
        printf '[Interface]\nPrivateKey = %s\n[Peer]\nPublicKey = %s\n' $key $key > wg.conf"#,
    );
    seeds.push(sample("crates/cli/quorate/tests/e2e/operations/samples/backup-v1/ann"));
    let unarmoured = seeds.iter().flat_map(|seed| keyfile::read_blocks(seed).unwrap());
    let unarmoured: Vec<_> = unarmoured.map(|der| der.to_vec()).collect();
    seeds.push(unarmoured[..2].concat());
    [seeds, unarmoured].concat()
}

pub fn check(bytes: &[u8]) {
    if let Ok(file) = keyfile::read(bytes, None) {
        let again = keyfile::read(bytes, Some(PASSWORD)).expect("a needless password is ignored");
        assert_eq!(again.chain, file.chain);
    } else if !String::from_utf8_lossy(bytes).contains("OPENSSH") {
        // With bcrypt, the fuzzer would spend its time on rounds.
        let _ = keyfile::read(bytes, Some(PASSWORD));
    }
    let certificates = keyfile::read_certificates(bytes).unwrap_or_default();
    if let Ok(keyfile::PeerKey::Spki(key)) = keyfile::read_public(bytes) {
        let _ = keyfile::chain_for(&key, &certificates);
    }
    let _ = keyfile::password_from_file(bytes);
    let _ = Identity::parse(bytes, "identity.pem".as_ref());
    check_ssh(bytes);
    // Few mutations of base64 leave the structure under it whole.
    if bytes.starts_with(b"openssh-key") {
        let _ = keyfile::read(armour("OPENSSH PRIVATE KEY", bytes).as_bytes(), None);
    } else if bytes.starts_with(&[0x30]) {
        let svid = scratch("svid", armour("CERTIFICATE", bytes).as_bytes());
        let _ = Identity::load_svid(&svid, &svid);
    }
}

fn check_ssh(bytes: &[u8]) {
    if let Ok(key) = ssh::read_public(bytes) {
        let line = key.to_openssh().unwrap();
        assert_eq!(ssh::read_public(line.as_bytes()).unwrap().key_data(), key.key_data());
    }
    if let Some(certificate) = ssh::Certificate::from_blob(bytes) {
        assert!(certificate.key.len() < bytes.len());
    }
    if str::from_utf8(bytes).is_ok_and(|text| text.contains("-cert-")) {
        let _ = ssh::Certificate::read_all(&scratch("certificates", bytes));
    }
}

fn armour(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", Base64::encode_string(der))
}
