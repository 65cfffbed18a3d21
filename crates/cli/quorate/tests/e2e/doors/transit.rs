//! The Transit API, call by call, with `curl` as the client and OpenSSL as the judge.

use base64ct::{Base64, Base64UrlUnpadded, Encoding};
use serde_json::{Value, json};

use super::*;

const HELLO: &str = "aGVsbG8=";

fn cluster() -> Option<Cluster> {
    program("curl").and(program("openssl"))?;
    Some(Cluster::start(""))
}

/// With no body it reads.
fn call(shell: &Shell, path: &str, body: impl ToString) -> (u16, Value) {
    let body = body.to_string();
    shell.write("body", &body);
    let reply = shell.run(&format!(
        r#"curl -sS -w '\n%{{http_code}}' -H "X-Vault-Token: $QUORATE_HTTP_TOKEN" {} "$QUORATE_HTTP/v1/transit/{path}""#,
        if body.is_empty() { "" } else { "-X PUT --data-binary @body" }
    ));
    let (body, status) = reply.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(body).unwrap())
}

#[track_caller]
fn data(shell: &Shell, path: &str, body: impl ToString) -> Value {
    let (status, mut reply) = call(shell, path, body);
    assert_eq!(status, 200, "{reply}");
    reply["data"].take()
}

#[track_caller]
fn assert_error(shell: &Shell, path: &str, body: impl ToString, status: u16, words: &str) {
    let (found, reply) = call(shell, path, body);
    let says_so = reply["errors"][0].as_str().is_some_and(|error| error.contains(words));
    assert!(found == status && says_so, "{path}: {found} {reply}");
}

/// What follows `vault:v1:`.
fn payload(text: &Value) -> &str {
    text.as_str().unwrap().splitn(3, ':').nth(2).unwrap()
}

#[test]
fn ciphertexts_are_objects_that_follow_the_key_through_a_rotation() {
    let Some(cluster) = cluster() else { return };
    cluster.run("quorate key create data --type ristretto255 --use storage");
    let old = data(&cluster, "encrypt/data", json!({ "plaintext": HELLO }))["ciphertext"].take();
    cluster.write("object", Base64::decode_vec(payload(&old)).unwrap());
    assert_eq!(cluster.run("quorate decrypt --in object"), "hello");
    let open = |ciphertext: &Value| {
        data(&cluster, "decrypt/data", json!({ "ciphertext": ciphertext }))["plaintext"].take()
    };

    cluster.run("quorate key rotate data --token token");
    let new = data(&cluster, "rewrap/data", json!({ "ciphertext": old }));
    assert!(
        new["ciphertext"].as_str().unwrap().starts_with("vault:v2:") && new["plaintext"].is_null()
    );
    assert_eq!([open(&old), open(&new["ciphertext"])], [HELLO, HELLO]);
    let empty = data(&cluster, "encrypt/data", json!({ "plaintext": "", "key_version": "1" }));
    assert_eq!((&empty["key_version"], open(&empty["ciphertext"])), (&json!(1), json!("")));
    let key = data(&cluster, "keys/data", "");
    assert_eq!([&key["min_decryption_version"], &key["latest_version"]], [1, 2]);

    let made = data(&cluster, "datakey/plaintext/data", json!({ "bits": 512 }));
    assert_eq!(Base64::decode_vec(made["plaintext"].as_str().unwrap()).unwrap().len(), 64);
    assert_eq!(open(&made["ciphertext"]), made["plaintext"]);
    let wrapped = data(&cluster, "datakey/wrapped/data", "{}");
    assert!(wrapped["plaintext"].is_null() && open(&wrapped["ciphertext"]) != made["plaintext"]);

    let number = |at: usize| Base64::encode_string(&at.to_be_bytes());
    let item =
        |at| json!({ "plaintext": number(at), "context": number(at), "key_version": at % 3 });
    let batch = json!({ "batch_input": (0..200).map(item).collect::<Vec<_>>() });
    let sealed = data(&cluster, "encrypt/data", batch)["batch_results"].take();
    let item = |at: usize| json!({ "ciphertext": sealed[at]["ciphertext"], "context": number(at), "reference": at.to_string() });
    let mut batch = json!({ "batch_input": (0..200).map(item).collect::<Vec<_>>() });
    batch["batch_input"][7]["context"] = HELLO.into();
    batch["batch_input"][8]["associated_data"] = HELLO.into();
    assert_eq!(call(&cluster, "decrypt/data", &batch).0, 400);
    batch["partial_failure_response_code"] = 200.into();
    let opened = data(&cluster, "decrypt/data", batch)["batch_results"].take();
    for at in 0..200 {
        let (name, value) = match at {
            7 | 8 => ("error", "invalid ciphertext: it is bound to another context".into()),
            _ => ("plaintext", number(at)),
        };
        let mut expected = json!({ "plaintext": "", "reference": at.to_string() });
        expected[name] = value.into();
        assert_eq!(opened[at], expected);
    }

    cluster.run("quorate key retire data --version 1 --now --yes");
    assert_error(
        &cluster,
        "encrypt/data",
        json!({ "plaintext": "", "key_version": 1 }),
        400,
        "retired",
    );
    assert_error(&cluster, "decrypt/data", json!({ "ciphertext": old }), 400, "retired");
    cluster.kill("node-1");
    cluster.kill("node-2");
    assert_error(
        &cluster,
        "decrypt/data",
        json!({ "ciphertext": new["ciphertext"] }),
        503,
        "unavailable",
    );
}

