//! The manual's ACME recipe: `lego` gets nginx's certificates from Pebble, on a host with only loopback.

use quorate_testkit::program;

use super::recipe;
use crate::doors::blocks;
use crate::harness::{Cluster, Shell, eventually};

const PAGE: &str = include_str!("../../../../../../docs/guide/acme.md");
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";
const PEBBLE: &str = "https://127.0.0.1:14000/dir";
const SETTINGS: &str = r#"{"pebble": {
    "listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
    "certificate": "pebble.crt", "privateKey": "pebble.key", "httpPort": 80, "tlsPort": 443
}}"#;

#[test]
fn lego_renews_the_certificate_that_nginx_serves_with_no_admin() {
    let found = ["curl", "lego", "nginx", "openssl", "pebble"].map(program);
    let host = Shell::new().on_real_clock();
    let Some(host) = found
        .into_iter()
        .collect::<Option<Vec<_>>>()
        .and_then(|_| host.disposable(&["etc", "var"]))
    else {
        return;
    };
    let mut cluster = Cluster::start_in(&host, "");
    cluster.run(
        "rm -rf /var/lib/quorate-agent /var/lib/lego; mkdir -p /etc/quorate
        mount -t tmpfs log /var/log; mkdir /var/log/nginx
        echo 127.0.0.1 www.example.com > hosts; mount --bind hosts /etc/hosts
        quorate key create www --type p256
        home='--home /var/lib/quorate-agent'
        quorate client join $home $(quorate client add web $(quorate client init $home))",
    );
    cluster.run(blocks::<1>(PAGE, "Renewing certificates with ACME")[0]);
    let _agent = host.spawn("quorate agent run --dir /var/lib/quorate-agent", "web.log");
    // The timeout is one that no loaded machine reaches.
    let set_up = recipe::block("For every program").replace("www --out", "www --timeout 60s --out");
    host.with("QUORATE_HOME", "/var/lib/quorate-agent").run(&set_up);

    host.write("pebble.json", SETTINGS);
    host.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout pebble.key \
            -subj /CN=pebble -addext subjectAltName=IP:127.0.0.1 -out pebble.crt",
    );
    let _pebble = host.spawn(
        "env PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 pebble -config pebble.json",
        "pebble.log",
    );
    eventually("Pebble listens", || {
        let get = "curl -sf --cacert pebble.crt https://127.0.0.1:15000/roots/0 -o root.crt";
        host.output(get).status.success()
    });
    let web = host.with("LEGO_CA_CERTIFICATES", host.path("pebble.crt"));
    let on_loopback = |block: &str| {
        assert!(block.contains(LETS_ENCRYPT));
        block.replace(LETS_ENCRYPT, PEBBLE)
    };

    let [first, attach] = blocks(PAGE, "The first certificate");
    web.run(&on_loopback(first));
    host.write("nginx.conf", recipe::block("nginx"));
    host.run("cp nginx.conf /etc/nginx; cp /etc/quorate/www.crt .");
    let _nginx =
        host.spawn("env OPENSSL_CONF=/etc/quorate/openssl.cnf nginx -g 'daemon off;'", "nginx.log");
    cluster.run(attach);

    let serial =
        |source: &str| host.output(&format!("{source} | openssl x509 -noout -serial")).stdout;
    let served = || {
        serial(
            "openssl s_client -connect www.example.com:443 -CAfile root.crt \
                -verify_hostname www.example.com -verify_return_error > session; cat session",
        )
    };
    let known = || serial("quorate key certificates www --home /var/lib/quorate-agent");
    let old = serial("cat www.crt");
    assert!(!old.is_empty());
    eventually("nginx serves the first", || served() == old);
    let changes = "quorate audit query --nodes node-1 --json | grep -c '\"event\":\"change\"'";
    let changes_before = cluster.run(changes);

    let daily = on_loopback(blocks::<1>(PAGE, "Renewing")[0]);
    web.run(&daily);
    assert_eq!((served(), known()), (old.clone(), old.clone()));

    // The renewal falls due while the nodes are down, and the next day finishes the job.
    let nodes = ["node-1", "node-2", "node-3"];
    nodes.iter().for_each(|node| cluster.kill(node));
    assert!(!web.output(&daily.replace("--days 30", "--days 9999")).status.success());
    nodes.iter().for_each(|node| cluster.start_again(node));
    web.run(&daily);
    let new = serial("cat /var/lib/lego/certificates/www.example.com.crt");
    assert!(!new.is_empty() && new != old);
    assert_eq!(known(), new);
    eventually("nginx serves the second", || served() == new);
    assert_eq!(cluster.run(changes), changes_before);
}
