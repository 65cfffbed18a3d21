//! References to keys of the type RSA-PSS.

use crate::commands::same;
use crate::site::Site;

const SHA384: &str = "RSA-PSS -pkeyopt rsa_pss_keygen_md:sha384";

#[test]
fn it_signs_as_the_whole_key_would() {
    let full = format!(
        "{SHA384} -pkeyopt rsa_pss_keygen_mgf1_md:sha384 -pkeyopt rsa_pss_keygen_saltlen:50"
    );
    // The second is left with SHA-1 for MGF1.
    for algorithm in ["RSA-PSS", SHA384, &full] {
        let Some((site, _agent)) = Site::with_key(algorithm) else { return };
        same(&site, "pkey -in KEY -pubout");
        site.run("pkey -in ref.pem -pubout -out public.pem");
        site.run("dgst -sha384 -sign ref.pem -out signature message");
        site.stock("dgst -sha384 -verify public.pem -signature signature message");
        site.run("dgst -sha384 -prverify ref.pem -signature signature message");
        site.run("req -x509 -key ref.pem -subj /CN=www -out cert.pem");
        site.stock("verify -check_ss_sig -CAfile cert.pem cert.pem");
        site.run("cms -sign -signer cert.pem -inkey ref.pem -keyopt rsa_padding_mode:pss -in message -out signed");
        site.stock("cms -verify -CAfile cert.pem -in signed");
    }
}

#[test]
fn it_does_nothing_else() {
    let Some((site, agent)) = Site::with_key(SHA384) else { return };
    for flags in [
        "-sha256",
        "-sha384 -sigopt rsa_padding_mode:pkcs1",
        "-sha384 -sigopt rsa_pss_saltlen:19",
        "-sha384 -sigopt rsa_mgf1_md:sha384",
    ] {
        site.refuses(
            &format!("dgst -sign ref.pem {flags} message"),
            "restricted to PSS signatures with sha384",
        );
    }
    assert_eq!(agent.operations(), []);
}
