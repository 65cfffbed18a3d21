//! Restoring another cluster's backup into one that has keys of its own.

use quorate_catalog::{Action, Evidence, Key, Operations, PublicKey, Reach, Terms};
use quorate_protocol::curve::Curve;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::epoch::Holding;
use quorate_protocol::{Committee, KeyId, Secret, SharingId};
use quorate_testkit::program;
use quorate_wire::{pb, unix_time};
use serde_json::{Value, json};

use super::backup::file_of;
use crate::epochs::raw::{ADMIN_KEY, Caller, sign};
use crate::harness::Cluster;
use crate::keys::raw::identity;

/// Ours has three nodes and the key `ca`. Theirs has a keyholder and no key.
struct Clusters {
    ours: Cluster,
    theirs: Cluster,
}

impl Clusters {
    fn start(their_flags: &str) -> Option<Self> {
        program("age-keygen").and(program("openssl"))?;
        let ours = Cluster::start("");
        let theirs = Cluster::start(their_flags);
        ours.run("quorate key create ca --type ed25519");
        theirs.run(
            "age-keygen -o holder; quorate recovery set --threshold 1 $(age-keygen -y holder)",
        );
        Some(Self { ours, theirs })
    }

    /// The command that restores their latest backup.
    fn restore(&self, flags: &str) -> String {
        let dir = self.theirs.path("").display().to_string();
        format!(
            "quorate restore --in {dir}backup --identity {dir}holder \
                --expect $(cat {dir}fingerprint) {flags}"
        )
    }

    fn our_client(&self, name: &str) -> Value {
        let report = self.ours.json("quorate client list --json");
        let clients = report.as_array().unwrap();
        clients.iter().find(|client| client["name"] == name).cloned().unwrap_or_default()
    }

    /// Each as `KEY OPERATIONS RATE`.
    fn our_grants(&self, client: &str) -> Vec<String> {
        let spell = |grant: &Value| {
            let words = ["key", "operations", "rate"].map(|it| grant[it].as_str().unwrap_or("-"));
            words.join(" ")
        };
        let mut grants: Vec<_> =
            self.our_client(client)["grants"].as_array().unwrap().iter().map(spell).collect();
        grants.sort();
        grants
    }

    fn our_key(&self, name: &str) -> Key {
        Key::clone(Caller::new(&self.ours, "dev/admin").ledger.catalog().key_named(name).unwrap())
    }

    /// Writes a backup of theirs with shares of a new P-256 key, under the id, name and number of
    /// `claimed`. It also claims the public key, if `claimed` has one.
    fn forge(&self, claimed: &Key) {
        let mut ledger = Caller::new(&self.theirs, "dev/admin").ledger;
        let catalog = ledger.catalog().clone();
        let node = catalog.node_named("node-1").unwrap().id;
        let (committee, rng) = (Committee::new(1, vec![node]).unwrap(), &mut rand::rng());
        let dealt =
            Curve::P256.deal_key(&Secret::from(vec![7; 32]), committee.shape(), rng).unwrap();
        let public_key = match &claimed.public {
            PublicKey::Unborn(curve) => {
                PublicKey::Curve(curve.public_key_of(&dealt.public).unwrap())
            }
            public => public.clone(),
        }
        .to_bytes();
        let (id, sharing) = (claimed.id.to_vec(), SharingId([1; 32]));
        let begin = pb::BeginKey {
            id: id.clone(),
            name: claimed.name.clone(),
            uses: claimed.uses.to_wire(),
            key_type: claimed.public.wire_type().into(),
            public_key: public_key.clone(),
            committee: Some((&committee).into()),
            sharing: sharing.to_vec(),
            provenance: pb::Provenance::Restored.into(),
            ..Default::default()
        };
        let (thief, reach) =
            (identity(&self.theirs, "dev/agent").key(), Reach::Key(claimed.family));
        let actions = [
            Action::RestoreKey(pb::RestoreKey {
                signs_from: 0,
                begin: Some(begin),
                key: claimed.family.to_vec(),
                number: claimed.version,
                placement: catalog.unused_placement(),
            }),
            Action::PinKey(pb::PinKey {
                id,
                public_key,
                sharing: sharing.to_vec(),
                ..Default::default()
            }),
            Action::Grant(pb::Grant::new(thief, reach, Operations::STORAGE, Terms::default())),
        ];
        let change = pb::Change::after(&catalog, &actions, unix_time());
        ledger.add(sign(&self.theirs, ADMIN_KEY, &change), &Evidence::at(0)).unwrap();

        let holding = Holding {
            key: claimed.id,
            sharing,
            epoch: 0,
            certified: true,
            placement: 0,
            index: 1,
            public: dealt.public.into(),
            share: dealt.shares.into_iter().next().unwrap(),
            is_confined: false,
        };
        let signer = identity(&self.theirs, "dev/node-1");
        let part = quorate_backup::seal(ledger.catalog(), (node, &signer), &[holding], rng);
        let (catalog, parts) = (ledger.changes().cloned().collect(), vec![part.unwrap()]);
        self.theirs.write("backup", file_of(&pb::Backup { catalog, parts, unix_time: 0 }));
        self.theirs.write("fingerprint", ledger.catalog().head.to_string());
    }
}

