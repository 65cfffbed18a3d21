//! SSH certificates.

use aws_lc_rs::signature::Ed25519KeyPair;
use base64ct::{Base64, Encoding};
use quorate_types::Hash;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use super::*;

const GRANT: &str = "--only ssh --names alice,deploy-*,*.example.com --max-life 1d";
const SEED: [u8; 32] = [1; 32];
/// What stands between the signed part of a certificate and its 64 bytes of signature.
const SIGNATURE_HEAD: &[u8] = b"\0\0\0\x53\0\0\0\x0bssh-ed25519\0\0\0\x40";

fn authority() -> Option<Folder> {
    let folder = Folder::with("ssh-keygen")?;
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&SEED));
    folder.write("ca", key.to_openssh(LineEnding::LF).unwrap());
    folder.run("chmod 600 ca; ssh-keygen -N '' -t ed25519 -f user");
    Some(folder)
}

fn issue(folder: &Folder, flags: &str) -> Vec<u8> {
    let script =
        format!("ssh-keygen -s ca -I me {flags} user.pub; cut -d' ' -f2 user-cert.pub | base64 -d");
    let whole = folder.run(&script);
    whole[..whole.len() - SIGNATURE_HEAD.len() - 64].to_vec()
}

fn judge(more: &str, message: &[u8]) -> Verdict {
    policy(&format!("{GRANT}{more}")).check(message, Scheme::Ed25519, now())
}

#[test]
fn a_certificate_keeps_to_its_type_principals_life_and_options() {
    let Some(folder) = authority() else { return };
    let (hosts, forced) = (" --ssh-types host", " --ssh-options source-address=10.0.0.0/8,::1");
    for (more, flags, words) in [
        ("", "-n alice,deploy-7 -V +1d", ""),
        ("", "-n alice -V -5m:+1d -O force-command=ls", ""),
        ("", "-n alice,root -V +1h", "`root` fits none of --names"),
        ("", "-n Alice -V +1h", "--names"),
        ("", "-V +1h", "no principal"),
        ("", "-n alice", "longer than --max-life 1d"),
        ("", "-n alice -V +25h", "--max-life"),
        ("", "-n alice -V +1d:+2d", "ahead"),
        ("", "-n alice -V -3h:+1h", "--max-backdate"),
        ("", "-h -n a.example.com -V +1h", "host certificate, which --ssh-types leaves out"),
        (hosts, "-h -n A.example.com -V +1h", ""),
        (hosts, "-h -n '*.example.com' -V +1h", "--names"),
        (hosts, "-n alice -V +1h", "user certificate"),
        (forced, "-n alice -V +1h -O source-address=10.0.0.0/8,::1", ""),
        (forced, "-n alice -V +1h -O source-address=0.0.0.0/0", "--ssh-options"),
        (forced, "-n alice -V +1h", "--ssh-options"),
        ("", "-n alice -V +1h -O critical:other", "`other` is not in --ssh-options"),
        ("", "-n alice -V +1h -O no-touch-required", "--ssh-extensions"),
        (" --ssh-extensions none", "-n alice -V +1h -O clear", ""),
        (" --ssh-extensions permit-pty", "-n alice -V +1h", "--ssh-extensions"),
        (" --ssh-extensions a@b=c", "-n alice -V +1h -O clear -O extension:a@b=c", ""),
        (" --ssh-extensions a@b=c", "-n alice -V +1h -O clear -O extension:a@b=d", "a@b=d"),
    ] {
        expect(judge(more, &issue(&folder, flags)), words, flags);
    }

    let good = issue(&folder, "-n deploy-XY -V +1h");
    for (case, bytes) in [
        ("NUL", replaced(&good, b"-XY", b"-X\0")),
        ("a comma", replaced(&good, b"-XY", b"-,Y")),
        ("bytes after it", [&good[..], &[0]].concat()),
        (
            "a repeat",
            replaced(&issue(&folder, "-n alice -V +1h -O extension:permit-ptz"), b"ptz", b"pty"),
        ),
    ] {
        assert!(judge("", &bytes).is_err(), "{case}");
    }
    expect(policy(GRANT).check(&good, Scheme::Pkcs1(Hash::Sha512), now()), "algorithm", "RSA");
    expect(policy("--only tls,crl").check(&good, Scheme::Ed25519, now()), "kind ssh", "tls");
    for kind in ["rsa -b 1024", "ecdsa -b 256", "ecdsa -b 521"] {
        let made = folder
            .run(&format!("rm user; ssh-keygen -q -N '' -t {kind} -f user; ssh-keygen -lf user"));
        let note = judge("", &issue(&folder, "-n alice -V +1h")).unwrap().unwrap().note.unwrap();
        assert!(String::from_utf8(made).unwrap().contains(&note["user key".len()..]), "{kind}");
    }
}

#[test]
fn ssh_keygen_reads_the_same_in_whatever_passes() {
    let Some(folder) = authority() else { return };
    let (message, mut compared) = (issue(&folder, "-n deploy-abc,alice -z 77 -V +1h"), 0);
    let key = Ed25519KeyPair::from_seed_unchecked(&SEED).unwrap();
    for (mutant, ours) in accepted_mutants(&policy(GRANT), &message, 80) {
        let whole = [&mutant, SIGNATURE_HEAD, key.sign(&mutant).as_ref()].concat();
        let line = format!("ssh-ed25519-cert-v01@openssh.com {}", Base64::encode_string(&whole));
        folder.write("mutant", line);
        let theirs = String::from_utf8(folder.output("ssh-keygen -Lf mutant").stdout).unwrap();
        // It refuses one that names another key as its signer.
        if theirs.is_empty() {
            continue;
        }
        let theirs = Vec::from_iter(theirs.split_whitespace()).join(" ");
        let time = |time: Option<String>| time.unwrap().replace('Z', "");
        let facts = format!(
            "Key ID: \"{}\" Serial: {} Valid: from {} to {} Principals: {} Critical Options: (none)",
            ours.subject.unwrap(),
            ours.serial.unwrap(),
            time(ours.not_before),
            time(ours.not_after),
            ours.names.join(" ")
        );
        let key =
            ours.note.unwrap().replace("user key", "user certificate Public key: ED25519-CERT");
        assert!(theirs.contains(&facts) && theirs.contains(&key), "{facts}\n{key}\n{theirs}");
        compared += 1;
    }
    assert!(compared > 30, "{compared}");
}
