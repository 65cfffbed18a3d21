//! What each mechanism asks of the agent, and what never reaches it.

use std::ptr::null_mut;

use cryptoki_sys::*;
use quorate_agent_proto::{DecryptPadding, Hash, MAX_MESSAGE_LEN, Operation};
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use crate::agent::answer;
use crate::host::{Host, attribute, ecdh, len, plain, start, with, with_buffer};
use crate::keys::{self, P384_POINT, POINT};

const MESSAGE: &[u8] = b"a message in several parts";
/// RFC 8017, section 9.2, note 1.
const SHA256_INFO: &str = "3031300d060960864801650304020105000420";

fn pss(
    hash: CK_MECHANISM_TYPE,
    mgf: CK_RSA_PKCS_MGF_TYPE,
    salt: CK_ULONG,
) -> CK_RSA_PKCS_PSS_PARAMS {
    CK_RSA_PKCS_PSS_PARAMS { hashAlg: hash, mgf, sLen: salt }
}

/// In one part, and in several.
#[track_caller]
fn assert_asks(host: &Host, name: &str, mut how: CK_MECHANISM, input: &[u8], request: &Operation) {
    let (session, key, expected) = (host.session, host.key(name), Ok(answer(name, request)));
    assert_eq!(host.sign(how, key, input), expected);
    assert_eq!(call!(host, C_SignInit(session, &mut how, key)), CKR_OK);
    assert_eq!(call!(host, C_SignUpdate(session, null_mut(), 0)), CKR_OK);
    for part in input.chunks(7) {
        assert_eq!(call!(host, C_SignUpdate(session, start(part), len(part))), CKR_OK);
    }
    assert_eq!(with_buffer(|out, room| call!(host, C_SignFinal(session, out, room))), expected);
}

#[test]
fn every_signature_is_asked_for_by_its_hash_and_its_message_or_digest() {
    let (host, _agent) = Host::logged_in();
    let digests = [
        (Hash::Sha1, sha1::Sha1::digest(MESSAGE).to_vec(), "3021300906052b0e03021a05000414"),
        (Hash::Sha224, Sha224::digest(MESSAGE).to_vec(), "302d300d06096086480165030402040500041c"),
        (Hash::Sha256, Sha256::digest(MESSAGE).to_vec(), SHA256_INFO),
        (Hash::Sha384, Sha384::digest(MESSAGE).to_vec(), "3041300d060960864801650304020205000430"),
        (Hash::Sha512, Sha512::digest(MESSAGE).to_vec(), "3051300d060960864801650304020305000440"),
    ];
    let ids = [
        [CKM_SHA_1, CKG_MGF1_SHA1, CKM_SHA1_RSA_PKCS, CKM_SHA1_RSA_PKCS_PSS, CKM_ECDSA_SHA1],
        [
            CKM_SHA224,
            CKG_MGF1_SHA224,
            CKM_SHA224_RSA_PKCS,
            CKM_SHA224_RSA_PKCS_PSS,
            CKM_ECDSA_SHA224,
        ],
        [
            CKM_SHA256,
            CKG_MGF1_SHA256,
            CKM_SHA256_RSA_PKCS,
            CKM_SHA256_RSA_PKCS_PSS,
            CKM_ECDSA_SHA256,
        ],
        [
            CKM_SHA384,
            CKG_MGF1_SHA384,
            CKM_SHA384_RSA_PKCS,
            CKM_SHA384_RSA_PKCS_PSS,
            CKM_ECDSA_SHA384,
        ],
        [
            CKM_SHA512,
            CKG_MGF1_SHA512,
            CKM_SHA512_RSA_PKCS,
            CKM_SHA512_RSA_PKCS_PSS,
            CKM_ECDSA_SHA512,
        ],
    ];
    for ((hash, digest, header), [id, mgf, pkcs1, hashing_pss, ecdsa]) in
        digests.into_iter().zip(ids)
    {
        let rsa = |pss_salt_len| Operation::RsaSign { hash, digest: digest.clone(), pss_salt_len };
        let whole =
            |pss_salt_len| Operation::HashAndSign { hash, message: MESSAGE.into(), pss_salt_len };
        let info = [hex::decode(header).unwrap(), digest.clone()].concat();
        assert_asks(&host, "rsa", plain(pkcs1), MESSAGE, &whole(None));
        assert_asks(&host, "rsa", plain(CKM_RSA_PKCS), &info, &rsa(None));
        assert_asks(&host, "rsa", with(hashing_pss, &pss(id, mgf, 0)), MESSAGE, &whole(Some(0)));
        assert_asks(
            &host,
            "rsa",
            with(CKM_RSA_PKCS_PSS, &pss(id, mgf, 20)),
            &digest,
            &rsa(Some(20)),
        );

        let request = Operation::EcdsaSign { digest: digest.clone() };
        for name in ["ecdsa", "ecdsa384"] {
            assert_asks(&host, name, plain(ecdsa), MESSAGE, &whole(None));
            assert_asks(&host, name, plain(CKM_ECDSA), &digest, &request);
        }
    }
    let long = vec![7; 5000];
    let request = Operation::EcdsaSign { digest: Sha256::digest(&long).to_vec() };
    assert_asks(&host, "ecdsa", plain(CKM_ECDSA_SHA256), &long, &request);
    for message in [MESSAGE, b""] {
        let request = Operation::Ed25519Sign { message: message.into() };
        assert_asks(&host, "ed25519", plain(CKM_EDDSA), message, &request);
    }
}

