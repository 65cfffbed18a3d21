//! Users' files as Windows PowerShell saves them.

use quorate_testkit::program;

use crate::harness::Cluster;

#[test]
fn every_kind_of_file_is_read_in_utf16() {
    let Some(_) =
        ["age-keygen", "iconv", "openssl"].into_iter().try_for_each(|it| program(it).map(drop))
    else {
        return;
    };
    let cluster = Cluster::start("");
    cluster.run(
        r#"wide() { for file; do sed 's/$/\r/' $file | iconv -f UTF-8 -t UTF-16 > wide; cat wide > $file; done; }
        echo pässword > password; echo hello > message; wide dev/admin/client.toml
        openssl req -x509 -newkey ec -pkeyopt group:P-256 -passout file:password -keyout www.key -subj /CN=www -out www.crt
        wide password www.key www.crt
        quorate key import www www.key --password-file password; quorate key attach www www.crt
        quorate key reference www --timeout 60s --out www.ref; quorate token pin --key www --timeout 60s > pin
        wide www.ref pin; quorate doctor --pin-file pin
        quorate doctor www.ref | grep 'names the key www'

        quorate key create data --type p256 --use storage; quorate key recipient data --out recipient
        age-keygen -o keyholder; quorate recovery set --threshold 1 $(age-keygen -y keyholder)
        wide recipient keyholder; quorate encrypt --recipient recipient --in message --out object
        quorate key rotate data --token token; wide token; quorate update --token token object
        quorate decrypt --in object | cmp - message
        quorate export --out cluster.toml; wide cluster.toml; quorate apply --file cluster.toml --dry-run
        quorate backup --out backup 2>&1 | sed -n 's/.*the fingerprint //p' > fingerprint
        quorate backup export --in backup --identity keyholder --expect $(cat fingerprint) --key www --out exported"#,
    );
    // The key's place is taken only where nothing else would be lost.
    cluster.run(
        r"printf 'data:\n  other: c2VjcmV0\n  tls.key: %s\n' $(base64 -w0 exported) > secret.yaml",
    );
    cluster.fails("quorate key reference www --out secret.yaml", "something other");
    for file in ["www.key", "token", "keyholder"] {
        cluster.fails(&format!("quorate key public www --out {file}"), "would destroy");
    }
}
