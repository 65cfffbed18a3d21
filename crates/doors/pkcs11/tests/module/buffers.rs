//! The rules for outputs of varying length (PKCS#11 2.40, sections 5.2 and 5.7).

use std::ptr::null_mut;

use cryptoki_sys::*;
use quorate_agent_proto::{DecryptPadding, Hash, Operation};
use sha2::{Digest, Sha256};

use crate::agent::{PLAINTEXT_LEN, answer};
use crate::host::{Host, len, plain, start};
use crate::keys::MODULUS;

const UNTOUCHED: u8 = 0xee;

/// Gives `call` no buffer, too small a one, and then just enough. It may overstate up to `bound`.
#[track_caller]
fn assert_delivers(expected: &[u8], bound: usize, call: impl Fn(*mut u8, &mut CK_ULONG) -> CK_RV) {
    let (mut buffer, mut room) = ([UNTOUCHED; 512], 7);
    assert_eq!((call(null_mut(), &mut room), room as usize), (CKR_OK, bound));
    for mut room in [0, len(expected) - 1] {
        assert_eq!(call(buffer.as_mut_ptr(), &mut room), CKR_BUFFER_TOO_SMALL);
        assert_eq!((room, buffer), (len(expected), [UNTOUCHED; 512]));
    }
    room = len(expected);
    assert_eq!((call(buffer.as_mut_ptr(), &mut room), room), (CKR_OK, len(expected)));
    assert_eq!(buffer[..=expected.len()], [expected, &[UNTOUCHED]].concat());
    assert_eq!(call(null_mut(), &mut room), CKR_OPERATION_NOT_INITIALIZED);
}

#[test]
fn asking_for_a_signatures_length_neither_signs_nor_hashes() {
    let (host, agent) = Host::logged_in();
    let (session, key, mut how) = (host.session, host.key("rsa"), plain(CKM_SHA256_RSA_PKCS));
    let message = b"hello".into();
    let request = Operation::HashAndSign { hash: Hash::Sha256, message, pss_salt_len: None };
    agent.state().operations.clear();

    assert_eq!(call!(host, C_SignInit(session, &mut how, key)), CKR_OK);
    assert_delivers(&answer("rsa", &request), MODULUS.len(), |out, room| {
        call!(host, C_Sign(session, start(b"hello"), 5, out, room))
    });
    assert_eq!(call!(host, C_SignInit(session, &mut how, key)), CKR_OK);
    assert_eq!(call!(host, C_SignUpdate(session, start(b"hello"), 5)), CKR_OK);
    assert_delivers(&answer("rsa", &request), MODULUS.len(), |out, room| {
        call!(host, C_SignFinal(session, out, room))
    });
    assert_eq!(agent.state().operations, [request.clone(), request]);
}

#[test]
fn a_digest_needs_no_login_and_follows_the_same_rules() {
    let (host, _agent) = Host::logged_in();
    let (session, digest) = (host.session, Sha256::digest("hello"));
    assert_eq!(call!(host, C_Logout(session)), CKR_OK);
    let begin = |mechanism| call!(host, C_DigestInit(session, &mut plain(mechanism)));
    assert_eq!([CKM_MD5, CKM_SHA256_RSA_PKCS].map(begin), [CKR_MECHANISM_INVALID; 2]);
    assert_eq!([CKM_SHA256, CKM_SHA_1].map(begin), [CKR_OK, CKR_OPERATION_ACTIVE]);
    assert_delivers(&digest, 32, |out, room| {
        call!(host, C_Digest(session, start(b"hello"), 5, out, room))
    });
    assert_eq!(begin(CKM_SHA256), CKR_OK);
    for part in b"hello".chunks(2) {
        assert_eq!(call!(host, C_DigestUpdate(session, start(part), len(part))), CKR_OK);
    }
    assert_delivers(&digest, 32, |out, room| call!(host, C_DigestFinal(session, out, room)));
}

