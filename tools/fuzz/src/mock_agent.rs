//! An agent for the two C modules to call. They do no arithmetic, so its results are made up.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA224, SHA256, SHA384, SHA512, digest};
use quorate_agent_proto::{
    AccessToken, Address, Hash, KeyInfo, KeyPage, KeyUses, Operation, Pin, Reference, Refusal,
    RefusalKind, Request, frame,
};
use quorate_types::PssParameters;
use quorate_types::asn1::{Der, integer, sequence};
use serde::{Deserialize, Serialize};

use crate::files::{in_scratch, sample};

/// That of a premaster secret, which fits every padding.
const PLAINTEXT_LEN: usize = 48;

/// Each key, with the length of its signatures or shared secrets.
pub(crate) static KEYS: LazyLock<Vec<(KeyInfo, usize)>> = LazyLock::new(|| {
    let sign = KeyUses { sign: true, ..KeyUses::default() };
    let derive = KeyUses { derive: true, ..KeyUses::default() };
    let rsa = public_key("");
    let pss = PssParameters { hash: Hash::Sha256, mgf_hash: Hash::Sha256, salt_len: 32 };
    // The numbers follow a header and an algorithm of 19 bytes.
    let pss = sequence(&[Der::new(pss.to_algorithm()), Der::new(rsa[19..].to_vec())]).to_vec();
    let keys = [
        ("rsa", rsa, KeyUses { decrypt: true, ..sign }, 256),
        ("pss", pss, sign, 256),
        ("p256", public_key("-p256"), sign, 64),
        ("p384", public_key("-p384"), sign, 96),
        ("ed25519", public_key("-ed25519"), sign, 64),
        ("ecdh", public_key("-p256"), derive, 32),
        ("x25519", public_key("-x25519"), derive, 32),
    ];
    let mut all = Vec::new();
    for ((name, public_key, uses, len), id) in keys.into_iter().zip(1u8..) {
        let certificates = vec![certificate(&public_key); if name == "p256" { 2 } else { 0 }];
        let (id, name) = ([id; 16], name.to_owned());
        all.push((KeyInfo { id, name, public_key, uses, was_whole: false, certificates }, len));
    }
    all
});

thread_local! {
    static AGENT: Agent = Agent::start();
}

/// What the agent does in place of its next answer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Lie {
    Answer(Vec<u8>),
    Refuse(RefusalKind),
    List(KeyPage),
    HangUp,
}

/// A handle on the agent, which listens in the scratch folder.
#[derive(Clone)]
pub(crate) struct Agent {
    pub(crate) pin: Pin,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    lies: VecDeque<Lie>,
    /// The latest request that it did not refuse, and its answer.
    answered: Option<(Operation, Vec<u8>)>,
}

impl Agent {
    /// This thread's agent, with nothing left of an earlier input.
    pub(crate) fn fresh() -> Self {
        let agent = AGENT.with(Self::clone);
        *agent.state.lock().unwrap() = State::default();
        agent
    }

    pub(crate) fn lie(&self, lie: Lie) {
        self.state.lock().unwrap().lies.push_back(lie);
    }

    /// Checks that the latest request was about `input`, and takes its answer.
    #[track_caller]
    pub(crate) fn answer_for(&self, input: &[u8]) -> Vec<u8> {
        let answered = self.state.lock().unwrap().answered.take();
        let (operation, answer) = answered.expect("a result did not come from the agent");
        let is_about_input = match &operation {
            Operation::HashAndSign { message, .. } | Operation::Ed25519Sign { message } => {
                message == input
            }
            // A host may hash, and may put a `DigestInfo` and padding in front.
            Operation::RsaSign { digest, .. } | Operation::EcdsaSign { digest } => {
                input.ends_with(digest) || is_digest_of(input, digest)
            }
            Operation::RsaDecrypt { ciphertext, .. } => ciphertext.ends_with(input),
            Operation::Derive { .. } => true,
            _ => false,
        };
        assert!(is_about_input, "the agent was asked about other bytes: {operation:?}");
        answer
    }

    fn start() -> Self {
        let path = in_scratch("agent");
        let listener = UnixListener::bind(&path).unwrap();
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let state = shared.clone();
                thread::spawn(move || serve(&state, stream));
            }
        });
        let pin = Pin {
            agent_uid: fs::metadata(&path).unwrap().uid(),
            agent: Address::Path(path),
            token: AccessToken::from_bytes([9; 32]),
            timeout: Duration::from_secs(60),
        };
        Self { pin, state }
    }
}

/// Whether any hash that the modules offer gives `claimed`.
pub(crate) fn is_digest_of(input: &[u8], claimed: &[u8]) -> bool {
    let hashes = [&SHA1_FOR_LEGACY_USE_ONLY, &SHA224, &SHA256, &SHA384, &SHA512];
    hashes.into_iter().any(|hash| digest(hash, input).as_ref() == claimed)
}

/// What a host that hashes for itself has signed with PKCS#1 v1.5.
pub(crate) fn digest_info() -> Vec<u8> {
    [hex::decode("3031300d060960864801650304020105000420").unwrap(), vec![1; 32]].concat()
}

/// The stored reference file whose name ends so.
pub(crate) fn sample_reference(suffix: &str) -> Vec<u8> {
    sample(&format!("crates/api/agent-proto/tests/samples/reference-v1{suffix}.pem"))
}

fn public_key(suffix: &str) -> Vec<u8> {
    Reference::from_pem(sample_reference(suffix)).unwrap().public_key
}

/// Only the outline of one: a serial number, four empty fields and the key.
fn certificate(public_key: &[u8]) -> Vec<u8> {
    let (empty, key) = (|| sequence(&[]), Der::new(public_key.to_vec()));
    sequence(&[sequence(&[integer(&[1]), empty(), empty(), empty(), empty(), key])]).to_vec()
}

fn serve(state: &Mutex<State>, mut stream: UnixStream) -> io::Result<()> {
    loop {
        let mut header = [0; frame::HEADER_LEN];
        stream.read_exact(&mut header)?;
        let mut body = vec![0; frame::request_len(header).unwrap()];
        stream.read_exact(&mut body)?;
        let request = frame::decode_request(&body).unwrap();
        let lie = state.lock().unwrap().lies.pop_front();
        let outcome = match lie {
            None => perform(&request),
            Some(Lie::Answer(answer)) => Ok(answer),
            Some(Lie::Refuse(kind)) => Err(kind),
            Some(Lie::List(page)) => Ok(page.encode().to_vec()),
            Some(Lie::HangUp) => return Ok(()),
        };
        state.lock().unwrap().answered = outcome.clone().ok().map(|it| (request.operation, it));
        let response =
            outcome.map(Into::into).map_err(|kind| Refusal { kind, message: "no".into() });
        stream.write_all(&frame::encode_response(&response))?;
    }
}

/// Every search finds every key, and leaves the module to match them.
fn perform(request: &Request) -> Result<Vec<u8>, RefusalKind> {
    let len = match request.operation {
        Operation::FindKeys(_) => {
            let keys = KEYS.iter().map(|(key, _)| key.clone()).collect();
            return Ok(KeyPage { keys, next: None }.encode().to_vec());
        }
        Operation::RsaDecrypt { .. } => PLAINTEXT_LEN,
        _ => {
            let named = KEYS.iter().find(|(key, _)| hex::encode(key.id) == request.key_name);
            named.ok_or(RefusalKind::UnknownKey)?.1
        }
    };
    Ok((1..=u8::MAX).cycle().take(len).collect())
}
