//! The client against scripted agents. What needs `fork` or signals is tested with the provider.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use quorate_agent_proto::{
    AccessToken, Address, Client, DecryptPadding, Error, MAX_BATCH, Operation, Peer, Reference,
    Refusal, RefusalKind, Request, frame,
};

struct Fixture {
    listener: UnixListener,
    reference: Reference,
    client: Client,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("agent");
        let listener = UnixListener::bind(&path).unwrap();
        let reference = Reference {
            key_name: "www".into(),
            public_key: Vec::new(),
            agent: Address::Path(path),
            agent_uid: rustix::process::geteuid().as_raw(),
            token: AccessToken::from_bytes([7; 32]),
            timeout: Duration::from_secs(20),
        };
        Self { listener, reference, client: Client::new(), _folder: folder }
    }

    fn accept(&self) -> UnixStream {
        self.listener.accept().unwrap().0
    }

    fn call(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        self.call_with(&self.reference, text)
    }

    fn call_with(&self, reference: &Reference, text: &[u8]) -> Result<Vec<u8>, Error> {
        let (padding, ciphertext) = (DecryptPadding::Pkcs1, text.to_vec());
        Ok(self.client.call(reference, Operation::RsaDecrypt { padding, ciphertext })?.to_vec())
    }

    fn call_impatiently(&self) -> Result<Vec<u8>, Error> {
        let timeout = Duration::from_millis(200);
        self.call_with(&Reference { timeout, ..self.reference.clone() }, b"impatient")
    }
}

fn receive(stream: &mut UnixStream) -> Request {
    let mut header = [0; frame::HEADER_LEN];
    stream.read_exact(&mut header).unwrap();
    let mut body = vec![0; frame::body_len(header).unwrap()];
    stream.read_exact(&mut body).unwrap();
    frame::decode_request(&body).unwrap()
}

fn echo(stream: &mut UnixStream) {
    let Operation::RsaDecrypt { ciphertext, .. } = receive(stream).operation else { panic!() };
    stream.write_all(&frame::encode_response(&Ok(ciphertext.into()))).unwrap();
}

#[test]
fn one_connection_carries_refusals_and_answers() {
    let fixture = Fixture::new();
    let refusal = Refusal { kind: RefusalKind::Busy, message: "the queue is full".into() };
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut stream = fixture.accept();
            let request = receive(&mut stream);
            assert_eq!((request.token.expose(), &*request.key_name), (&[7; 32], "www"));
            assert!(request.timeout <= Duration::from_secs(18));
            stream.write_all(&frame::encode_response(&Err(refusal.clone()))).unwrap();
            echo(&mut stream);
        });
        assert!(matches!(fixture.call(b"one"), Err(Error::Refused(got)) if got == refusal));
        assert_eq!(fixture.call(b"two").unwrap(), b"two");
    });
}

#[test]
fn an_agent_that_hung_up_is_dialled_again() {
    let fixture = Fixture::new();
    thread::scope(|scope| {
        scope.spawn(|| (0..3).for_each(|_| echo(&mut fixture.accept())));
        (0..3).for_each(|i| assert_eq!(fixture.call(&[i]).unwrap(), [i]));
    });
}

#[test]
fn a_call_waits_for_an_agent_that_restarts() {
    let Fixture { listener, reference, client, _folder } = Fixture::new();
    let path = reference.agent.to_string();
    let sign = || Operation::RsaDecrypt { padding: DecryptPadding::Pkcs1, ciphertext: vec![7] };
    thread::scope(|scope| {
        scope.spawn(|| {
            receive(&mut listener.accept().unwrap().0);
            drop(listener);
            thread::sleep(Duration::from_millis(50));
            std::fs::remove_file(&path).unwrap();
            thread::sleep(Duration::from_millis(50));
            echo(&mut UnixListener::bind(&path).unwrap().accept().unwrap().0);
        });
        assert_eq!(*client.call(&reference, sign()).unwrap(), [7]);
    });
    let impatient = Reference { timeout: Duration::from_secs(1), ..reference };
    assert!(matches!(
        client.call(&impatient, sign()),
        Err(Error::Unreachable { .. } | Error::TimedOut(_))
    ));
}

