//! Sequences of calls, each of which gets one result.

use std::ffi::CStr;

use quorate_agent_proto::RefusalKind;

use super::calls::{Call, Finish, SELECT_PRIVATE_KEY, SELECT_PUBLIC_KEY, Start};
use super::key::TYPES;
use super::params::{BYTES, Question, SIGNED, Setting, TEXT, TEXT_POINTER, UNSIGNED};
use crate::mock_agent::{KEYS, Lie, digest_info, sample_reference};
use crate::script;

pub fn seeds() -> Vec<Vec<u8>> {
    [signing(), decrypting(), deriving()]
        .concat()
        .iter()
        .map(|calls| script::write(calls))
        .collect()
}

fn signing() -> Vec<Vec<Call>> {
    let message = || b"message".to_vec();
    let by_hash = |name: &str| Start::DigestSign(Some(name.into()));
    let in_pieces = || {
        let asked = [(c"algorithm-id", BYTES), (c"digest", TEXT), (c"saltlen", SIGNED)];
        let ask = Call::Ask(asked.map(|(name, kind)| Question::new(name, kind, Some(99))).to_vec());
        vec![ask, Call::Update(message()), Call::Copy, Call::Finish(Finish::DigestSignFinal, 256)]
    };
    let sign = |input| vec![Call::Finish(Finish::Sign(input), 256)];
    let block = [vec![0, 1], vec![0xff; 202], vec![0], digest_info()].concat();
    let pss = [text(c"pad-mode", "pss"), text(c"saltlen", "max"), text(c"mgf1-digest", "SHA384")];
    let lies = [Lie::HangUp, Lie::Refuse(RefusalKind::BadRequest), Lie::Answer(vec![0x80; 64])];
    let pure = [text(c"instance", "Ed25519"), Setting::new(c"context-string", BYTES, b"")];
    vec![
        operation("rsa", Start::Sign, &[], sign(digest_info())),
        operation("rsa", Start::Sign, &[number(c"pad-mode", 3)], sign(block)),
        operation("rsa", by_hash("SHA384"), &pss, in_pieces()),
        operation("pss", Start::DigestSign(None), &[], [in_pieces(), tour()].concat()),
        operation("p256", Start::Sign, &[number(c"nonce-type", 0)], sign(vec![1; 32])),
        operation(
            "p256",
            by_hash("SHA-1"),
            &[],
            [lies.map(Call::Lie).to_vec(), in_pieces()].concat(),
        ),
        operation("p384", by_hash("SHA2-512"), &[], [in_pieces(), tour()].concat()),
        operation(
            "ed25519",
            Start::DigestSign(None),
            &pure,
            vec![Call::Finish(Finish::DigestSign(message()), 64)],
        ),
        operation("ed25519", Start::SignMessage, &[], sign(message())),
    ]
}

fn decrypting() -> Vec<Vec<Call>> {
    let oaep = vec![
        text(c"pad-mode", "oaep"),
        text(c"digest", "SHA256"),
        Setting::new(c"oaep-label", BYTES, b"label"),
    ];
    let tls = vec![number(c"pad-mode", 7), number(c"tls-client-version", 0x303)];
    let decrypt = |settings| {
        let ask = Call::Ask(vec![Question::new(c"pad-mode", SIGNED, Some(4))]);
        let calls =
            vec![Call::Set(settings), ask, Call::Finish(Finish::Decrypt(vec![1; 255]), 256)];
        operation("rsa", Start::Decrypt, &[], calls)
    };
    [vec![number(c"implicit-rejection", 1)], oaep, tls].map(decrypt).to_vec()
}

fn deriving() -> Vec<Vec<Call>> {
    let with_peer = |type_name: &CStr, parts| {
        let key_type = TYPES.iter().position(|it| *it == type_name).unwrap() as u8;
        vec![
            Call::Import { key_type, selection: SELECT_PUBLIC_KEY, parts },
            Call::Match(SELECT_PUBLIC_KEY),
            Call::SetPeer,
            Call::Finish(Finish::Derive, 64),
        ]
    };
    let p256 = vec![text(c"group", "prime256v1"), Setting::new(c"pub", BYTES, [4u8; 65])];
    let kdf = [
        text(c"kdf-type", "X963KDF"),
        text(c"kdf-digest", "SHA256"),
        number(c"kdf-outlen", 40),
        Setting::new(c"kdf-ukm", BYTES, b"info"),
    ];
    let x25519 = vec![Setting::new(c"pub", BYTES, [9u8; 32])];
    vec![
        operation("ecdh", Start::Derive, &kdf, with_peer(c"EC", p256)),
        operation("x25519", Start::Derive, &[], with_peer(c"X25519", x25519)),
    ]
}

/// Loads a key and starts an operation on it, before the `rest`.
fn operation(key: &str, start: Start, settings: &[Setting], rest: Vec<Call>) -> Vec<Call> {
    let at = KEYS.iter().position(|(info, _)| info.name == key).unwrap();
    let class = start.function().0;
    let calls = vec![
        Call::Load(at as u8, Some(KEYS[at].0.public_key.clone())),
        Call::New { class, is_relayed: matches!(start, Start::SignMessage) },
        Call::Start { start, has_key: true, settings: settings.to_vec() },
    ];
    [calls, rest].concat()
}

/// The calls that give no result.
fn tour() -> Vec<Call> {
    let reference = quorate_keyfile::read_blocks(&sample_reference("-p256")).unwrap().remove(0);
    vec![
        Call::AskProvider(vec![Question::new(c"name", TEXT_POINTER, Some(8))]),
        Call::Decode(reference.to_vec(), 100),
        Call::AskKey(vec![
            Question::new(c"bits", SIGNED, Some(4)),
            Question::new(c"n", UNSIGNED, None),
            Question::new(c"pub", BYTES, Some(97)),
            Question::new(c"default-digest", TEXT, Some(4)),
        ]),
        Call::Export(SELECT_PUBLIC_KEY),
        Call::Export(SELECT_PRIVATE_KEY),
        Call::CopyKey(0),
        Call::SetKey(vec![Setting::new(c"encoded-pub-key", BYTES, [2u8; 49])]),
        Call::Match(SELECT_PUBLIC_KEY),
        Call::NextKey,
        Call::Start { start: Start::Verify, has_key: true, settings: Vec::new() },
        Call::FreeKey,
        Call::Next,
        Call::Free,
    ]
}

fn text(name: &CStr, text: &str) -> Setting {
    Setting::new(name, TEXT, text)
}

fn number(name: &CStr, number: u32) -> Setting {
    Setting::new(name, UNSIGNED, number.to_ne_bytes())
}
