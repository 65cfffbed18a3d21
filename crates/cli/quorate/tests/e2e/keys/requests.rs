//! Requests that a node must refuse although their caller has a grant.

use hyper::header::CONTENT_TYPE;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{Hash, Refusal, RsaSign, UseRequest, WholeMessage};
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::{Code, Status};

use super::raw::{Got, RUNTIME, Stream, dialer, signing};
use super::{cluster_with_site, long_timeout_reference, sign_at_agent};
use crate::harness::{Cluster, eventually};

const MALFORMED: Got = Got::Refused(Refusal::Malformed);
const BUSY: Got = Got::Refused(Refusal::Busy);

#[test]
fn bad_requests_are_refused_and_the_node_serves_on() {
    let Some(cluster) = cluster_with_site() else { return };
    cluster.import_site("both", "--use sign,decrypt");
    let good = signing(&cluster, "both");
    let mut stream = Stream::open(&cluster, "dev/agent", "node-1");
    let mut ask = |input| stream.ask(&UseRequest { input, ..good.clone() });
    let sign = |hash: i32, digest_len, salt_len: Option<usize>| {
        let pss_salt = salt_len.map(|len| vec![2; len]);
        Some(Input::RsaSign(RsaSign { hash, digest: vec![1; digest_len], pss_salt }))
    };

    // Promise 7: a grant to sign gives no say over the rest of the block.
    let sha256 = Hash::Sha256.into();
    for (hash, digest_len) in [(0, 32), (0, 0), (6, 32), (-1, 32), (sha256, 31), (sha256, 256)] {
        assert_eq!(ask(sign(hash, digest_len, None)), MALFORMED, "{hash}, {digest_len}");
        assert_eq!(ask(sign(hash, digest_len, Some(32))), MALFORMED, "{hash}, {digest_len}");
    }
    assert_eq!(ask(sign(sha256, 32, Some(256 - 32 - 2))), Got::Partial);
    assert_eq!(ask(sign(sha256, 32, Some(256 - 32 - 1))), MALFORMED);

    for block in [vec![], vec![0; 256], vec![0xff; 256], vec![1; 257]] {
        assert_eq!(ask(Some(Input::RsaDecrypt(block))), MALFORMED);
    }
    assert_eq!(ask(None), MALFORMED);
    for (request, expected) in [
        (UseRequest { key: vec![1; 3], ..good.clone() }, MALFORMED),
        (UseRequest { key: vec![1; 16], ..good.clone() }, Got::Refused(Refusal::UnknownKey)),
        (UseRequest { sharing: vec![1; 3], ..good.clone() }, MALFORMED),
        (UseRequest { sharing: vec![1; 32], ..good.clone() }, Got::Refused(Refusal::NoShare)),
        (UseRequest { timeout_ms: 0, ..good.clone() }, BUSY),
        (good.clone(), Got::Partial),
    ] {
        assert_eq!(stream.ask(&request), expected, "{request:?}");
    }

    // Promise 12: a message counts only if the node finds that the digest is its own.
    let long = vec![7; quorate_wire::MAX_WHOLE_MESSAGE_LEN + 1];
    for (shown, signed, hash, expected) in [
        (&b"this"[..], &b"this"[..], Hash::Sha256, Got::Partial),
        (b"this", b"that", Hash::Sha256, MALFORMED),
        (b"this", b"this", Hash::Sha384, MALFORMED),
        (&long[1..], &long[1..], Hash::Sha256, Got::Partial),
        (&long, &long, Hash::Sha256, MALFORMED),
    ] {
        let digest = quorate_client::Hash::Sha256.digest(signed);
        let input = Some(Input::RsaSign(RsaSign { hash: sha256, digest, pss_salt: None }));
        let message = Some(WholeMessage { bytes: shown.to_vec().into(), hash: hash.into() });
        assert_eq!(stream.ask(&UseRequest { input, message, ..good.clone() }), expected);
    }

    // A gRPC frame is a flag, a length and the message. This length has no message behind it.
    assert_eq!(send_frame(&cluster, "\0\x02\0\0\0"), Code::OutOfRange);
    assert_eq!(send_frame(&cluster, "\0\0\0\0\x03\x7f\x7f\x7f"), Code::Internal);
    assert_eq!(stream.ask(&good), Got::Partial);
}

#[test]
fn a_full_queue_says_busy_at_once() {
    let Some(mut cluster) = cluster_with_site() else { return };
    cluster.run("quorate key import solo www.key --threshold 1 --nodes node-1");
    cluster.kill("node-1");
    cluster
        .run("mkdir huge; (cat dev/node-1/node.toml; echo 'queue = 99999999999') > huge/node.toml");
    cluster.fails("quorate node run --dir huge", "node.toml: line 5");
    cluster.run(r"printf 'workers = 1\nqueue = 2\n' >> dev/node-1/node.toml");
    cluster.start_again("node-1");

    // Proofs take far longer than reading a request does.
    let slow = UseRequest { prove: true, ..signing(&cluster, "www") };
    let mut stream = Stream::open(&cluster, "dev/agent", "node-1");
    eventually("a refusal overtakes the work that was queued before it", || {
        (1..=40).for_each(|id| stream.send(UseRequest { id, ..slow.clone() }));
        let replies: Vec<_> = (1..=40).map(|_| stream.receive()).collect();
        assert!(replies.iter().all(|(_, got)| [Got::Partial, BUSY].contains(got)), "{replies:?}");
        replies.windows(2).any(|two| two[0].1 == BUSY && two[1].0 < two[0].0)
    });

    let reference = long_timeout_reference(&cluster, "solo");
    eventually("the agent passes the refusal on", || {
        (1..=40).for_each(|id| stream.send(UseRequest { id, ..slow.clone() }));
        let outcome = sign_at_agent(&reference);
        (1..=40).for_each(|_| _ = stream.receive());
        outcome.is_err_and(|refusal| refusal.kind == quorate_agent_proto::RefusalKind::Busy)
    });
    sign_at_agent(&reference).unwrap();
}

/// Sends the data path a body as it is, and returns how the node ended the stream.
fn send_frame(cluster: &Cluster, frame: &str) -> Code {
    use hyper::body::Body as _;

    let request = hyper::Request::post("https://quorate/quorate.v1.Keys/Use");
    let request =
        request.header(CONTENT_TYPE, "application/grpc").body(Body::new(frame.to_owned()));
    let dialer = dialer(cluster, "dev/agent", "node-1");
    RUNTIME.block_on(async {
        let response = dialer.connection().await.unwrap().call(request.unwrap()).await.unwrap();
        let mut body = std::pin::pin!(response.into_body());
        let last = std::future::poll_fn(|context| body.as_mut().poll_frame(context)).await;
        let trailers = last.unwrap().unwrap().into_trailers().unwrap();
        Status::from_header_map(&trailers).unwrap().code()
    })
}