#[test]
fn another_users_socket_never_sees_the_token() {
    let fixture = Fixture::new();
    thread::scope(|scope| {
        let agent = scope.spawn(|| {
            let mut stream = fixture.accept();
            echo(&mut stream);
            stream
        });
        fixture.call(b"leaves a connection idle").unwrap();
        let _idle = agent.join().unwrap();

        let agent_uid = fixture.reference.agent_uid + 1;
        let outcome = fixture.call_with(&Reference { agent_uid, ..fixture.reference.clone() }, b"");
        assert!(matches!(outcome, Err(Error::WrongPeer { .. })));
        assert_eq!(fixture.accept().read_to_end(&mut Vec::new()).unwrap(), 0);
    });
}

#[test]
fn threads_do_not_wait_for_each_other() {
    const THREADS: u8 = 100;
    let (fixture, all_connected) = (&Fixture::new(), &Barrier::new(THREADS.into()));
    thread::scope(|scope| {
        for i in 0..THREADS {
            scope.spawn(move || assert_eq!(fixture.call(&[i]).unwrap(), [i]));
            scope.spawn(move || {
                let mut stream = fixture.accept();
                all_connected.wait();
                echo(&mut stream);
            });
        }
    });
}

#[test]
fn a_late_reply_is_never_taken_for_the_next() {
    let fixture = Fixture::new();
    assert!(matches!(fixture.call_impatiently(), Err(Error::TimedOut(_))));
    let mut first = fixture.accept();
    let _ = first.write_all(&frame::encode_response(&Ok(b"late".to_vec().into())));
    thread::scope(|scope| {
        scope.spawn(|| echo(&mut fixture.accept()));
        assert_eq!(fixture.call(b"next").unwrap(), b"next");
    });
}

#[test]
fn the_deadline_covers_a_full_backlog() {
    let fixture = Fixture::new();
    rustix::net::listen(&fixture.listener, 0).unwrap();
    let _fills_the_backlog = UnixStream::connect(fixture.reference.agent.to_string()).unwrap();
    assert!(matches!(fixture.call_impatiently(), Err(Error::TimedOut(_))));
}

#[test]
fn the_deadline_covers_a_reply_that_trickles() {
    let fixture = Fixture::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut stream = fixture.accept();
            for byte in frame::encode_response(&Ok(vec![0; 20].into())).iter() {
                thread::sleep(Duration::from_millis(20));
                let _ = stream.write_all(&[*byte]);
            }
        });
        assert!(matches!(fixture.call_impatiently(), Err(Error::TimedOut(_))));
    });
}

#[test]
fn oversized_messages_are_refused_in_both_directions() {
    let fixture = Fixture::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut stream = fixture.accept();
            receive(&mut stream);
            stream.write_all(&[1, 0xff, 0xff, 0xff, 0xff]).unwrap();
        });
        assert!(matches!(fixture.call(b""), Err(Error::TooLarge(..))));
    });
    assert!(matches!(fixture.call(&[0; frame::MAX_BODY_LEN]), Err(Error::TooLarge(..))));
}

#[test]
fn a_full_batch_is_answered_peer_by_peer() {
    let fixture = Fixture::new();
    let peer = |i: usize| Peer { public_key: i.to_be_bytes().repeat(42), ukm: Some(vec![1; 64]) };
    let answer = |peer: &Peer| match peer.public_key.last() {
        Some(7) => Err(Refusal { kind: RefusalKind::BadRequest, message: "off the curve".into() }),
        _ => Ok(peer.public_key[..32].to_vec().into()),
    };
    let peers = |len| (0..len).map(peer).collect::<Vec<_>>();
    let derive = |len| fixture.client.derive_batch(&fixture.reference, peers(len));
    assert!(matches!(derive(MAX_BATCH + 1), Err(Error::BatchTooLong(1025))));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut stream = fixture.accept();
            for dropped in [0, 1] {
                let Operation::DeriveBatch { peers } = receive(&mut stream).operation else {
                    panic!()
                };
                let answers: Vec<_> = peers.iter().skip(dropped).map(answer).collect();
                stream
                    .write_all(&frame::encode_response(&Ok(frame::encode_batch(&answers))))
                    .unwrap();
            }
        });
        assert_eq!(derive(MAX_BATCH).unwrap(), Vec::from_iter(peers(MAX_BATCH).iter().map(answer)));
        assert!(matches!(derive(2), Err(Error::Malformed)));
    });
}
