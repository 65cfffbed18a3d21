//! Programs that take a key apart with OpenSSL's deprecated functions.

use std::os::unix::fs::PermissionsExt;

use quorate_testkit::program;

use crate::site::{P256, Site, succeed};

#[test]
fn openssh_gets_an_error() {
    for algorithm in ["RSA", P256] {
        let Some((keygen, (site, _agent))) = program("ssh-keygen").zip(Site::with_key(algorithm))
        else {
            return;
        };
        for file in ["ref.pem", "whole.pem"] {
            std::fs::set_permissions(site.path(file), PermissionsExt::from_mode(0o600)).unwrap();
        }
        for flags in ["-y", "-e", "-p -N new", "-Y sign -n file"] {
            let output =
                site.command(&keygen).args(flags.split(' ')).args(["-f", "ref.pem"]).output();
            assert_eq!(output.unwrap().status.code(), Some(255), "{flags}");
        }
        succeed(site.command(&keygen).args(["-y", "-f", "whole.pem"]));
    }
}

#[test]
fn node_signs_serves_and_describes_the_key() {
    const SCRIPT: &str = r#"
        const [key, whole, cert] = ["ref.pem", "whole.pem", "cert.pem"].map((it) => fs.readFileSync(it));
        const [ours, theirs] = [key, whole].map((it) => crypto.createPrivateKey(it));
        assert.deepStrictEqual(ours.asymmetricKeyDetails, theirs.asymmetricKeyDetails);
        const jwk = (it) => crypto.createPublicKey(it).export({ format: "jwk" });
        assert.deepStrictEqual(jwk(ours), jwk(theirs));
        assert.throws(() => ours.export({ format: "pem", type: "pkcs8" }));
        // As JSON Web Tokens are signed.
        const [hash, dsaEncoding] = [ours.asymmetricKeyType == "ed25519" ? null : "sha256", "ieee-p1363"];
        const signature = crypto.sign(hash, cert, { key: ours, dsaEncoding });
        assert(crypto.verify(hash, cert, { key: cert, dsaEncoding }, signature));
        const server = tls.createServer({ key, cert }, (peer) => peer.end("served"));
        server.listen(0, "127.0.0.1", () => {
            const to = { host: "127.0.0.1", port: server.address().port, servername: "www", ca: cert };
            tls.connect(to).on("end", () => server.close()).pipe(process.stdout);
        });"#;
    for algorithm in ["RSA", P256, "ED25519"] {
        let Some((node, (site, agent))) = program("node").zip(Site::with_key(algorithm)) else {
            return;
        };
        site.run("req -x509 -key whole.pem -subj /CN=www -out cert.pem");
        assert_eq!(succeed(site.command(&node).args(["-e", SCRIPT])), b"served");
        assert_eq!(agent.operations().len(), 2);
    }
}
