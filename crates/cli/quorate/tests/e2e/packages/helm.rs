//! The chart, as `docs/operate/helm.md` installs it, on an API server that runs no pod.

use quorate_testkit::program;
use serde_json::Value;

use super::PACKAGING;
use crate::doors::blocks;
use crate::harness::{Cluster, ControlPlane, Daemon, Shell, eventually};

const PAGE: &str = include_str!("../../../../../../docs/operate/helm.md");
const MANIFESTS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/packages/samples/manifests-v1");
const CHART: &str = "packaging/kubernetes/quorate";
const EVERY_VALUE: &str = r#"
image: {tag: "2", pullSecrets: [registry]}
nodes:
  advertise: $(POD).example.com:7400
  lockMemory: false
  sealSecret: seal
  storage: {size: 1Gi, className: local}
  podAnnotations: {a: b}
  nodeSelector: {a: b}
  tolerations: [{key: a, operator: Exists}]
web: {enabled: true, server: "return 200 served;", podAnnotations: {a: b}, resources: {limits: {cpu: 1}}}
"#;

#[test]
fn the_chart_installs_takes_over_the_manifests_and_its_commands_run() {
    let programs = ["curl", "etcd", "helm", "kube-apiserver", "kubectl", "nginx", "openssl"];
    let found = programs.into_iter().try_for_each(|name| program(name).map(drop));
    let Some(host) = found.and_then(|()| Shell::new().disposable(&["etc", "usr", "var"])) else {
        return;
    };
    let cluster = Cluster::start_in(&host, "");
    cluster.import_site("www", "");
    cluster.run(&format!("ln -s '{PACKAGING}' '{MANIFESTS}' .; cp -r dev/agent agent"));
    // The pod's agent listens at the same address.
    cluster.kill("agent");
    host.write("all.yaml", EVERY_VALUE);
    let admin = ControlPlane::start(&host.with("IMAGE", "registry.example.com/quorate"));
    let mut server = admin.api_server("");

    admin.run(&format!(
        "helm lint --strict {CHART} >&2; helm lint --strict {CHART} -f all.yaml >&2"
    ));
    admin.refuses(&format!("helm template {CHART} --set nodes.replica=5"), "replica");
    admin.refuses(&format!("helm template {CHART} --set nodes.advertise=a:1"), "must hold $(POD)");
    admin.run(
        "kubectl create namespace strict
        kubectl label namespace strict pod-security.kubernetes.io/warn=restricted",
    );
    let dry_run = |flags: &str| {
        format!(
            "helm template quorate {CHART} -n strict {flags} |
                kubectl apply -n strict -f - --dry-run=server --validate=strict --warnings-as-errors"
        )
    };
    assert_eq!(admin.run(&dry_run("-f all.yaml")).lines().count(), 6);
    admin.refuses(&dry_run(""), "IPC_LOCK");

    let [install, _] = blocks(PAGE, "Nodes");
    let [sidecar] = blocks(PAGE, "nginx with a sidecar");
    assert!(admin.run(install).contains("quorate-node-3 -- cat /var/lib/quorate/join"));
    admin.run(sidecar);
    admin.run("helm uninstall quorate web; kubectl apply -f manifests-v1/");
    let uids = "kubectl get statefulset,deployment -o jsonpath='{.items[*].metadata.uid}'";
    let before = admin.run(uids);
    admin.run(blocks::<1>(PAGE, "From the manifests")[0]);
    assert_eq!(admin.run(uids), before);

    admin.run(&format!(
        "helm upgrade quorate {CHART} --reuse-values --set nodes.sealSecret=seal
        helm upgrade web {CHART} --reuse-values --set web.server='return 200 served;'"
    ));
    let pod = |of| admin.json(&format!("kubectl get {of} -o jsonpath={{.spec.template.spec}}"));
    let (node, web) = (pod("statefulset quorate-node"), pod("deployment web"));
    assert_eq!(node["containers"][0]["image"], image());
    admin.run("kubectl get configmap web -o jsonpath='{.data.nginx\\.conf}' > nginx.conf");
    server.child.kill().unwrap();

    // What the image and the pods' volumes hold.
    host.run(
        "rm -rf /var/lib/quorate /etc/quorate /usr/local/lib/quorate
        mkdir -p /var/lib/quorate /var/cache/nginx /etc/quorate /usr/local/lib/quorate
        mount -t tmpfs log /var/log; mkdir /var/log/nginx
        built=$(dirname \"$(command -v quorate)\")
        ln -s \"$built/quorate\" /usr/local/lib/quorate/quorate-ipc-lock
        ln -s \"$built/libquorate_openssl.so\" /usr/local/lib/quorate
        echo passphrase > /etc/quorate/quorate-seal
        install -D -t /etc/enrolment agent/identity.pem agent/catalog
        install -D -t /etc/web www.crt; install -D -t /etc/nginx/pod nginx.conf",
    );
    let _running = [node, web].map(|pod| start(&host, &pod));
    let answers = |url: &str| host.output(&format!("curl -sf --cacert www.crt {url}"));
    eventually("the node is alive", || answers("127.0.0.1:7401/health").status.success());
    eventually("nginx serves", || answers("https://127.0.0.1:8443").stdout == b"served");
    host.run(
        "cd /var/lib/quorate; test -s join; test -s node/seal.age
        grep -F quorate-node-0.quorate-node.default.svc:7400 node/node.toml",
    );
}

fn image() -> String {
    format!("registry.example.com/quorate:{}", env!("CARGO_PKG_VERSION"))
}

/// Runs a pod's commands as a kubelet would, but in no container.
fn start(host: &Shell, pod: &Value) -> Vec<Daemon> {
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let (first, main) = (each(&pod["initContainers"]), each(&pod["containers"]));
    let run = |container: &Value| {
        let shell = each(&container["env"]).iter().fold(host.clone(), |shell, variable| {
            let value = variable["value"].as_str().unwrap_or("$(POD)");
            shell
                .with(variable["name"].as_str().unwrap(), value.replace("$(POD)", "quorate-node-0"))
        });
        let words = [each(&container["command"]), each(&container["args"])].concat();
        let quote = |word: &Value| format!("'{}' ", word.as_str().unwrap().replace('\'', r"'\''"));
        let command = String::from_iter(words.iter().map(quote));
        if main.contains(container) || container["restartPolicy"] == "Always" {
            return Some(shell.spawn(&command, &format!("{}.log", container["name"].as_str()?)));
        }
        // A pod's restart runs it again.
        shell.run(&format!("{command}; {command}"));
        None
    };
    first.iter().chain(&main).filter_map(run).collect()
}