#[test]
fn a_client_that_was_restricted_stays_so() {
    let Some(both @ Clusters { ours, theirs }) = &Clusters::start("--nodes 2") else { return };
    let identity = ours.run("quorate client init --home wide");
    let enrol =
        format!("quorate client add wide {identity}; quorate grant add wide sign --all-keys");
    ours.run(&enrol);
    theirs.run(&format!(
        "{enrol}; quorate key create www --type ed25519
        for client in wide agent; do quorate grant add $client sign --key www --only tls; done"
    ));
    theirs.back_up();
    ours.run(&both.restore(""));
    let grants = ours.json("quorate grant list --key www --json");
    let signers = grants.as_array().unwrap().iter().filter(|it| {
        it["client"] == "wide" || it["client"].as_str().unwrap().starts_with("agent-")
    });
    assert_eq!(Vec::from_iter(signers.map(|it| it["only"]["only"][0].as_str())), [Some("tls")]);
}

#[test]
fn its_grants_reach_only_its_keys() {
    let Some(both @ Clusters { ours, theirs }) = &Clusters::start("--nodes 2") else { return };
    let [guest, shared] = ["guest", "shared"].map(|name| {
        let identity = ours.run(&format!("quorate client init --home {name}"));
        theirs.run(&format!("quorate client add {name} {identity}"));
        identity
    });
    ours.run(&format!(
        "quorate client add web {shared}; quorate grant add web sign --pattern 'c*' --rate 1/s"
    ));
    theirs.run(
        "for key in cb other; do quorate key create $key --type ed25519; done
        quorate client add idle $(quorate client init --home idle)
        quorate grant add guest sign,backup,lend --all-keys
        quorate grant add guest sign --pattern 'c*' --rate 5/s
        quorate grant add shared sign --all-keys
        quorate client add bob $(quorate client init --home bob); quorate grant add bob sign --key cb",
    );
    ours.run("ssh-keygen -q -t ed25519 -N '' -f bob.key; quorate admin add bob bob.key.pub");
    theirs.back_up();

    // As if it had been interrupted after the keys.
    ours.run(&both.restore("--keys-only"));
    assert_eq!(both.our_client("guest"), Value::Null);
    ours.run(&both.restore(""));
    assert_eq!(both.our_grants("guest"), ["cb backup -", "cb sign 5/s", "other sign,backup -"]);
    assert_eq!(both.our_grants("web"), ["c* sign 1/s", "other sign -"]);
    assert_eq!(both.our_client("idle"), Value::Null);
    // Under its own name it would be a home of our admin, and could read the audit log.
    assert_eq!(both.our_client("bob"), Value::Null);
    ours.run("quorate client list | grep bob-");
    ours.run(&format!(
        "quorate client join --home guest $(quorate client add guest {guest})
        echo | quorate sign --home guest --key other --out signature"
    ));
    ours.fails("echo | quorate sign --home guest --key ca", "no grant");

    // A key that has been rotated here is no longer the backup's to give.
    theirs.run("quorate key create data --type p256 --use storage");
    theirs.back_up();
    ours.run(&both.restore("--keys-only"));
    ours.run("quorate key rotate data --token token");
    let said = ours.run(&both.restore("2>&1"));
    assert!(said.contains("data is not from this backup alone"), "{said}");
    assert_eq!(both.our_grants("guest").len(), 3);
}