#[test]
fn what_cannot_be_signed_never_reaches_the_agent() {
    let (host, agent) = Host::logged_in();
    let [rsa, mail, ecdsa, ed25519, ecdh] =
        ["rsa", "mail", "ecdsa", "ed25519", "ecdh"].map(|it| host.key(it));
    let (public, certificate) =
        (host.object(CKO_PUBLIC_KEY, "rsa"), host.object(CKO_CERTIFICATE, "rsa"));
    let info = [hex::decode(SHA256_INFO).unwrap(), vec![1; 33]].concat();
    let [good, salty] = [222, 223].map(|salt| pss(CKM_SHA256, CKG_MGF1_SHA256, salt));
    let (mixed, md5) = (pss(CKM_SHA256, CKG_MGF1_SHA1, 32), pss(CKM_MD5, CKG_MGF1_SHA256, 16));
    agent.state().operations.clear();

    let digest = &[1; 32][..];
    for (at, (how, key, input, code)) in [
        (plain(CKM_RSA_X_509), rsa, &[1; 256][..], CKR_MECHANISM_INVALID),
        (plain(CKM_VENDOR_DEFINED), rsa, digest, CKR_MECHANISM_INVALID),
        (plain(CKM_RSA_PKCS_OAEP), rsa, digest, CKR_MECHANISM_INVALID),
        (plain(CKM_ECDSA), rsa, digest, CKR_KEY_TYPE_INCONSISTENT),
        (plain(CKM_ECDSA), ecdh, digest, CKR_KEY_FUNCTION_NOT_PERMITTED),
        (plain(CKM_SHA256_RSA_PKCS), mail, digest, CKR_KEY_FUNCTION_NOT_PERMITTED),
        (plain(CKM_SHA256_RSA_PKCS), public, digest, CKR_KEY_FUNCTION_NOT_PERMITTED),
        (plain(CKM_SHA256_RSA_PKCS), certificate, digest, CKR_KEY_HANDLE_INVALID),
        (plain(CKM_RSA_PKCS), rsa, digest, CKR_DATA_INVALID),
        (plain(CKM_RSA_PKCS), rsa, &info, CKR_DATA_INVALID),
        (plain(CKM_RSA_PKCS), rsa, &info[..50], CKR_DATA_INVALID),
        (plain(CKM_RSA_PKCS), rsa, &[1; 246], CKR_DATA_LEN_RANGE),
        (plain(CKM_RSA_PKCS_PSS), rsa, digest, CKR_MECHANISM_PARAM_INVALID),
        (with(CKM_RSA_PKCS_PSS, &0_u8), rsa, digest, CKR_MECHANISM_PARAM_INVALID),
        (with(CKM_RSA_PKCS_PSS, &salty), rsa, digest, CKR_MECHANISM_PARAM_INVALID),
        (with(CKM_RSA_PKCS_PSS, &mixed), rsa, digest, CKR_MECHANISM_PARAM_INVALID),
        (with(CKM_RSA_PKCS_PSS, &md5), rsa, digest, CKR_MECHANISM_PARAM_INVALID),
        (with(CKM_SHA384_RSA_PKCS_PSS, &good), rsa, digest, CKR_MECHANISM_PARAM_INVALID),
        (with(CKM_RSA_PKCS_PSS, &good), rsa, &digest[1..], CKR_DATA_LEN_RANGE),
        (plain(CKM_ECDSA), ecdsa, &[], CKR_DATA_LEN_RANGE),
        (
            with(CKM_EDDSA, &CK_EDDSA_PARAMS::default()),
            ed25519,
            digest,
            CKR_MECHANISM_PARAM_INVALID,
        ),
        (plain(CKM_EDDSA), ed25519, &vec![1; MAX_MESSAGE_LEN + 1], CKR_DATA_LEN_RANGE),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(host.sign(how, key, input), Err(code), "case {at}");
    }
    assert_eq!(
        host.decrypt(plain(CKM_RSA_PKCS), rsa, &[1; 256]),
        Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
    );
    assert_eq!(agent.state().operations, []);
}