#[test]
fn a_plaintext_needs_only_its_own_length() {
    let (host, _agent) = Host::logged_in();
    let (session, key, mut how) = (host.session, host.key("mail"), plain(CKM_RSA_PKCS));
    let ciphertext: Vec<_> = (0..=u8::MAX).collect();
    let padding = DecryptPadding::Pkcs1;
    let plaintext =
        answer("mail", &Operation::RsaDecrypt { padding, ciphertext: ciphertext.clone() });

    assert_eq!(call!(host, C_DecryptInit(session, &mut how, key)), CKR_OK);
    assert_delivers(&plaintext, MODULUS.len(), |out, room| {
        call!(host, C_Decrypt(session, start(&ciphertext), 256, out, room))
    });

    assert_eq!(call!(host, C_DecryptInit(session, &mut how, key)), CKR_OK);
    for part in ciphertext.chunks(100) {
        for out in [null_mut(), [0; 1].as_mut_ptr()] {
            let mut room = 1;
            let code =
                call!(host, C_DecryptUpdate(session, start(part), len(part), out, &mut room));
            assert_eq!((code, room), (CKR_OK, 0));
        }
    }
    assert_delivers(&plaintext, MODULUS.len(), |out, room| {
        call!(host, C_DecryptFinal(session, out, room))
    });

    let (mut shared, mut room) = (ciphertext, 256);
    let in_place = shared.as_mut_ptr();
    assert_eq!(call!(host, C_DecryptInit(session, &mut how, key)), CKR_OK);
    assert_eq!(call!(host, C_Decrypt(session, in_place, 256, in_place, &mut room)), CKR_OK);
    assert_eq!((room as usize, &shared[..PLAINTEXT_LEN]), (PLAINTEXT_LEN, &plaintext[..]));
}

#[test]
fn lists_give_their_length_when_there_is_too_little_room() {
    let (host, _agent) = Host::logged_in();
    let (mut list, mut room) = ([CK_ULONG::MAX; 64], 0);
    let out = list.as_mut_ptr();
    assert_eq!(
        (call!(host, C_GetSlotList(CK_TRUE, out, &mut room)), room),
        (CKR_BUFFER_TOO_SMALL, 1)
    );
    assert_eq!(call!(host, C_GetMechanismList(0, out, &mut room)), CKR_BUFFER_TOO_SMALL);
    assert_eq!(list, [CK_ULONG::MAX; 64]);
    assert_eq!(call!(host, C_GetMechanismList(0, list.as_mut_ptr(), &mut room)), CKR_OK);
    assert_eq!(list.iter().position(|id| *id == CK_ULONG::MAX), Some(room as usize));
    for id in &list[..room as usize] {
        assert_eq!(
            call!(host, C_GetMechanismInfo(0, *id, &mut CK_MECHANISM_INFO::default())),
            CKR_OK
        );
    }
}

#[test]
fn one_bad_attribute_does_not_keep_the_others_from_being_read() {
    let (host, _agent) = Host::logged_in();
    for (bad, code) in [
        (CKA_MODULUS, CKR_BUFFER_TOO_SMALL),
        (CKA_PRIVATE_EXPONENT, CKR_ATTRIBUTE_SENSITIVE),
        (CKA_EC_POINT, CKR_ATTRIBUTE_TYPE_INVALID),
    ] {
        let (mut first, mut label) = ([UNTOUCHED; 4], [UNTOUCHED; 4]);
        let asked =
            [(bad, first.as_mut_ptr()), (CKA_LABEL, label.as_mut_ptr()), (CKA_ID, null_mut())];
        let mut asked =
            asked.map(|(type_, out)| CK_ATTRIBUTE { type_, pValue: out.cast(), ulValueLen: 4 });
        let key = host.key("rsa");
        assert_eq!(
            call!(host, C_GetAttributeValue(host.session, key, asked.as_mut_ptr(), 3)),
            code
        );
        assert_eq!(asked.map(|it| it.ulValueLen), [CK_UNAVAILABLE_INFORMATION, 3, 16]);
        assert_eq!((first, label), ([UNTOUCHED; 4], [b'r', b's', b'a', UNTOUCHED]));
    }
}
