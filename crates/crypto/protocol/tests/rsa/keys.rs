use quorate_protocol::rsa::{Error, PublicKey};
use quorate_protocol::scheme::{Scheme, Step};

use crate::support::{WholeKey, rng, shape};

#[test]
fn the_public_key_is_encoded_as_openssl_does_it() {
    let Some(whole) = WholeKey::usual() else { return };
    let der = whole.openssl("pkey -in key -pubout -outform DER");
    assert_eq!(whole.key.to_spki(), der);
    assert_eq!(PublicKey::from_spki(&der).as_ref(), Ok(&whole.key));

    whole.openssl("genpkey -algorithm ed25519 -out other");
    let other = PublicKey::from_spki(&whole.openssl("pkey -in other -pubout -outform DER"));
    assert_eq!(
        other,
        Err(Error::PublicKey("its algorithm is neither rsaEncryption nor RSASSA-PSS"))
    );
}

#[test]
fn a_damaged_public_key_is_refused_or_is_another_key() {
    let der = crate::stored::key().to_spki();
    for position in 0..der.len() {
        assert!(PublicKey::from_spki(&der[..position]).is_err());
        for bit in 0..8 {
            let mut damaged = der.clone();
            damaged[position] ^= 1 << bit;
            if let Ok(key) = PublicKey::from_spki(&damaged) {
                assert_eq!(key.to_spki(), damaged);
            }
        }
    }
}

#[test]
fn unsupported_numbers_are_refused() {
    let modulus = |top: u8, len: usize| [vec![top], vec![0xff; len - 1]].concat();
    for (n, bits) in [(vec![], 0), (modulus(0x7f, 256), 2047), (modulus(1, 513), 4097)] {
        assert_eq!(PublicKey::new(&n, &[3]), Err(Error::UnsupportedSize { bits }));
    }
    let n = modulus(0xff, 256);
    for (n, e) in [(&n[..], &[][..]), (&n, &[1]), (&n, &[1, 0]), (&n, &n), (&[0xfe; 256], &[3])] {
        assert!(matches!(PublicKey::new(n, e), Err(Error::PublicKey(_))));
    }
    let padded = PublicKey::new(&[&[0], &n[..]].concat(), &[0, 3]).unwrap();
    assert_eq!((padded.modulus(), padded.exponent()), (n, vec![3]));
}

#[test]
fn an_exponent_of_three_is_refused_by_name_for_three_nodes() {
    let Some(WholeKey { key, d, .. }) = WholeKey::generate(2048, "3", 2) else { return };
    let error = key.deal(&d, shape(2, 3), &mut rng()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "a key with public exponent 3 can be split across at most 2 nodes, not 3"
    );

    let dealt = key.deal(&d, shape(2, 2), &mut rng()).unwrap();
    assert_eq!(key.check_reshare(&dealt.public, shape(2, 3)), Err(error));
    let step = Step::Reshare(shape(2, 3));
    assert!(Scheme::deal(&key, step, &dealt.public, &dealt.shares[0], &mut rng()).is_err());
}

#[test]
fn only_the_keys_own_private_exponent_is_dealt() {
    let Some(WholeKey { key, d, .. }) = WholeKey::usual() else { return };
    let deal = |d: Vec<u8>| key.deal(&d.into(), shape(2, 3), &mut rng()).map(|_| ());
    assert_eq!(deal([&[0, 0], d.expose()].concat()), Ok(()));
    for wrong in [vec![], vec![1], d.expose()[1..].to_vec(), vec![0xff; 257]] {
        assert_eq!(deal(wrong), Err(Error::PrivateExponent));
    }
}
