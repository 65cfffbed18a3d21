//! The second version of a PIN's text, in the 31 characters that libp11 reads from a file.
//!
//! It is base64url of these bits: the version (2), the timeout (6), the agent's uid (32), the
//! agent's tag (20), a checksum (6) and the token (120). An address does not fit, so every agent
//! also listens at an abstract name that follows from its uid and tag.

use std::time::Duration;

use base64ct::{Base64UrlUnpadded, Encoding};
use zeroize::Zeroizing;

use crate::{AccessToken, Address, Error, Pin};

pub(crate) const LEN: usize = 31;
/// One less than the version, so that the text starts with a letter and never passes for a flag.
const VERSION: u8 = 1;
/// Six zero bits fill the head up to whole bytes. Their character, `A`, is not written.
const HEAD_LEN: usize = 9;
const TOKEN_LEN: usize = 15;
const TAG_BITS: u32 = 20;

type Bytes = Zeroizing<[u8; HEAD_LEN + TOKEN_LEN]>;

impl AccessToken {
    /// A token that fits in a short PIN. The rest of its bytes are zero.
    pub fn short(secret: [u8; TOKEN_LEN]) -> Self {
        Self::from_bytes(std::array::from_fn(|at| secret.get(at).copied().unwrap_or(0)))
    }

    /// Whether it was made by [`Self::short`].
    pub fn is_short(&self) -> bool {
        self.expose()[TOKEN_LEN..].iter().fold(0, |any, byte| any | byte) == 0
    }
}

impl Address {
    /// Where an agent serves short PINs. The low 20 bits of `tag` tell apart the agents of one user.
    pub fn for_pins(agent_uid: u32, tag: u32) -> Self {
        Self::Abstract(format!("quorate-pins-{agent_uid}-{}", tag % (1 << TAG_BITS)))
    }
}

/// `None` if the token or the address does not fit. The timeout is rounded down.
pub(crate) fn encode(pin: &Pin) -> Option<Zeroizing<String>> {
    let tag: u32 = pin.agent.to_string().rsplit('-').next()?.parse().ok()?;
    if pin.agent != Address::for_pins(pin.agent_uid, tag) || !pin.token.is_short() {
        return None;
    }
    let timeout = timeouts().filter(|it| *it <= pin.timeout).count().saturating_sub(1) as u32;
    let fields = [(VERSION.into(), 2), (timeout, 6), (pin.agent_uid, 32), (tag, TAG_BITS), (0, 6)];
    let head = fields.iter().fold(0, |head, (value, bits)| head << bits | u128::from(*value));
    let mut bytes = Bytes::default();
    bytes[..HEAD_LEN].copy_from_slice(&head.to_be_bytes()[16 - HEAD_LEN..]);
    bytes[HEAD_LEN..].copy_from_slice(&pin.token.expose()[..TOKEN_LEN]);
    bytes[HEAD_LEN - 1] |= checksum(&bytes);
    let mut text = Zeroizing::new(Base64UrlUnpadded::encode_string(&*bytes));
    text.remove(0);
    Some(text)
}

/// `text` has [`LEN`] characters.
pub(crate) fn decode(text: &[u8]) -> Result<Pin, Error> {
    let mut bytes = Bytes::default();
    let text = Zeroizing::new([b"A", text].concat());
    Base64UrlUnpadded::decode(&*text, &mut *bytes).map_err(|_| Error::NotPin)?;
    let mut head = bytes[..HEAD_LEN].iter().fold(0, |head, byte| head << 8 | u128::from(*byte));
    let [sum, tag, agent_uid, timeout, version] = [6, TAG_BITS, 32, 6, 2].map(|bits| {
        let field = head % (1 << bits);
        head >>= bits;
        field as u32
    });
    bytes[HEAD_LEN - 1] ^= sum as u8;
    match version as u8 {
        _ if u32::from(checksum(&bytes)) != sum => Err(Error::NotPin),
        VERSION => Ok(Pin {
            agent: Address::for_pins(agent_uid, tag),
            agent_uid,
            token: AccessToken::short(*bytes.last_chunk().expect("it ends with the token")),
            timeout: timeouts().nth(timeout as usize).ok_or(Error::NotPin)?,
        }),
        newer @ VERSION.. => Err(Error::PinVersion(newer + 1)),
        _ => Err(Error::NotPin),
    }
}

/// The timeouts that six bits stand for.
fn timeouts() -> impl Iterator<Item = Duration> {
    let tenths = (1..30).chain((30..300).step_by(10)).chain((300..=600).step_by(50));
    tenths.map(|tenths| Duration::from_millis(100 * tenths))
}

/// CRC-6 with `x^6 + x + 1`, which catches every change to one character.
fn checksum(bytes: &Bytes) -> u8 {
    let bits = bytes.iter().flat_map(|byte| (0..8).rev().map(move |at| byte >> at & 1));
    bits.fold(0, |sum, bit| (sum << 1 & 0x3f) ^ ((sum >> 5 ^ bit) * 0b11))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "XwAAA-YSNFNBwcHBwcHBwcHBwcHBwcH";

    fn sample() -> Pin {
        Pin {
            agent: Address::Abstract("quorate-pins-998-74565".into()),
            agent_uid: 998,
            token: AccessToken::short([7; TOKEN_LEN]),
            timeout: Duration::from_secs(5),
        }
    }

    fn reread(pin: &Pin) -> Pin {
        assert_eq!(pin.to_text().len(), LEN);
        Pin::from_text(pin.to_text().as_bytes()).unwrap()
    }

    #[test]
    fn a_short_pin_keeps_its_text() {
        assert_eq!(*sample().to_text(), SAMPLE);
        let (read, wanted) =
            (Pin::from_text(format!(" {SAMPLE}\r\n").as_bytes()).unwrap(), sample());
        assert_eq!(read.token.expose(), wanted.token.expose());
        assert_eq!((read.agent, read.agent_uid, read.timeout), (wanted.agent, 998, wanted.timeout));
    }

    #[test]
    fn any_uid_and_timeout_fit() {
        let agent = Address::for_pins(u32::MAX, u32::MAX);
        let read = reread(&Pin { agent: agent.clone(), agent_uid: u32::MAX, ..sample() });
        assert_eq!((read.agent, read.agent_uid), (agent, u32::MAX));
        for (given, kept) in [(100, 100), (1550, 1500), (15_000, 15_000), (60_000, 60_000)] {
            let timeout = Duration::from_millis(given);
            assert_eq!(reread(&Pin { timeout, ..sample() }).timeout.as_millis(), kept);
        }
    }

    #[test]
    fn any_one_mistyped_character_shows() {
        for (at, wrong) in (0..LEN).flat_map(|at| (0..128).map(move |wrong| (at, wrong))) {
            let mut text = SAMPLE.as_bytes().to_vec();
            if std::mem::replace(&mut text[at], wrong) != wrong {
                assert!(matches!(Pin::from_text(&text), Err(Error::NotPin)), "{at} {wrong}");
            }
        }
    }
}
