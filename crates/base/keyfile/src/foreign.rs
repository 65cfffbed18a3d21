//! Formats that are recognised and not read, each with the way to one that is.

use crate::Error;

/// How a format shows itself.
enum Mark {
    Start(&'static [u8]),
    Text(&'static str),
}

use Mark::{Start, Text};

const PGP: &str = "GnuPG exports RSA keys by way of a certificate: run `gpgsm --generate-key | gpgsm \
                   --import`, choose the existing key and have it self-signed, then pipe in `gpgsm \
                   --export-secret-key-p8 SUBJECT`";
const NO_WAY: &str = "its program has no command that exports it, so import the file that it was \
                      made from, or make a new key with `quorate key create`";
const CANNOT_LEAVE: &str =
    "such a key cannot leave its device; make a new one with `quorate key create`";

const FORMATS: &[(&[Mark], &str, &str)] = &[
    (
        &[Start(b"\xfe\xed\xfe\xed"), Start(b"\xce\xce\xce\xce")],
        "a Java keystore in a format older than PKCS#12",
        "convert it with `keytool -importkeystore -srckeystore FILE -destkeystore key.p12 \
         -deststoretype PKCS12`",
    ),
    (
        &[Start(b"\0\0\0\x01\0\0\0\x14"), Start(b"\0\0\0\x02\0\0\0\x14")],
        "a Bouncy Castle keystore",
        "convert it with `keytool -importkeystore -srckeystore FILE -srcstoretype BKS -providerpath \
         bcprov.jar -providerclass org.bouncycastle.jce.provider.BouncyCastleProvider \
         -destkeystore key.p12 -deststoretype PKCS12`",
    ),
    (
        &[Text("-----BEGIN PGP PRIVATE KEY"), Start(b"\x94"), Start(b"\x95"), Start(b"\xc5")],
        "an OpenPGP secret key",
        PGP,
    ),
    (
        &[Text("(private-key"), Text("(protected-private-key"), Text("private-key(3:")],
        "a key of gpg-agent's",
        PGP,
    ),
    (
        &[Text("---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----")],
        "a key in ssh.com's format",
        "convert it with `puttygen FILE -O private-openssh -o key`",
    ),
    (&[Start(b"SSH PRIVATE KEY FILE FORMAT 1.1")], "a key of SSH protocol 1", NO_WAY),
    (
        &[
            Start(b"\0\0\0\x07ssh-rsa"),
            Start(b"\0\0\0\x0bssh-ed25519"),
            Start(b"\0\0\0\x13ecdsa-sha2-"),
        ],
        "a Dropbear key",
        "convert it with `dropbearconvert dropbear openssh FILE key`",
    ),
    (
        &[Text("Private-key-format: v1.")],
        "a DNSSEC key in BIND's format",
        "convert it with `softhsm2-keyconv --in FILE --out key.pem`",
    ),
    (
        &[Start(b"SQLite format 3\0")],
        "an SQLite database, as NSS and Firefox keep keys in",
        "export the key with `pk12util -d FOLDER -n NICKNAME -o key.p12`",
    ),
    (
        &[Start(b"kych")],
        "a macOS keychain",
        "export the key with `security export -k FILE -t identities -f pkcs12 -o key.p12`",
    ),
    (
        &[
            Start(b"RSA2"),
            Start(b"RSA3"),
            Start(b"ECS2"),
            Start(b"ECS4"),
            Start(b"ECK2"),
            Start(b"ECK4"),
        ],
        "a key blob of Windows CNG",
        "convert it in PowerShell with `[Security.Cryptography.CngKey]::Import($bytes, \
         'PRIVATEBLOB').Export('PKCS8_PRIVATEKEY')`, or export the key with `Export-PfxCertificate`",
    ),
    (
        &[Text("\"protected\":"), Text("eyJhbGciOiJQQkVTMi")],
        "a JWK that is encrypted as a JWE",
        "pipe it in: `step crypto jwe decrypt < FILE | quorate key import NAME -`",
    ),
    (
        &[Text("ENCRYPTED SIGSTORE PRIVATE KEY"), Text("ENCRYPTED COSIGN PRIVATE KEY")],
        "a key in cosign's own encryption",
        NO_WAY,
    ),
    (
        &[Text("minisign encrypted secret key"), Text("signify secret key")],
        "a minisign or signify key",
        NO_WAY,
    ),
    (&[Start(b"== ed25519v1-secret")], "a Tor key, which has no Ed25519 seed", NO_WAY),
    (
        &[Text("TSS2 PRIVATE KEY"), Text("TSS2 KEY BLOB")],
        "a key that is bound to a TPM",
        CANNOT_LEAVE,
    ),
    (&[Text("PKCS#11 PROVIDER URI")], "a pointer to a key on a PKCS#11 token", CANNOT_LEAVE),
    (
        &[Text("$ANSIBLE_VAULT;")],
        "encrypted with Ansible Vault",
        "pipe it in: `ansible-vault view FILE | quorate key import NAME -`",
    ),
    (
        &[Text("ENC[AES256_GCM,")],
        "encrypted with sops",
        "pipe it in: `sops --decrypt FILE | quorate key import NAME -`",
    ),
    (
        &[Text("-----BEGIN PGP MESSAGE"), Start(b"\x8c\x0d\x04")],
        "encrypted with OpenPGP",
        "pipe it in: `gpg --decrypt FILE | quorate key import NAME -`",
    ),
    (
        &[Start(b"Salted__"), Start(b"U2FsdGVkX1")],
        "encrypted with `openssl enc`",
        "pipe it in: `openssl enc -d -in FILE | quorate key import NAME -`, with the options that \
         encrypted it",
    ),
    (&[Start(b"PK\x03\x04")], "a ZIP archive", "take the key out with `unzip FILE`"),
    (
        &[Start(b"\x1f\x8b")],
        "compressed with gzip",
        "unpack it with `gunzip FILE` or `tar -xf FILE`",
    ),
    (
        &[Text("\nprivateExponent:"), Text("\npriv:")],
        "a key's numbers as `openssl -text -noout` prints them",
        "give the file that they came from, or write it again with `openssl pkey -in FILE`",
    ),
];

/// The format of a file in which no key was found.
pub(crate) fn recognise(bytes: &[u8], text: &str) -> Option<Error> {
    find(bytes, text, 1)
}

/// The same for one of many strings, among which a short mark would occur by chance.
pub(crate) fn recognise_surely(bytes: &[u8], text: &str) -> Option<Error> {
    find(bytes, text, 4)
}

fn find(bytes: &[u8], text: &str, min_len: usize) -> Option<Error> {
    let shows = |mark: &Mark| match mark {
        Start(start) => start.len() >= min_len && bytes.starts_with(start),
        Text(part) => text.contains(part),
    };
    let (_, format, convert) = FORMATS.iter().find(|(marks, ..)| marks.iter().any(shows))?;
    Some(Error::Foreign { format, convert })
}
