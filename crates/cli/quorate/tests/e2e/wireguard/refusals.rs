//! What `quorate wg` says when it cannot start.

use super::*;

#[test]
fn a_mistake_is_explained_and_leaves_nothing_behind() {
    let Some([host, _]) = two_hosts() else { return };
    let cluster = Cluster::start_in(&host, "--nodes 1 --threshold 1 --refresh 1h");
    cluster.run("quorate key create gateway --type x25519; quorate key create ssh --type ed25519");
    let whole = cluster.run("wg genkey");
    cluster.fails(RUN, "wg0.conf");
    for (settings, words) in [
        (&*whole, "wg0.conf: line 2: PrivateKey is a whole key"),
        ("quorate:nobody", "nobody"),
        ("quorate:ssh", "is not of type x25519"),
        ("quorate:/dev/null", "the file is empty"),
        ("quorate:gateway\nListenPort = many", "line 3: expected a port"),
        ("quorate:gateway\nMTU = 1000\nAddress = fd00::1/64", "`ip address replace fd00::1/64"),
    ] {
        cluster.write("wg0.conf", format!("[Interface]\nPrivateKey = {settings}\n"));
        assert!(!cluster.fails(RUN, words).contains(&whole));
    }

    cluster.write("wg0.conf", "[Interface]\nPrivateKey = quorate:gateway\nListenPort = 51820\n");
    cluster.fails("quorate wg psk --interface wg0 --config wg0.conf", "`wg show wg0 dump` failed");
    assert_eq!(
        cluster.output("quorate wg run --interface ../x --config wg0.conf").status.code(),
        Some(2)
    );
    assert_eq!(cluster.run("ip -brief link show type tun"), "");

    let _stock = Stock::start(&host, 1);
    cluster.fails(
        "quorate wg run --interface wg1 --config wg0.conf",
        "cannot listen on UDP port 51820",
    );
    assert!(!cluster.run("quorate token list").contains("wg0.conf"));
}