#[test]
fn oaep_passes_on_both_hashes_and_the_label() {
    let (host, _agent) = Host::logged_in();
    let (key, ciphertext) = (host.key("mail"), vec![1; 256]);
    let oaep = CK_RSA_PKCS_OAEP_PARAMS {
        hashAlg: CKM_SHA256,
        mgf: CKG_MGF1_SHA1,
        source: CKZ_DATA_SPECIFIED,
        pSourceData: start(b"label").cast(),
        ulSourceDataLen: 5,
    };
    let decrypt = |oaep, input| host.decrypt(with(CKM_RSA_PKCS_OAEP, &oaep), key, input);
    let padding =
        DecryptPadding::Oaep { hash: Hash::Sha256, mgf_hash: Hash::Sha1, label: b"label".into() };
    let request = Operation::RsaDecrypt { padding, ciphertext: ciphertext.clone() };
    assert_eq!(decrypt(oaep, &ciphertext), Ok(answer("mail", &request)));
    assert_eq!(decrypt(oaep, &ciphertext[1..]), Err(CKR_ENCRYPTED_DATA_LEN_RANGE));
    for bad in [
        CK_RSA_PKCS_OAEP_PARAMS { source: 0, ..oaep },
        CK_RSA_PKCS_OAEP_PARAMS { pSourceData: null_mut(), ..oaep },
        CK_RSA_PKCS_OAEP_PARAMS { hashAlg: CKM_MD5, ..oaep },
    ] {
        assert_eq!(decrypt(bad, &ciphertext), Err(CKR_MECHANISM_PARAM_INVALID));
    }
}