#[test]
fn encrypting_needs_a_quorum_of_nodes_that_know_the_agent() {
    let Some(mut cluster) = cluster() else { return };
    cluster.run("quorate key create data --type p256 --use storage");
    let refuses = |cluster: &Cluster, status, words| {
        assert_error(cluster, "encrypt/data", json!({ "plaintext": HELLO }), status, words);
        assert_error(cluster, "datakey/plaintext/data", "{}", status, words);
    };
    cluster.signal("node-1", rustix::process::Signal::STOP);
    data(&cluster, "encrypt/data", json!({ "plaintext": HELLO }));
    cluster.kill("node-1");
    cluster.kill("node-2");
    refuses(&cluster, 503, "unavailable");

    cluster.start_again("node-1");
    cluster.start_again("node-2");
    cluster.run(
        "quorate client revoke agent
        quorate key rotate data --token token; quorate key retire data --version 1 --now --yes",
    );
    crate::harness::eventually("the agent has dialled the nodes again", || {
        let (status, reply) = call(&cluster, "encrypt/data", json!({ "plaintext": HELLO }));
        assert_ne!(status, 200, "{reply}");
        status == 403
    });
}

#[test]
fn the_longest_plaintext_can_be_decrypted() {
    let Some(cluster) = cluster() else { return };
    cluster.run("quorate key create data --type p256 --use storage");
    let longest = "AAAA".repeat(1_000_000);
    let sealed = data(&cluster, "encrypt/data", json!({ "plaintext": longest }));
    let opened = data(&cluster, "decrypt/data", json!({ "ciphertext": sealed["ciphertext"] }));
    assert!(opened["plaintext"] == longest);
    let longer = json!({ "plaintext": longest + "AA==" });
    assert_error(&cluster, "encrypt/data", longer, 400, "longer than 3000000 bytes");
}

