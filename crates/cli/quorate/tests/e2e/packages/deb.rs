use quorate_testkit::program;

use super::host::Host;
use crate::doors::blocks;
use crate::harness::Nginx;

const BACKUP_PAGE: &str = include_str!("../../../../../../docs/operate/backup.md");

#[test]
fn nginx_serves_through_the_installed_deb() {
    let programs = ["age-keygen", "dpkg-shlibdeps", "nginx", "p11tool", "setpriv", "ssh-keygen"];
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

    back_up_nightly(&mut host);

    host.follow("The .deb", 0);
    nginx.fetch("-tls1_3").unwrap();
    host.services.clear();
    nginx.fetch("-tls1_3").unwrap_err();
    host.fails(&host.command_of("quorate-backup"), "node-1");
    assert_eq!(host.run("ls /var/backups/quorate | wc -l"), "1");

    let state =
        "find /var/lib/quorate-* /var/backups/quorate /etc/quorate -type f -exec sha256sum {} +";
    let before = host.run(state);
    host.run("dpkg --purge quorate");
    assert_eq!(host.run(state), before);
    assert_eq!(host.run("find /usr/bin/ /usr/lib/ -maxdepth 3 -name '*quorate*'"), "");
}

/// The manual's recipe, whose file and logged fingerprint must give the key back.
fn back_up_nightly(host: &mut Host) {
    let [init, enrol, start] = blocks(BACKUP_PAGE, "Nightly backups");
    host.run("age-keygen -o ann.txt; quorate recovery set --threshold 1 $(age-keygen -y ann.txt)");
    let is_stale = |host: &Host| {
        String::from_utf8_lossy(&host.output("quorate status --json").stdout)
            .contains("backup-stale")
    };
    assert!(is_stale(host));
    let identity = host.type_in(init);
    host.export("IDENTITY", &identity);
    let invitation = host.type_in(enrol);
    host.export("INVITATION", &invitation);
    host.type_in(start);
    assert!(!is_stale(host));
    host.run(
        "test -L /etc/systemd/system/timers.target.wants/quorate-backup.timer
        quorate backup export --in /var/backups/quorate/2*T*Z.backup --identity ann.txt --key www \
            --expect $(sed -n 's/.*the fingerprint //p' journal) --out exported.key
        quorate key public www --out www.pub
        openssl pkey -in exported.key -pubout | cmp - www.pub",
    );
    host.fails("quorate sign --home /var/lib/quorate-backup --key www --out signature", "no grant");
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
