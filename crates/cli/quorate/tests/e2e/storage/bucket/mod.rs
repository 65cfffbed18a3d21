//! Against MinIO, on loopback.

mod mock;
mod profiles;
mod quirks;

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use quorate_testkit::program;

use super::*;
use crate::harness::{Daemon, eventually, free_port};

const USER: &str = "quorate-test";
const PASSWORD: &str = "protects-nothing";

/// A server with the bucket `vault`, and a shell that reaches it.
struct Bucket {
    shell: Shell,
    port: u16,
    _server: Daemon,
}

impl Bucket {
    fn start(shell: &Shell) -> Self {
        let port = free_port();
        let server = [
            ("MINIO_ROOT_USER", USER),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ];
        let server =
            server.iter().fold(shell.clone(), |shell, (name, value)| shell.with(name, value));
        let _server =
            server.spawn(&format!("minio server --address 127.0.0.1:{port} minio"), "minio.log");
        let shell = shell.with("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"));
        let shell = shell.with("AWS_ACCESS_KEY_ID", USER).with("AWS_SECRET_ACCESS_KEY", PASSWORD);
        let bucket = Self { shell, port, _server };
        eventually("MinIO is up", || bucket.shell.output(&curl("-X PUT", "")).status.success());
        bucket
    }

    fn curl(&self, flags: &str, key: &str) -> String {
        self.shell.run(&curl(flags, key))
    }

    /// A shell whose requests pass `on_request`, which sees the first bytes of each.
    fn behind(&self, on_request: impl FnMut(&[u8]) + Send + 'static) -> Shell {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.port);
        let (address, on_request) =
            (listener.local_addr().unwrap(), Arc::new(Mutex::new(on_request)));
        std::thread::spawn(move || {
            for mut client in listener.incoming().map_while(Result::ok) {
                let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)) else { return };
                let (mut replies, mut back) =
                    (server.try_clone().unwrap(), client.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ = io::copy(&mut replies, &mut back);
                    back.shutdown(Shutdown::Both)
                });
                let on_request = on_request.clone();
                std::thread::spawn(move || {
                    let mut buffer = [0; 16 << 10];
                    while let Ok(len @ 1..) = client.read(&mut buffer) {
                        on_request.lock().unwrap()(&buffer[..len]);
                        let _ = server.write_all(&buffer[..len]);
                    }
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        self.shell.with("AWS_ENDPOINT_URL", format!("http://{address}"))
    }
}

/// Another program's request to the bucket.
fn curl(flags: &str, key: &str) -> String {
    format!(
        "curl -sSf --aws-sigv4 aws:amz:us-east-1:s3 --user {USER}:{PASSWORD} \
            -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' {flags} $AWS_ENDPOINT_URL/vault/{key}"
    )
}

fn start(key_type: &str) -> Option<(Cluster, Bucket)> {
    program("minio").and(program("curl"))?;
    // MinIO refuses a request that was signed at another time than its own.
    let cluster = with_key(Cluster::start_in(&Shell::new().on_real_clock(), ""), key_type);
    let bucket = Bucket::start(&cluster);
    Some((cluster, bucket))
}

#[test]
fn a_bucket_comes_back_whole_after_two_rotations() {
    let Some((_cluster, bucket)) = start("ristretto255") else { return };
    plant_tree(&bucket.shell, 200);
    bucket.shell.run("quorate encrypt --key data --in plain --out s3://vault/store");
    let writes = Arc::new(Mutex::new(Vec::new()));
    let seen = writes.clone();
    let shell = bucket.behind(move |request| {
        if let Some(path) = request.strip_prefix(b"PUT ") {
            let path = path.split(|byte| *byte == b' ').next().unwrap();
            seen.lock().unwrap().push(String::from_utf8_lossy(path).into_owned());
        }
    });
    // More writes than can be under way at once.
    survives_two_rotations(&shell, "s3://vault/store", 203, || writes.lock().unwrap().len() > 40);
    let bodies: Vec<_> =
        writes.lock().unwrap().extract_if(.., |it| !it.ends_with(".qwrap")).collect();
    assert_eq!(bodies, ["/vault/store/late"]);
}

#[test]
fn a_bucket_keeps_modes_times_and_links_through_nightly_runs_and_a_restore() {
    let Some((cluster, bucket)) = program("age-keygen").and_then(|_| start("p256")) else { return };
    let (store, flags) = ("s3://vault/store", "--bind-names");
    let shell =
        &attributes::survives_nightly_runs_and_the_loss_of(cluster, &bucket.shell, store, flags);

    // Only in a bucket can one name be both a link and a folder.
    shell.run(
        "mkdir outside forged; ln -s ../outside forged/a; echo forged > file
        quorate encrypt --key data --in forged --out s3://vault/forged
        quorate encrypt --key data --in file --out s3://vault/forged/a/file",
    );
    shell.output("for _ in 1 2; do quorate decrypt --in s3://vault/forged/ --out out || :; done");
    assert_eq!(shell.run("ls -A outside"), "");

    let night = "quorate encrypt --key data --changed --in mixed --out s3://vault/mixed";
    shell.run(&format!("mkdir -p mixed/a; touch mixed/a/file mixed/b; {night}"));
    for swap in ["mv mixed/a a; touch mixed/a", "rm mixed/?; mkdir mixed/b"] {
        shell.fails(&format!("{swap}; {night}"), "or the reverse");
    }

    bucket.curl("-T 1-2", "token");
    shell.fails("quorate encrypt --key data --in file --out s3://vault/token", "a rotation token");
    bucket.curl("-X DELETE", "store/tool");
    shell.fails("quorate inspect s3://vault/store", "store/tool: only its wrap is there");
}

#[test]
fn a_bucket_of_named_objects_has_no_wraps() {
    let Some((_cluster, bucket)) = start("p256") else { return };
    named::survives_nightly_runs(&bucket.shell, "ristretto255", "s3://vault/store");
    assert!(!bucket.curl("", "").contains(".qwrap"));
    bucket.curl("-X PUT -H 'x-amz-copy-source: /vault/store/tool'", "store/copy");
    let decrypt = "quorate decrypt --context srv --in s3://vault/store --out";
    bucket
        .shell
        .fails(&format!("{decrypt} again"), "store/copy: it was encrypted under another name");
    let over =
        "quorate decrypt --context srv/tool --in s3://vault/store/copy --out s3://vault/store/tool";
    bucket.shell.fails(over, "it holds an encrypted object");
}

#[test]
fn an_update_does_not_overwrite_a_concurrent_writer() {
    let Some((_cluster, bucket)) = start("p256") else { return };
    bucket.shell.run(
        "for text in old new; do echo $text | quorate encrypt --key data > $text; done
        quorate key rotate data --token token",
    );
    bucket.curl("-T old", "object");
    let (mut rival, direct) = (Some("-T new -H 'x-amz-meta-owner: rival'"), bucket.shell.clone());
    let shell = bucket.behind(move |request| {
        if let Some(flags) = rival.take_if(|_| request.starts_with(b"PUT ")) {
            direct.run(&curl(flags, "object"));
        }
    });
    assert_eq!(shell.run("quorate update --token token s3://vault"), "1 updated");
    assert_eq!(census(&shell, "s3://vault/object"), [(2, 1)]);
    assert_eq!(shell.run("quorate decrypt --in s3://vault/object"), "new");
    assert!(bucket.curl("-I", "object").contains("x-amz-meta-owner: rival"));
}

#[test]
fn a_rewrite_keeps_the_class_the_tags_and_the_metadata() {
    let Some((_cluster, bucket)) = start("p256") else { return };
    bucket
        .shell
        .run("echo x | quorate encrypt --key data > x; quorate key rotate data --token token");
    let headers =
        ["cache-control: no-cache", "x-amz-meta-a: b c", "x-amz-storage-class: REDUCED_REDUNDANCY"];
    let flags = headers.map(|header| format!("-H '{header}'")).join(" ");
    bucket.curl(&format!("-T x {flags} -H 'x-amz-tagging: team=a%20b%2Bc'"), "x");
    assert_eq!(bucket.shell.run("quorate update --token token s3://vault"), "1 updated");
    let found = bucket.curl("-I", "x").to_lowercase();
    assert!(headers.iter().all(|header| found.contains(&header.to_lowercase())), "{found}");
    assert!(bucket.curl("", "x?tagging=").contains("<Key>team</Key><Value>a b+c</Value>"));
}

#[test]
fn replacing_an_object_leaves_one_wrap_unless_the_bucket_keeps_versions() {
    let Some((_cluster, bucket)) = start("p256") else { return };
    let replace_thrice = || {
        let script =
            "for n in 1 2 3; do echo $n | quorate encrypt --key data --out s3://vault/x; done
            quorate decrypt --in s3://vault/x";
        assert_eq!(bucket.shell.run(script), "3");
        bucket.curl("", "").matches(".qwrap</Key>").count()
    };
    // A body without Quorate's metadata.
    bucket.shell.run("echo 0 | quorate encrypt --key data --detach --out x");
    bucket.curl("-T x.*.qwrap", "");
    bucket.curl("-T x", "");
    assert_eq!(replace_thrice(), 1);
    let enabled = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    bucket.curl(&format!("-X PUT -d '{enabled}'"), "?versioning=");
    assert_eq!(replace_thrice(), 4);
    bucket
        .shell
        .run("quorate key rotate data --token token; quorate update --token token s3://vault");
    assert_eq!(census(&bucket.shell, "s3://vault"), [(2, 4)]);
}

#[test]
fn a_wrap_under_object_lock_stays_locked_through_an_update() {
    let Some((_cluster, bucket)) = start("p256") else { return };
    let run = |flags, key| bucket.shell.run(&curl(flags, key).replace("/vault/", "/locked/"));
    run("-X PUT -H 'x-amz-bucket-object-lock-enabled: true'", "");
    bucket
        .shell
        .run("echo x | quorate encrypt --key data > x; quorate key rotate data --token token");
    let lock = "-T x -H \"content-md5: $(openssl md5 -binary x | base64)\" \
        -H 'x-amz-object-lock-mode: GOVERNANCE' \
        -H 'x-amz-object-lock-retain-until-date: 2200-01-01T00:00:00Z'";
    run(lock, "x");
    assert_eq!(bucket.shell.run("quorate update --token token s3://locked"), "1 updated");
    assert!(run("-I", "x").to_lowercase().contains("retain-until-date: 2200-01-01"));
}

#[test]
fn a_long_object_is_streamed_and_read_by_range() {
    let Some((_cluster, Bucket { shell, _server, .. })) = start("p256") else { return };
    shell.run(
        "head -c 20000000 /dev/urandom > plain
        quorate encrypt --key data --in plain --out s3://vault/a/
        cat plain | quorate encrypt --key data --out s3://vault/a/plain
        quorate decrypt --in s3://vault/a/plain --out s3://vault/clear
        quorate encrypt --key data --in s3://vault/clear | quorate decrypt | cmp - plain
        quorate decrypt --in s3://vault/a/plain --offset 19000000 --length 99 > part",
    );
    assert_eq!(shell.read("part"), shell.read("plain")[19_000_000..19_000_099]);
}

#[test]
fn foreign_objects_are_left_alone_and_mistakes_are_named() {
    let Some((_cluster, bucket)) = start("p256") else { return };
    let shell = &bucket.shell;
    shell.run("echo x | quorate encrypt --key data --out s3://vault/a/x; quorate key rotate data --token token");
    bucket.curl("-T data.1", "a/notes");
    bucket.curl("-X PUT -d ''", "a/empty");
    bucket.curl("-X PUT -d ''", "a/folder/");
    assert_eq!(shell.run("quorate update --token token s3://vault/a/"), "1 updated, 2 not objects");
    shell.fails("quorate inspect s3://vault/typo", "there is nothing there");
    shell.fails("quorate inspect s3://absent/", "NoSuchBucket");
    shell.fails("quorate encrypt --key data --in s3://vault/a --out s3://vault/a/b", "inside");
    shell.fails(
        "quorate decrypt --in s3://vault/a/x --out s3://vault/a/x",
        "would replace the input",
    );
    shell.with("AWS_SECRET_ACCESS_KEY", "wrong").fails("quorate inspect s3://vault/", "403");
}

#[test]
fn the_metadata_service_is_asked_only_on_request() {
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    service.set_nonblocking(true).unwrap();
    let url = format!("http://{}", service.local_addr().unwrap());
    let shell = Shell::new().with("AWS_METADATA_ENDPOINT", &url).with("AWS_ENDPOINT_URL", &url);
    shell.fails("quorate inspect s3://vault/", "there are no credentials");
    assert!(service.accept().is_err());

    let _asking = shell.spawn("quorate inspect s3://vault/ --cloud-credentials", "asking.log");
    let mut request = [0; 21];
    eventually("it asks", || {
        service.accept().is_ok_and(|(mut it, _)| it.read_exact(&mut request).is_ok())
    });
    assert_eq!(&request, b"PUT /latest/api/token");
}
