//! Clients that prove themselves with X.509 SVIDs, here from OpenSSL.

use crate::harness::{Cluster, Shell, eventually};

const ID: &str = "spiffe://example.org/web";
const NEW_KEY: &str = "-newkey ec -pkeyopt group:P-256 -nodes";

impl Shell {
    pub(super) fn make_authority(&self, name: &str) {
        self.run(&format!(
            "openssl req -x509 {NEW_KEY} -keyout {name}.key -out {name}.crt -subj /O={name} \
                -addext basicConstraints=critical,CA:true -addext keyUsage=keyCertSign"
        ));
    }

    /// Replaces the SVID in the folder `web`. `clock` runs OpenSSL.
    fn issue_svid(&self, authority: &str, id: &str) {
        self.run(&format!(
            "openssl req -x509 {NEW_KEY} -keyout web/svid.key -out web/svid.pem -days 1 \
                -CA {authority}.crt -CAkey {authority}.key -subj /O=SPIFFE \
                -addext subjectAltName=URI:{id} -addext keyUsage=critical,digitalSignature \
                -addext basicConstraints=critical,CA:false -addext extendedKeyUsage=serverAuth,clientAuth"
        ));
    }
}

#[test]
fn an_svid_counts_under_its_own_domain_and_is_renewed_without_a_restart() {
    let Some(cluster) = quorate_testkit::program("faketime").and_then(|_| Cluster::with_www(""))
    else {
        return;
    };
    let stock = cluster.with("OPENSSL_CONF", "/dev/null");
    ["old", "new", "other"].iter().for_each(|name| stock.make_authority(name));
    cluster.run("mkdir -m 700 web");
    cluster.write("web/client.toml", "[svid]\ncertificate = 'svid.pem'\nkey = 'svid.key'\n");
    stock.issue_svid("old", ID);
    cluster.run(&format!(
        "quorate trust set example.org old.crt; quorate trust set other.org other.crt
        quorate client join --home web $(quorate client add web {ID} | tee invitation)
        quorate grant add web sign --key www
        quorate key reference www --home web --out web.ref"
    ));
    let mut agent = cluster.spawn("quorate agent run --dir web", "agent.log");
    let signs = || cluster.output("echo | openssl dgst -sign web.ref").status.success();
    eventually("the agent signs", signs);

    // Its open connections end with their authority, and its new ones show the new SVID.
    cluster.run("quorate trust set example.org new.crt");
    eventually("the old authority no longer counts", || !signs());
    stock.issue_svid("new", ID);
    eventually("the agent signs again", signs);
    assert!(agent.child.try_wait().unwrap().is_none());

    let earlier = stock.with_libfaketime().with("FAKETIME", "-2d");
    for (issuer, authority, id, words) in [
        (&earlier, "new", ID, "has expired"),
        (&stock, "other", ID, "leads to no authority"),
        (&stock, "new", "spiffe://example.org/mail", "do not know this client"),
        (&stock, "other", "spiffe://other.org/web", "do not know this client"),
    ] {
        issuer.issue_svid(authority, id);
        cluster.fails("echo | quorate sign --home web --key www", words);
    }

    let issue_under = |usage: &str, constraint: &str| {
        stock.run(&format!(
            "openssl req -x509 {NEW_KEY} -keyout sub.key -out sub.crt -subj /O=sub -CA new.crt \
                -CAkey new.key -addext basicConstraints=critical,CA:true -addext keyUsage={usage} \
                -addext 'nameConstraints=critical,{constraint}'"
        ));
        stock.issue_svid("sub", ID);
        stock.run("cat sub.crt >> web/svid.pem");
    };
    issue_under("cRLSign", "permitted;URI:example.org");
    cluster.fails("quorate status --home web", "leads to no authority");
    issue_under(
        "keyCertSign",
        "permitted;URI:example.org,permitted;DNS:example.org,excluded;URI:other.org",
    );
    cluster.run("echo | quorate sign --home web --key www");
    for constraint in ["permitted;URI:other.org", "excluded;URI:.org"] {
        issue_under("keyCertSign", constraint);
        cluster.fails("quorate status --home web", "name constraints do not allow it");
        let join =
            cluster.fails("quorate client join --home web $(cat invitation)", "name constraints");
        assert!(!join.contains("revoked"), "{join}");
    }
    eventually("the refusal is in a log", || {
        cluster
            .run("quorate audit query --dir dev/node-* --refusals")
            .contains("spiffe://example.org/mail")
    });
}

#[test]
fn commands_refuse_a_mistyped_table_but_not_a_doors() {
    let shell = Shell::new().with("QUORATE_HOME", "web");
    shell.run("mkdir web");
    shell.write("web/client.toml", "# web\n[svdi]\ncertificate = 'svid.pem'\nkey = 'svid.key'\n");
    for command in ["client init", "status", "key list", "token list", "oprf --key www"] {
        shell.fails(&format!("quorate {command}"), "line 2: unknown field `svdi`");
    }
    shell.run("test ! -e web/identity.pem");

    shell.write("web/client.toml", "[http]\nlisten = '127.0.0.1:8200'\n");
    shell.run("quorate client init");
    shell.run("mkdir host; echo \"agent_dir = '../web'\" > host/client.toml");
    shell.write("web/client.toml", "[htpp]\n");
    shell.fails("quorate token list --home host", "line 1: unknown field `htpp`");
}