#[test]
fn signatures_pass_between_the_door_and_openssl_in_both_directions() {
    let Some(cluster) = cluster() else { return };
    cluster.run(
        "printf hello > message
        openssl genpkey -algorithm RSA -out rsa
        openssl genpkey -algorithm EC -pkeyopt group:P-256 -out ec
        openssl genpkey -algorithm EC -pkeyopt group:P-384 -out ec384
        openssl genpkey -algorithm ED25519 -out ed
        for key in rsa ec ec384 ed; do quorate key import $key $key; done",
    );
    let pss = |len| format!("-pkeyopt rsa_padding_mode:pss -pkeyopt rsa_pss_saltlen:{len}");
    let cases = [
        ("rsa", "", json!({}), format!("-digest sha256 {}", pss("max"))),
        (
            "rsa",
            "/sha2-512",
            json!({ "salt_length": "hash" }),
            format!("-digest sha512 {}", pss("digest")),
        ),
        ("rsa", "/sha2-224", json!({ "signature_algorithm": "pkcs1v15" }), "-digest sha224".into()),
        (
            "ec",
            "",
            json!({ "signature_algorithm": "pkcs1v15", "key_version": null }),
            "-digest sha256".into(),
        ),
        ("ec", "", json!({ "hash_algorithm": "sha2-384" }), "-digest sha384".into()),
        ("ec", "/sha1", json!({}), "-digest sha1".into()),
        ("ec", "/sha2-224", json!({}), "-digest sha224".into()),
        ("ec384", "", json!({}), "-digest sha256".into()),
        ("ec384", "/sha2-384", json!({}), "-digest sha384".into()),
        ("ec384", "/sha2-512", json!({}), "-digest sha512".into()),
        ("ed", "", json!({}), String::new()),
    ];
    for (key, hash, mut request, flags) in cases {
        request["input"] = HELLO.into();
        let ours = data(&cluster, &format!("sign/{key}{hash}"), &request)["signature"].take();
        cluster.write("ours", Base64::decode_vec(payload(&ours)).unwrap());
        let openssl = format!("openssl pkeyutl -rawin -in message -inkey {key} {flags}");
        let theirs =
            cluster.run(&format!("{openssl} -verify -sigfile ours >&2; {openssl} -sign | base64"));
        request["signature"] = format!("vault:v1:{theirs}").into();
        let verify = |request: &Value| {
            data(&cluster, &format!("verify/{key}{hash}"), request)["valid"].take()
        };
        assert_eq!(verify(&request), true, "{key} {flags}");
        if key == "rsa" {
            let mut other = request.clone();
            (other["signature_algorithm"], other["salt_length"]) = ("pss".into(), 20.into());
            assert_eq!(verify(&other), false, "{flags}");
        }
        request["input"] = "".into();
        assert_eq!(verify(&request), false, "{key} {flags}");
    }

    for (key, bits) in [("ec", 256), ("ec384", 384)] {
        let digest = cluster.run(&format!("openssl dgst -sha{bits} -binary message | base64"));
        let items = json!([{ "input": digest }, { "input": "!" }]);
        let batch =
            json!({ "batch_input": items, "prehashed": "true", "marshaling_algorithm": "jws" });
        let signed =
            data(&cluster, &format!("sign/{key}/sha2-{bits}"), batch)["batch_results"].take();
        assert_eq!(signed[1]["error"], "`input` is not base64");
        assert_eq!(
            Base64UrlUnpadded::decode_vec(payload(&signed[0]["signature"])).unwrap().len(),
            bits / 4
        );
        let items =
            json!([{ "input": HELLO, "signature": signed[0]["signature"] }, { "input": HELLO }]);
        let batch = json!({ "batch_input": items, "marshaling_algorithm": "jws" });
        let verified =
            data(&cluster, &format!("verify/{key}/sha2-{bits}"), batch)["batch_results"].take();
        assert_eq!([&verified[0]["valid"], &verified[1]["valid"]], [true, false]);

        let described = data(&cluster, &format!("keys/{key}"), "");
        assert_eq!(described["type"], format!("ecdsa-p{bits}"));
        assert_eq!(described["keys"]["1"]["name"], format!("P-{bits}"));
    }

    let public =
        |key: &str| data(&cluster, &format!("keys/{key}"), "")["keys"]["1"]["public_key"].take();
    for key in ["rsa", "ec384"] {
        assert_eq!(public(key), cluster.run(&format!("openssl pkey -in {key} -pubout")) + "\n");
    }
    assert_eq!(
        public("ed"),
        cluster.run("openssl pkey -in ed -pubout -outform DER | tail -c 32 | base64")
    );
    let prehashed = json!({ "input": HELLO, "prehashed": true });
    assert_error(&cluster, "sign/rsa", &prehashed, 400, "digest");
    assert_error(&cluster, "sign/ed", &prehashed, 400, "unsupported");
    assert_error(&cluster, "sign/ec/sha3-256", &prehashed, 400, "unsupported");
    assert_error(&cluster, "encrypt/rsa", json!({ "plaintext": "" }), 400, "unsupported");
    let (_, written) = call(&cluster, "keys/ec", json!({ "type": "ed25519" }));
    assert_eq!(written["warnings"], json!(["the key ec exists, and its type is ecdsa-p256"]));
    assert_eq!(written["data"]["imported_key"], true);

    for key in ["rsa", "ec", "ec384", "ed"] {
        let export = |format| {
            data(&cluster, &format!("export/public-key/{key}/1?format={format}"), "")["keys"]["1"]
                .take()
        };
        let openssl = format!("openssl pkey -in {key} -pubout");
        assert_eq!(export("pem"), cluster.run(&openssl) + "\n");
        assert_eq!(export("der"), cluster.run(&format!("{openssl} -outform DER | base64 -w0")));
        assert_eq!(export(""), public(key));
    }
    assert_error(&cluster, "export/public-key/ec?format=raw", "", 400, "der or pem");
    let exported = |path| {
        let reply = data(&cluster, &format!("export/public-key/{path}"), "");
        String::from_iter(reply["keys"].as_object().unwrap().keys().cloned())
    };
    cluster.run("quorate key rotate ec");
    assert_eq!(["ec", "ec/latest", "ec/v2"].map(exported), ["12", "1", "2"]);
    cluster.run("quorate key retire ec --version 1 --delay 0s --yes");
    crate::harness::eventually("it has retired", || {
        ["ec", "ec/latest"].map(exported) == ["2", "2"]
    });
}