#[test]
fn its_recipients_and_authorities_come_only_when_asked_for() {
    let Some(both @ Clusters { ours, theirs }) = &Clusters::start("--nodes 2") else { return };
    ours.run(
        "quorate client add web spiffe://ours.example/web; quorate grant add web sign --key ca",
    );
    theirs.with("OPENSSL_CONF", "/dev/null").make_authority("root");
    theirs.run(
        "for domain in ours theirs; do quorate trust set $domain.example root.crt; done
        quorate key create other --type ed25519",
    );
    theirs.back_up();
    let domains = || ours.run("quorate trust list --json | grep -o '[a-z]*[.]example' || true");

    ours.run(&both.restore("--keys-only"));
    ours.run(&both.restore(""));
    ours.fails("quorate recovery show", "names nobody");
    assert_eq!(domains(), "");

    ours.run(&both.restore("--recipients --trust-bundles"));
    assert_eq!(ours.run("quorate recovery show"), theirs.run("quorate recovery show"));
    assert_eq!(domains(), "theirs.example");
    ours.run("quorate recovery set --threshold 1 $(age-keygen | age-keygen -y)");
    ours.fails(&both.restore("--recipients"), "already has other recipients");
}

#[test]
fn each_key_keeps_its_threshold() {
    let Some(both @ Clusters { ours, theirs }) = &Clusters::start("") else { return };
    theirs.run("for k in 2 3; do quorate key create k$k --type ed25519 --threshold $k; done");
    theirs.back_up();
    let thresholds = || ["k2", "k3"].map(|key| ours.show_key(key)["threshold"].clone());

    ours.fails(&both.restore("--nodes node-1,node-2"), "k3 has a threshold of 3");
    ours.fails(&both.restore("--threshold 2"), "lower the threshold of k3 from 3 to 2");
    ours.fails("quorate key show k2", "k2");
    ours.run(&both.restore("--keys-only"));
    assert_eq!(thresholds(), [json!(2), json!(3)]);

    ours.run("quorate key delete k3 --now --yes");
    ours.run(&both.restore("--key k3 --threshold 2 --yes --keys-only"));
    assert_eq!(thresholds(), [json!(2), json!(2)]);
}

#[test]
fn what_was_erased_here_returns_only_by_name() {
    let Some(both @ Clusters { ours, theirs }) = &Clusters::start("") else { return };
    let pem = ours.path("twin.key").display().to_string();
    ours.run("openssl genpkey -algorithm ed25519 -out twin.key; quorate key import old twin.key");
    theirs.run(
        "for key in gone kept; do quorate key create $key --type p256 --use storage; done
        echo text | quorate encrypt --key kept > object
        quorate key rotate kept --token kept.token",
    );
    theirs.back_up();
    ours.run(&both.restore("--keys-only"));
    ours.run(
        "for key in old gone; do quorate key delete $key --now --yes; done
        quorate key retire kept --version 1 --now --yes",
    );

    // A version that this cluster never had, and a key that it had under another id and name.
    theirs
        .run(&format!("quorate key rotate gone --token gone.token; quorate key import twin {pem}"));
    theirs.back_up();
    let said = ours.run(&both.restore("--keys-only 2>&1"));
    assert!(said.contains("restored 0 version"), "{said}");
    assert_eq!(said.matches("has been erased here").count(), 4, "{said}");

    let said = ours.run(&both.restore("--keys-only --key gone --key kept --key twin 2>&1"));
    assert!(said.contains("restored 4 version"), "{said}");
    let object = theirs.path("object").display().to_string();
    assert_eq!(ours.run(&format!("quorate decrypt --in {object}")), "text");
}

