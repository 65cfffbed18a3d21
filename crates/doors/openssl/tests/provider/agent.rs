//! An agent that has `openssl pkeyutl` do the work.

use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use pkcs8::der::Decode;
use pkcs8::der::asn1::UintRef;
use quorate_agent_proto::{DecryptPadding, Operation, Refusal, RefusalKind, Response, frame};

pub(crate) const TOKEN: [u8; 32] = [9; 32];

/// Dropping it hangs up on everyone and frees the address.
pub(crate) struct Agent {
    listener: UnixListener,
    acceptor: Option<JoinHandle<()>>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    openssl: PathBuf,
    key: PathBuf,
    connections: Mutex<Vec<UnixStream>>,
    operations: Mutex<Vec<Operation>>,
    fixed_response: Mutex<Option<Response>>,
    hold: Mutex<Option<Receiver<()>>>,
}

impl Agent {
    pub(crate) fn start(name: &str, openssl: &Path, key: &Path) -> Self {
        let listener =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        let state =
            Arc::new(State { openssl: openssl.into(), key: key.into(), ..State::default() });
        let (incoming, shared) = (listener.try_clone().unwrap(), state.clone());
        let acceptor = thread::spawn(move || {
            for stream in incoming.incoming().map_while(Result::ok) {
                shared.connections.lock().unwrap().push(stream.try_clone().unwrap());
                let state = shared.clone();
                thread::spawn(move || state.serve(stream));
            }
        });
        Self { listener, acceptor: Some(acceptor), state }
    }

    pub(crate) fn always_answer(&self, response: Response) {
        *self.state.fixed_response.lock().unwrap() = Some(response);
    }

    /// Holds back the answer to the next request until the result is dropped.
    pub(crate) fn hold_one(&self) -> Sender<()> {
        let (release, hold) = mpsc::channel();
        *self.state.hold.lock().unwrap() = Some(hold);
        release
    }

    pub(crate) fn operations(&self) -> Vec<Operation> {
        self.state.operations.lock().unwrap().clone()
    }

    pub(crate) fn connections(&self) -> usize {
        self.state.connections.lock().unwrap().len()
    }

    pub(crate) fn hang_up(&self) {
        for stream in self.state.connections.lock().unwrap().iter() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both).unwrap();
        self.acceptor.take().unwrap().join().unwrap();
        self.hang_up();
    }
}

impl State {
    fn serve(&self, mut stream: UnixStream) -> io::Result<()> {
        loop {
            let mut header = [0; frame::HEADER_LEN];
            stream.read_exact(&mut header)?;
            let mut body = vec![0; frame::body_len(header).unwrap()];
            stream.read_exact(&mut body)?;
            let request = frame::decode_request(&body).unwrap();
            assert_eq!((request.token.expose(), &*request.key_name), (&TOKEN, "www"));
            let hold = self.hold.lock().unwrap().take();
            self.operations.lock().unwrap().push(request.operation.clone());
            let _released = hold.map(|hold| hold.recv());
            let fixed = self.fixed_response.lock().unwrap().clone();
            let response = fixed.unwrap_or_else(|| self.perform(request.operation));
            stream.write_all(&frame::encode_response(&response))?;
        }
    }

    fn perform(&self, operation: Operation) -> Response {
        let is_ecdsa = match operation {
            Operation::EcdsaSign { .. } => true,
            Operation::HashAndSign { .. } => self.has_ec_key(),
            _ => false,
        };
        let hashing;
        let (verb, input, options) = match operation {
            Operation::EcdsaSign { digest } => ("-sign", digest, String::new()),
            Operation::Ed25519Sign { message } => {
                ("-sign -rawin -in /dev/stdin", message, String::new())
            }
            Operation::RsaSign { hash, digest, pss_salt_len } => {
                ("-sign", digest, format!("digest:{hash:?} {}", pss(pss_salt_len)))
            }
            Operation::HashAndSign { hash, message, pss_salt_len } => {
                hashing = format!("-sign -rawin -in /dev/stdin -digest {hash:?}");
                (&*hashing, message, pss(pss_salt_len))
            }
            Operation::RsaDecrypt {
                padding: DecryptPadding::Oaep { hash, mgf_hash, label },
                ciphertext,
            } => {
                let mut options =
                    format!("rsa_padding_mode:oaep rsa_oaep_md:{hash:?} rsa_mgf1_md:{mgf_hash:?}");
                if !label.is_empty() {
                    options += &format!(" rsa_oaep_label:{}", hex::encode(label));
                }
                ("-decrypt", ciphertext, options)
            }
            Operation::RsaDecrypt { ciphertext, .. } => ("-decrypt", ciphertext, String::new()),
            Operation::Derive { peer, ukm: None } => {
                ("-derive -peerform DER -peerkey /dev/stdin", peer, String::new())
            }
            other => panic!("unexpected {other:?}"),
        };
        let mut command = Command::new(&self.openssl);
        command.arg("pkeyutl").args(verb.split(' ')).arg("-inkey").arg(&self.key);
        command.env("OPENSSL_CONF", "/dev/null");
        command.args(options.split_whitespace().flat_map(|option| ["-pkeyopt", option]));
        // Not a pipe, since Ed25519 needs to know the length.
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        let output = command.stdin(file.reopen().unwrap()).output().unwrap();
        if !output.status.success() {
            return Err(Refusal { kind: RefusalKind::Failed, message: "pkeyutl failed".into() });
        }
        Ok(if is_ecdsa { r_and_s(&output.stdout) } else { output.stdout }.into())
    }

    fn has_ec_key(&self) -> bool {
        let mut command = Command::new(&self.openssl);
        command.args(["pkey", "-noout", "-text_pub", "-in"]).arg(&self.key);
        let output = command.env("OPENSSL_CONF", "/dev/null").output().unwrap();
        !String::from_utf8_lossy(&output.stdout).contains("Modulus")
    }
}

fn pss(salt_len: Option<usize>) -> String {
    salt_len.map(|len| format!("rsa_padding_mode:pss rsa_pss_saltlen:{len}")).unwrap_or_default()
}

fn r_and_s(der: &[u8]) -> Vec<u8> {
    // On P-256 a signature has at most 72 bytes. On P-384 it is as good as never that short.
    let len = if der.len() > 72 { 48 } else { 32 };
    let widen = |number: &[u8]| [&vec![0; len - number.len()], number].concat();
    Vec::<UintRef>::from_der(der).unwrap().iter().flat_map(|half| widen(half.as_bytes())).collect()
}
