use quorate_testkit::program;

use super::host::Host;
use crate::harness::Nginx;

#[test]
fn nginx_serves_through_the_installed_deb() {
    let programs = ["dpkg-shlibdeps", "nginx", "p11tool", "setpriv", "ssh-keygen"];
    let Some(()) = programs.into_iter().try_for_each(|name| program(name).map(drop)) else {
        return;
    };
    let Some(mut host) = Host::with_package("deb.sh") else { return };
    // Indexing man pages is slow, and some container images leave them out.
    host.run("printf 'no-triggers\npath-include=*\n' > .dpkg.cfg");
    host.follow("The .deb", 0);
    assert_eq!(host.run("dpkg --verify quorate; command -v quorate"), "/usr/bin/quorate");
    host.assert_integrated();

    found_cluster(&mut host);
    let identity = host.follow("An agent", 0);
    let invitation = host.run(&format!("quorate client add web '{identity}'"));
    host.run("quorate grant add web sign --key www");
    host.export("INVITATION", &invitation);
    host.follow("An agent", 1);

    let web = host.with("OPENSSL_CONF", "/etc/quorate/openssl.cnf");
    web.run(
        "ln -s /etc/quorate/www.key www.ref
        openssl req -x509 -key www.ref -subj /CN=localhost -out www.crt",
    );
    let nginx = Nginx::start(&web, "www");
    let loaded = host.run(&format!("cat /proc/{}/maps", nginx.daemon.child.id()));
    assert!(loaded.contains("/lib/quorate/libquorate_openssl.so"), "{loaded}");
    nginx.fetch("-tls1_2").unwrap();
    host.run(
        "export GNUTLS_PIN=\"$(quorate token pin --home /var/lib/quorate-agent --key www)\"
        p11tool --login --test-sign 'pkcs11:token=quorate;object=www'",
    );

    host.follow("The .deb", 0);
    nginx.fetch("-tls1_3").unwrap();
    host.services.clear();
    nginx.fetch("-tls1_3").unwrap_err();

    let state = "find /var/lib/quorate-* /etc/quorate -type f -exec sha256sum {} +";
    let before = host.run(state);
    host.run("dpkg --purge quorate");
    assert_eq!(host.run(state), before);
    assert_eq!(host.run("find /usr/bin/ /usr/lib/ -maxdepth 3 -name '*quorate*'"), "");
}

/// Both nodes are needed to sign, and the first is the package's.
fn found_cluster(host: &mut Host) {
    host.run("echo 127.0.0.1 node1.example.com > hosts; mount --bind hosts /etc/hosts");
    let first = host.follow("A node", 0);
    let second = host.run("quorate node init --dir node --name node-2 --advertise 127.0.0.1:7500");
    host.serve("quorate node run --dir node");
    host.run(&format!(
        "ssh-keygen -q -t ed25519 -N '' -f admin
        quorate cluster init --admin-key admin --threshold 2 '{first}' '{second}'
        openssl genrsa -out whole.key 2048
        quorate key import www whole.key
        rm whole.key"
    ));
}
