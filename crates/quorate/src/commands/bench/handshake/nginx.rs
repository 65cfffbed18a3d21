//! Stock nginx on loopback, as one process.

use std::fmt::Display;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::process::{Child, Command};

use crate::commands::bench::broken;
use crate::commands::bench::usage::Service;
use crate::failure::{Failure, Outcome};

pub(super) const CERTIFICATE: &str = "site.crt";
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// Killed when dropped.
pub(super) struct Nginx {
    pub(super) address: SocketAddr,
    log: PathBuf,
    child: Child,
}

pub(super) fn find() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // Only root has it in the path on Debian.
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join("nginx")).find(|program| program.is_file())
}

impl Nginx {
    /// Serves the [`CERTIFICATE`] that lies beside `key`.
    pub(super) async fn start(mut command: Command, key: &Path) -> Outcome<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let (dir, name) = key.parent().zip(key.file_name()).expect("it is a file in a folder");
        let (config, log) = (key.with_extension("conf"), key.with_extension("log"));
        fs::write(&config, configuration(address, name.display()))?;
        command.args(["-e", "stderr", "-p"]).arg(dir).arg("-c").arg(config);
        let child = command.stderr(File::create(&log)?).spawn()?;

        let (mut nginx, started) = (Self { address, log, child }, Instant::now());
        while TcpStream::connect(address).is_err() {
            if nginx.child.try_wait()?.is_some() || started.elapsed() > START_TIMEOUT {
                return Err(nginx.blame("nginx did not start"));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(nginx)
    }

    pub(super) fn cpu(&self) -> Outcome<Duration> {
        Service::of(&self.child)?.cpu()
    }

    /// Adds nginx's last words, since its log is about to be removed.
    pub(super) fn blame(&self, what: impl Display) -> Failure {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        broken(format!("{what}: {}", log.lines().last().unwrap_or("nginx logged no error")))
    }
}

fn configuration(address: SocketAddr, key: impl Display) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path nginx-tmp;")).concat();
    format!(
        "daemon off; master_process off; pid {key}.pid; error_log stderr; env OPENSSL_CONF;
        events {{}}
        http {{
            access_log off; {temporary}
            server {{
                listen {address} ssl;
                ssl_protocols TLSv1.3; ssl_session_cache off; ssl_session_tickets off;
                ssl_certificate {CERTIFICATE}; ssl_certificate_key {key};
            }}
        }}"
    )
}
