//! kube-apiserver on etcd, with no kubelet and no controllers.

use std::ops::Deref;

use super::{Daemon, Shell, eventually};

const API_SERVER: &str = "kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --token-auth-file tokens.csv --tls-cert-file tls.crt --tls-private-key-file tls.key \
    --service-account-issuer test --service-account-key-file tls.key \
    --service-account-signing-key-file tls.key --service-cluster-ip-range 10.0.0.0/24 \
    --enable-priority-and-fairness=false --watch-cache=false";

/// Derefs to a shell whose `kubectl` is the administrator's.
pub(crate) struct ControlPlane {
    shell: Shell,
    _etcd: Daemon,
}

impl ControlPlane {
    /// Starts etcd. The host must be isolated, with a `/run` of its own.
    pub(crate) fn start(host: &Shell) -> Self {
        // kubectl checks the certificate's dates.
        let shell = host.on_real_clock();
        shell.run(
            "openssl ecparam -name prime256v1 -genkey -noout -out tls.key
            openssl req -x509 -key tls.key -out tls.crt \
                -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1
            echo token,admin,1,system:masters > tokens.csv
            mkdir -p .kube; cat > .kube/config <<EOF
{ current-context: test, users: [{ name: admin, user: { token: token } }],
  clusters: [{ name: test, cluster: { server: 'https://127.0.0.1:6443', certificate-authority: ../tls.crt } }],
  contexts: [{ name: test, context: { cluster: test, user: admin } }] }
EOF",
        );
        let _etcd = shell.spawn("etcd --data-dir /run/etcd --election-timeout 500", "etcd.log");
        Self { shell, _etcd }
    }

    /// Starts the API server with further `flags`, and waits until it is ready.
    pub(crate) fn api_server(&self, flags: &str) -> Daemon {
        let mut server = self.spawn(&format!("{API_SERVER} {flags}"), "apiserver.log");
        eventually("the API server is ready", || {
            assert!(server.child.try_wait().unwrap().is_none(), "the API server has ended");
            std::thread::sleep(std::time::Duration::from_millis(200));
            let get =
                "curl -sf --cacert tls.crt -H 'Authorization: Bearer token' https://127.0.0.1:6443";
            self.output(&format!("{get}/readyz; {get}/api/v1/namespaces/default")).status.success()
        });
        server
    }
}

impl Deref for ControlPlane {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.shell
    }
}
