//! Sequences of calls, each of which gets one result.

use cryptoki_sys::*;
use quorate_agent_proto::{KeyPage, RefusalKind};

use super::calls::{Call, Kind, Mechanism};
use crate::mock_agent::{KEYS, Lie, digest_info};
use crate::script;

pub fn seeds() -> Vec<Vec<u8>> {
    let pss = [CKM_SHA256, CKG_MGF1_SHA256, 32].map(CK_ULONG::to_ne_bytes).concat();
    let pss = Mechanism { data: pss, ..plain(CKM_SHA256_RSA_PKCS_PSS) };
    let numbers = [CKM_SHA256, CKG_MGF1_SHA256, CKZ_DATA_SPECIFIED];
    let oaep = Mechanism { numbers, data: b"label".to_vec(), ..plain(CKM_RSA_PKCS_OAEP) };
    let text = || b"message".to_vec();
    vec![
        with_key("rsa", &whole(Kind::Sign, plain(CKM_RSA_PKCS), digest_info())),
        with_key("rsa", &in_parts(Kind::Sign, plain(CKM_SHA256_RSA_PKCS), text())),
        with_key("pss", &whole(Kind::Sign, pss, text())),
        with_key("p256", &whole(Kind::Sign, plain(CKM_ECDSA), vec![1; 32])),
        with_key("p384", &in_parts(Kind::Sign, plain(CKM_ECDSA_SHA384), text())),
        with_key("ed25519", &in_parts(Kind::Sign, plain(CKM_EDDSA), text())),
        with_key("rsa", &whole(Kind::Decrypt, oaep, vec![1; 256])),
        with_key("rsa", &in_parts(Kind::Decrypt, plain(CKM_RSA_PKCS), vec![1; 256])),
        with_key("ecdh", &derive(vec![4; 65])),
        with_key("x25519", &derive([vec![4, 32], vec![9; 32]].concat())),
        with_key("p256", &[in_parts(Kind::Digest, plain(CKM_SHA256), text()), tour()].concat()),
        with_key("rsa", &with_lies()),
    ]
}

/// Logs in and finds a private key, which is then the latest handle.
fn with_key(name: &str, calls: &[Call]) -> Vec<u8> {
    let start = [
        Call::Initialize(0),
        Call::Open(CKF_SERIAL_SESSION as u8),
        Call::LogIn(CKU_USER as u8, None),
        Call::FindInit(vec![number(CKA_CLASS, CKO_PRIVATE_KEY), (CKA_LABEL, name.into())]),
        Call::Find(2),
        Call::FindFinal,
        Call::Nulls(0),
    ];
    script::write(&[&start[..], calls].concat())
}

fn whole(kind: Kind, mechanism: Mechanism, input: Vec<u8>) -> Vec<Call> {
    let finish = |room| Call::Finish(kind, Some(input.clone()), room);
    vec![Call::Init(kind, mechanism, 0), finish(None), finish(Some(1)), finish(Some(256))]
}

fn in_parts(kind: Kind, mechanism: Mechanism, input: Vec<u8>) -> Vec<Call> {
    let update = |part: &[u8]| Call::Update(kind, part.to_vec(), Some(0));
    let finish = |room| Call::Finish(kind, None, room);
    let init = Call::Init(kind, mechanism, 0);
    vec![init, update(&input[..2]), update(&input[2..]), finish(None), finish(Some(256))]
}

fn derive(peer: Vec<u8>) -> Vec<Call> {
    let ecdh = Mechanism { numbers: [CKD_NULL, 0, 0], data: peer, ..plain(CKM_ECDH1_DERIVE) };
    let template = vec![
        number(CKA_KEY_TYPE, CKK_AES),
        number(CKA_VALUE_LEN, 16),
        (CKA_SENSITIVE, vec![CK_FALSE]),
        (CKA_EXTRACTABLE, vec![CK_TRUE]),
    ];
    vec![Call::Derive(ecdh, 0, template), Call::Destroy(0)]
}

/// Finds a key that the input itself describes, and signs after two failures of the agent.
fn with_lies() -> Vec<Call> {
    let (key, _) = KEYS.iter().find(|(key, _)| key.name == "p256").unwrap();
    let calls = vec![
        Call::Lie(Lie::List(KeyPage { keys: vec![key.clone()], next: None })),
        Call::FindInit(vec![number(CKA_CLASS, CKO_PRIVATE_KEY)]),
        Call::Find(1),
        Call::Lie(Lie::HangUp),
        Call::Lie(Lie::Refuse(RefusalKind::BadRequest)),
        Call::Lie(Lie::Answer(vec![1; 64])),
    ];
    [calls, whole(Kind::Sign, plain(CKM_ECDSA_SHA256), vec![1])].concat()
}

/// The calls that give no result.
fn tour() -> Vec<Call> {
    let wanted =
        [CKA_ID, CKA_VALUE, CKA_SUBJECT, CKA_EC_POINT, CKA_MODULUS, CKA_ALLOWED_MECHANISMS];
    let read = |object, room| Call::GetAttributes(object, wanted.map(|it| (it, room)).to_vec());
    vec![
        Call::Describe(CKM_ECDSA),
        Call::List(None),
        Call::List(Some(1)),
        read(0, None),
        Call::FindInit(vec![(CKA_ID, vec![3; 16])]),
        Call::Find(4),
        read(0, Some(200)),
        read(1, Some(16)),
        Call::GetSize(0),
        Call::LogOut,
        Call::LogIn(CKU_USER as u8, Some(b"1234".to_vec())),
        Call::Open((CKF_SERIAL_SESSION | CKF_RW_SESSION) as u8),
        Call::Close,
        Call::UseSession(5),
        Call::UseSlot(0),
        Call::Nulls(u8::MAX),
        Call::Describe(CKM_ECDSA),
        Call::CloseAll,
        Call::Finalize,
    ]
}

fn plain(id: CK_MECHANISM_TYPE) -> Mechanism {
    Mechanism { id, ..Mechanism::default() }
}

fn number(attribute: CK_ATTRIBUTE_TYPE, value: CK_ULONG) -> (CK_ATTRIBUTE_TYPE, Vec<u8>) {
    (attribute, value.to_ne_bytes().to_vec())
}
