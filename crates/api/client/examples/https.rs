//! Serves a greeting over TLS with rustls, on a key of the cluster.
//!
//! ```sh
//! cargo run -p quorate-client --features rustls --example https www www.crt 127.0.0.1:8443
//! ```

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use quorate_client::Home;
use quorate_client::tls::TlsClient;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::SingleCertAndKey;
use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, name, chain, address] = &Vec::from_iter(std::env::args())[..] else {
        return Err("name a key, its certificate file, and an address to listen on".into());
    };
    serve(&Home::new(std::env::var("QUORATE_HOME")?), name, chain.as_ref(), address).await
}

pub(crate) async fn serve(
    home: &Home,
    name: &str,
    chain: &Path,
    address: &str,
) -> Result<(), Box<dyn Error>> {
    let chain = CertificateDer::pem_file_iter(chain)?.collect::<Result<_, _>>()?;
    let key = TlsClient::open(home)?.offloading().key(name)?;
    let certified = Arc::new(SingleCertAndKey::from(key.certified(chain)?));
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(certified);

    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind(address).await?;
    loop {
        let (acceptor, (stream, peer)) = (acceptor.clone(), listener.accept().await?);
        tokio::spawn(async move {
            if let Err(error) = greet(acceptor, stream).await {
                eprintln!("{peer}: {error}");
            }
        });
    }
}

async fn greet(acceptor: TlsAcceptor, stream: TcpStream) -> io::Result<()> {
    let mut request = BufReader::new(acceptor.accept(stream).await?).lines();
    while request.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let mut stream = request.into_inner();
    stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello").await?;
    stream.shutdown().await
}