#[test]
fn one_that_claims_a_key_of_ours_is_refused() {
    let Some(both @ Clusters { ours, .. }) = &Clusters::start("--nodes 2") else { return };
    ours.run("quorate key create data --type p256 --use storage");
    let (key, unborn) = (both.our_key("data"), PublicKey::Unborn(Curve::P256));
    let head = || Caller::new(ours, "dev/admin").ledger.catalog().head;
    let (before, fresh) = (head(), KeyId([9; 16]));
    let own_shares = Key { public: unborn, ..key.clone() };
    for (claimed, words) in [
        (key, "shares do not give the key"),
        (own_shares.clone(), "has the id of another key"),
        (Key { id: fresh, version: 2, ..own_shares.clone() }, "belongs to the key data"),
        (Key { id: fresh, family: fresh, ..own_shares }, "another key named data"),
    ] {
        both.forge(&claimed);
        ours.fails(&both.restore("--threshold 2"), words);
        ours.fails(&both.restore("--threshold 2 --key data"), words);
    }
    assert_eq!(head(), before);
}

#[test]
fn one_that_holds_no_version_of_a_key_adds_an_older_one_only_by_consent() {
    let Some(both @ Clusters { ours, .. }) = &Clusters::start("--nodes 2") else { return };
    ours.run("quorate key create data --type p256 --use storage");
    let born_here = Key { public: PublicKey::Unborn(Curve::P256), ..both.our_key("data") };
    let (family, restore) = (KeyId([1; 16]), both.restore("--threshold 2 --keys-only"));
    let version = |id, version| Key {
        id: KeyId([id; 16]),
        family,
        name: "other".into(),
        version,
        ..born_here.clone()
    };
    both.forge(&version(3, 3));
    ours.run(&restore);

    both.forge(&version(2, 2));
    let before = ours.run("quorate key show other --json | grep -v -e epoch -e age");
    ours.fails(&restore, "may be of another key");
    assert_eq!(ours.run("quorate key show other --json | grep -v -e epoch -e age"), before);
    assert!(ours.run(&format!("{restore} --yes 2>&1")).contains("restored 1 version"));

    // No consent makes it the version that new data is encrypted to, or lets it into a key of ours.
    ours.run(
        "quorate key rotate data --token token; quorate key retire data --version 1 --now --yes",
    );
    for claimed in [version(4, 4), version(4, 3), Key { id: KeyId([4; 16]), ..born_here }] {
        both.forge(&claimed);
        ours.fails(&format!("{restore} --yes"), "belongs to the key");
    }
}

#[test]
fn one_that_holds_any_version_of_a_key_adds_older_ones() {
    let Some(both @ Clusters { ours, theirs }) = &Clusters::start("") else { return };
    theirs.run(
        "quorate key create data --type p256 --use storage
        echo text | quorate encrypt --key data > object; quorate key rotate data --token 1-2",
    );
    theirs.back_up();
    theirs.run(
        "mkdir older; cp backup fingerprint older
        quorate key rotate data --token 2-3; quorate key retire data --version 1 --now --yes",
    );
    theirs.back_up();
    ours.run(&both.restore("--keys-only"));
    theirs.run("cp older/* .");
    ours.run(&both.restore("--keys-only"));
    let object = theirs.path("object").display().to_string();
    assert_eq!(ours.run(&format!("quorate decrypt --in {object}")), "text");
}

#[test]
fn one_with_no_keys_is_refused() {
    let Some(both @ Clusters { ours, theirs }) = &Clusters::start("--nodes 2") else { return };
    let ledger = Caller::new(theirs, "dev/admin").ledger;
    let catalog = ledger.changes().cloned().collect();
    theirs.write("backup", file_of(&pb::Backup { catalog, ..Default::default() }));
    theirs.write("fingerprint", ledger.catalog().head.to_string());
    ours.fails(&both.restore(""), "holds no keys");
    theirs.fails("quorate backup check --in backup", "holds no keys");
    theirs.fails("quorate backup --out empty", "holds no keys");
}
