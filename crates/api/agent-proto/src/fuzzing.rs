//! The private parsers, for the `local` fuzz target.

use crate::frame::{self, HEADER_LEN};
use crate::{
    DecryptPadding, Hash, KeyInfo, KeyPage, KeyQuery, Operation, Peer, Reference, Refusal,
    RefusalKind, Request,
};

/// The bodies of frames.
pub fn seeds(reference: &Reference) -> Vec<Vec<u8>> {
    let Reference { key_name, public_key, token, timeout, .. } = reference;
    let padding = DecryptPadding::Oaep { hash: Hash::Sha256, mgf_hash: Hash::Sha1, label: vec![1] };
    let operations = [
        Operation::RsaSign { hash: Hash::Sha256, digest: vec![2; 32], pss_salt_len: Some(32) },
        Operation::RsaDecrypt { padding, ciphertext: vec![3] },
        Operation::DeriveBatch { peers: vec![Peer { public_key: public_key.clone(), ukm: None }] },
        Operation::HashAndSign { hash: Hash::Sha384, message: vec![7; 3], pss_salt_len: None },
        Operation::FindKeys(KeyQuery::Named(key_name.clone())),
    ];
    let request = |operation| {
        let (token, key_name) = (token.clone(), key_name.clone());
        frame::serialize(0, &Request { token, key_name, timeout: *timeout, operation })
    };
    let key = KeyInfo {
        id: [4; 16],
        name: key_name.clone(),
        public_key: public_key.clone(),
        uses: Default::default(),
        was_whole: false,
        certificates: vec![vec![5]],
    };
    let refusal = Refusal { kind: RefusalKind::Busy, message: "no".into() };
    let answers = [
        frame::encode_batch(&[Ok(vec![6].into()), Err(refusal)]),
        KeyPage { keys: vec![key], next: Some([4; 16]) }.encode(),
    ];
    operations.map(request).iter().chain(&answers).map(|body| body.to_vec()).collect()
}

pub fn check(bytes: &[u8]) {
    if let Some(Ok(len)) = bytes.first_chunk().map(|header| frame::body_len(*header)) {
        assert!(len <= frame::MAX_BODY_LEN);
    }
    if let Ok(request) = frame::decode_request(bytes) {
        let again = frame::decode_request(&frame::serialize(0, &request)).unwrap();
        assert_eq!(
            (again.token.expose(), again.timeout),
            (request.token.expose(), request.timeout)
        );
        assert_eq!((again.key_name, again.operation), (request.key_name, request.operation));
    }
    if let Ok(response) = frame::decode_response(bytes) {
        let written = frame::encode_response(&response);
        assert_eq!(frame::decode_response(&written[HEADER_LEN..]).unwrap(), response);
    }
    if let Ok(batch) = frame::decode_batch(bytes) {
        assert_eq!(frame::decode_batch(&frame::encode_batch(&batch)).unwrap(), batch);
    }
    if let Ok(page) = frame::decode::<KeyPage>(bytes) {
        assert_eq!(frame::decode::<KeyPage>(&page.encode()).unwrap(), page);
    }
}