#[test]
fn a_peers_point_may_be_bare_or_wrapped() {
    let (host, _agent) = Host::logged_in();
    let like_wrapped = [&[4, 30], &[1; 30][..]].concat();
    for (name, point, peer) in [
        ("ecdh", &POINT[..], keys::p256(&POINT)),
        ("ecdh", &[2; 33], keys::p256(&[2; 33])),
        ("ecdh384", &P384_POINT, keys::p384(&P384_POINT)),
        ("ecdh384", &[2; 49], keys::p384(&[2; 49])),
        ("x25519", &like_wrapped, keys::x25519(&like_wrapped)),
    ] {
        let (key, expected) =
            (host.key(name), answer(name, &Operation::Derive { peer, ukm: None }));
        for given in [point, &keys::der(4, point)] {
            let secret = host.derive(key, given, &[]).unwrap();
            assert_eq!(host.read(secret, CKA_VALUE).unwrap(), expected);
        }
        assert_eq!(host.derive(key, &point[1..], &[]), Err(CKR_MECHANISM_PARAM_INVALID));
    }
    assert_eq!(host.derive(host.key("ecdh384"), &POINT, &[]), Err(CKR_MECHANISM_PARAM_INVALID));
    let with_kdf = CK_ECDH1_DERIVE_PARAMS { kdf: CKD_SHA256_KDF, ..ecdh(&POINT) };
    let (mut how, key) = (with(CKM_ECDH1_DERIVE, &with_kdf), host.key("ecdh"));
    let code = call!(host, C_DeriveKey(host.session, &mut how, key, null_mut(), 0, &mut 0));
    assert_eq!(code, CKR_MECHANISM_PARAM_INVALID);
    assert_eq!(host.derive(host.key("ecdsa"), &POINT, &[]), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
}

#[test]
fn the_ec_mechanisms_and_their_secrets_reach_384_bits() {
    let (host, _agent) = Host::logged_in();
    let (mut slot, mut info) = (0, CK_MECHANISM_INFO::default());
    assert_eq!(call!(host, C_GetSlotList(CK_TRUE, &mut slot, &mut 1)), CKR_OK);
    for mechanism in [CKM_ECDSA, CKM_ECDSA_SHA384, CKM_ECDH1_DERIVE] {
        assert_eq!(call!(host, C_GetMechanismInfo(slot, mechanism, &mut info)), CKR_OK);
        assert_eq!(info.ulMaxKeySize, 384);
    }
    let value = |len: CK_ULONG| {
        let template = [attribute(CKA_VALUE_LEN, &len)];
        host.read(host.derive(host.key("ecdh384"), &P384_POINT, &template)?, CKA_VALUE)
    };
    assert_eq!(value(32).unwrap(), value(48).unwrap()[16..]);
    assert_eq!(value(49), Err(CKR_TEMPLATE_INCONSISTENT));
}

#[test]
fn a_secret_follows_its_template_and_ends_with_its_session() {
    let (mut host, _agent) = Host::logged_in();
    let key = host.key("ecdh");
    let derive = |template: &[_]| host.derive(key, &POINT, template);
    let value = |template: &[_]| host.read(derive(template)?, CKA_VALUE);
    let aes = [attribute(CKA_KEY_TYPE, &CKK_AES), attribute::<CK_ULONG>(CKA_VALUE_LEN, &16)];
    assert_eq!(value(&aes).unwrap(), value(&[]).unwrap()[16..]);
    for (wanted, code) in [
        (attribute(CKA_SENSITIVE, &CK_TRUE), CKR_ATTRIBUTE_SENSITIVE),
        (attribute(CKA_TOKEN, &CK_TRUE), CKR_TEMPLATE_INCONSISTENT),
        (attribute::<CK_ULONG>(CKA_VALUE_LEN, &33), CKR_TEMPLATE_INCONSISTENT),
        (attribute(CKA_VALUE_LEN, &16_u8), CKR_ATTRIBUTE_VALUE_INVALID),
        (attribute(CKA_MODULUS, &0_u8), CKR_ATTRIBUTE_TYPE_INVALID),
    ] {
        assert_eq!(value(&[wanted]), Err(code));
    }

    let named = [attribute(CKA_LABEL, "shared")];
    let [destroyed, kept] = [(); 2].map(|()| derive(&named).unwrap());
    assert_eq!(call!(host, C_DestroyObject(host.session, destroyed)), CKR_OK);
    assert_eq!(call!(host, C_DestroyObject(host.session, key)), CKR_ACTION_PROHIBITED);
    let next = host.open();
    let owner = std::mem::replace(&mut host.session, next);
    assert_eq!(host.find(&named), Ok(vec![kept]));
    assert_eq!(call!(host, C_CloseSession(owner)), CKR_OK);
    assert_eq!(host.read(kept, CKA_VALUE), Err(CKR_OBJECT_HANDLE_INVALID));
}