#[test]
fn bad_requests_and_wrong_tokens_get_vaults_errors() {
    let Some(mut cluster) = cluster() else { return };
    cluster
        .run("for key in data other; do quorate key create $key --type p256 --use storage; done");
    let hello = json!({ "plaintext": HELLO }).to_string();
    let sealed = |key| {
        json!({ "ciphertext": data(&cluster, &format!("encrypt/{key}"), &hello)["ciphertext"] })
            .to_string()
    };
    let (own, foreign) = (sealed("data"), sealed("other"));
    let too_many = json!({ "batch_input": vec![json!({}); 1025] }).to_string();
    for (path, body, status, words) in [
        ("encrypt/data", "{", 400, "not JSON"),
        ("encrypt/data", "[]", 400, "object"),
        ("encrypt/data", "{}", 400, "missing `plaintext`"),
        ("encrypt/data", r#"{"plaintext": "a b"}"#, 400, "not base64"),
        ("encrypt/data", r#"{"plaintext": 1}"#, 400, "not base64"),
        ("encrypt/data", r#"{"plaintext": "", "nonce": "AA=="}"#, 400, "`nonce` is unsupported"),
        ("encrypt/data", r#"{"plaintext": "", "key_version": -1}"#, 400, "not a number"),
        ("encrypt/data", r#"{"batch_input": []}"#, 400, "1 to 1024"),
        (
            "encrypt/data",
            r#"{"batch_input": [{"plaintext": ""}], "context": "AA=="}"#,
            400,
            "each item",
        ),
        ("encrypt/data", &too_many, 400, "1 to 1024"),
        ("encrypt/data", &" ".repeat((4 << 20) + 1), 413, "4 MiB"),
        ("encrypt/absent", &hello, 400, "no key named"),
        ("decrypt/data", r#"{"ciphertext": "AAAA"}"#, 400, "vault:v1:"),
        ("decrypt/data", r#"{"ciphertext": "vault:v1:AAAA"}"#, 400, "invalid ciphertext"),
        ("decrypt/data", &own.replace(":v1:", ":v2:"), 400, "another version"),
        ("decrypt/data", &foreign, 400, "another key"),
        ("rewrap/data", &foreign, 400, "another key"),
        ("datakey/wrapped/data", r#"{"bits": 7}"#, 400, "128, 256 or 512"),
        ("sign/data", r#"{"input": ""}"#, 400, "signing is unsupported"),
        ("keys/absent", "", 404, "no key named"),
        ("keys/absent", "{}", 400, "quorate key create"),
        ("keys/data/rotate", "{}", 405, "unsupported operation: PUT /v1/transit/keys/data/rotate"),
        ("../auth/token/create", "{}", 405, "unsupported operation"),
        ("export/encryption-key/data", "", 400, "not exportable"),
        ("export/public-key/data", "", 400, "exporting is unsupported"),
    ] {
        assert_error(&cluster, path, body, status, words);
    }

    let with_token = |token: &str| cluster.with("QUORATE_HTTP_TOKEN", token);
    for token in ["", "wrong", &format!("quorate-{}", "0".repeat(64))] {
        assert_error(&with_token(token), "decrypt/data", &own, 403, "permission denied");
        for path in ["keys?list=true", "../auth/token/lookup-self", "../sys/mounts"] {
            assert_error(&with_token(token), path, "", 403, "permission denied");
        }
    }
    let narrow = with_token(&cluster.run("quorate token create --key data --label narrow"));
    assert_eq!(data(&narrow, "decrypt/data", &own)["plaintext"], HELLO);
    assert_error(&narrow, "decrypt/other", &foreign, 403, "another key");
    cluster.run("quorate key create names --type p256 --use oprf");
    let list = |shell: &Shell, query| {
        data(shell, &format!("keys?list=true{query}"), "")["keys"].to_string()
    };
    assert_eq!([list(&cluster, ""), list(&narrow, "")], [r#"["data","other"]"#, r#"["data"]"#]);
    let pages = ["&limit=1", "&after=data"].map(|query| list(&cluster, query));
    assert_eq!(pages, [r#"["data"]"#, r#"["other"]"#]);
    cluster.run("quorate token revoke $(quorate token list | grep narrow | cut -d' ' -f1)");
    assert_error(&narrow, "decrypt/data", &own, 403, "revoked");

    cluster.run("quorate grant remove agent storage --all-keys");
    assert_error(&cluster, "decrypt/data", sealed("data"), 403, "grant");
    cluster.run("quorate grant add agent storage --key other");

    let http = cluster.run(r#"printf '[http]\nlisten = "%s"\n' ${QUORATE_HTTP#http://}"#);
    configure_agent(&mut cluster, &format!("{http}\ntransit_keys = ['other']"));
    assert_eq!(data(&cluster, "decrypt/other", &foreign)["plaintext"], HELLO);
    assert_error(&cluster, "decrypt/data", &own, 403, "transit_keys");
    assert_eq!(data(&cluster, "keys?list=true", "")["keys"], json!(["other"]));
    configure_agent(&mut cluster, &http);
    assert_error(&cluster, "../sys/health", "", 403, "transit_keys");
    assert_error(&cluster, "decrypt/other", &foreign, 403, "transit_keys");
}
