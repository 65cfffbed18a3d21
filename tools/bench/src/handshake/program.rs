//! Debian's TLS servers, each set up to make full handshakes on loopback and nothing else.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

pub(super) const CERTIFICATE: &str = "site.crt";
pub(super) const KEY: &str = "site.key";
pub(super) const CONFIGURATION: &str = "site.conf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Program {
    /// One process.
    Nginx,
    /// 16 workers.
    NginxWorkers,
    /// One process with 128 threads.
    Apache,
    /// One process in the asynchronous mode.
    Haproxy,
    /// 16 login processes that each serve many clients. It needs root.
    Dovecot,
}

impl Program {
    /// The error says why it cannot run.
    pub(super) fn find(self) -> Result<PathBuf, String> {
        let name = match self {
            Self::Nginx | Self::NginxWorkers => "nginx",
            Self::Apache => "apache2",
            Self::Haproxy => "haproxy",
            Self::Dovecot if rustix::process::geteuid().is_root() => "dovecot",
            Self::Dovecot => return Err("dovecot takes root".into()),
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        // Only root has them in the path on Debian.
        let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
        let found = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
        found.ok_or_else(|| format!("{name} is not installed"))
    }

    /// The server's flags, ending with the one that takes the configuration.
    pub(super) fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Nginx | Self::NginxWorkers => &["-e", "stderr", "-p", ".", "-c"],
            Self::Apache => &["-X", "-f"],
            Self::Haproxy => &["-db", "-f"],
            Self::Dovecot => &["-F", "-c"],
        }
    }

    pub(super) fn configuration(self, address: SocketAddr, dir: &Path) -> String {
        let (dir, ip, port) = (dir.display(), address.ip(), address.port());
        match self {
            Self::Nginx | Self::NginxWorkers => {
                let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
                let temporary = temporary.map(|kind| format!("{kind}_temp_path tmp;")).concat();
                // Only root's workers would change their user, and lose the agent's socket.
                let processes = match self {
                    Self::Nginx => "master_process off;",
                    _ => "worker_processes 16; user root;",
                };
                let sharing = if self == Self::Nginx { "" } else { "reuseport" };
                format!(
                    "daemon off; {processes} pid pid; error_log stderr; env OPENSSL_CONF;
                    events {{}}
                    http {{
                        access_log off; {temporary}
                        server {{
                            listen {address} ssl {sharing};
                            ssl_protocols TLSv1.3; ssl_session_cache off; ssl_session_tickets off;
                            ssl_certificate {CERTIFICATE}; ssl_certificate_key {KEY};
                        }}
                    }}"
                )
            }
            Self::Apache => format!(
                r#"LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
                LoadModule ssl_module /usr/lib/apache2/modules/mod_ssl.so
                ServerRoot "{dir}"
                ServerName localhost
                PidFile pid
                ErrorLog /dev/stderr
                User #65534
                Group #65534
                Listen {address}
                ListenBacklog 2048
                ServerLimit 1
                ThreadLimit 128
                ThreadsPerChild 128
                MaxRequestWorkers 128
                SSLEngine on
                SSLProtocol TLSv1.3
                SSLSessionTickets off
                SSLCertificateFile {CERTIFICATE}
                SSLCertificateKeyFile {KEY}
                "#
            ),
            Self::Haproxy => format!(
                "global
                    ssl-mode-async
                    ssl-load-extra-del-ext
                    tune.ssl.cachesize 0
                frontend site
                    bind {address} ssl crt {dir}/{CERTIFICATE} no-tls-tickets ssl-min-ver TLSv1.3
                    maxconn 500
                    mode http
                    timeout client 1m\n"
            ),
            Self::Dovecot => format!(
                "import_environment = OPENSSL_CONF
                base_dir = {dir}/run
                state_dir = {dir}/state
                log_path = /dev/null
                protocols = imap
                listen = {ip}
                ssl = required
                ssl_options = no_ticket
                ssl_cert = <{dir}/{CERTIFICATE}
                ssl_key = <{dir}/{KEY}
                default_client_limit = 2000
                passdb {{
                    driver = passwd-file
                    args = /dev/null
                }}
                service imap-login {{
                    service_count = 0
                    process_min_avail = 16
                    process_limit = 16
                    vsz_limit = 0
                    inet_listener imap {{
                        port = 0
                    }}
                    inet_listener imaps {{
                        port = {port}
                    }}
                }}
                "
            ),
        }
    }
}
