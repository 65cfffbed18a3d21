//! Has a signer alter its round messages before it encrypts them. Release builds lack this.

use std::cell::RefCell;

use zeroize::Zeroizing;

type Lie = Box<dyn FnMut(&mut Vec<u8>)>;

thread_local! {
    static LIE: RefCell<Option<Lie>> = const { RefCell::new(None) };
}

/// Passes `lie` the body of each round message that `serve` writes.
pub fn with_lies<T>(lie: impl FnMut(&mut Vec<u8>) + 'static, serve: impl FnOnce() -> T) -> T {
    let lie: Lie = Box::new(lie);
    LIE.set(Some(lie));
    let result = serve();
    LIE.set(None);
    result
}

pub(super) fn alter(body: &mut Vec<u8>) {
    LIE.with_borrow_mut(|lie| {
        if let Some(lie) = lie {
            lie(body);
        }
    });
}

pub(super) fn altered(body: &[u8]) -> Zeroizing<Vec<u8>> {
    let mut body = Zeroizing::new(body.to_vec());
    alter(&mut body);
    body
}
