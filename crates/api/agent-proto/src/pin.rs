//! The PIN of the PKCS#11 module: a token for a set of keys, and the way to its agent.
//!
//! The module therefore needs no configuration. Agents issue PINs that fit the text of `short_pin`.
//! Any other has the first version's text, which is Bech32m of these fields (postcard): the version,
//! the token, the agent's uid, the timeout in milliseconds and the agent's address. In both, a
//! checksum tells a mistyped PIN from an agent that is down.

use std::time::Duration;

use bech32::primitives::decode::CheckedHrpstring;
use bech32::{Bech32m, Hrp};
use zeroize::Zeroizing;

use crate::{
    AccessToken, Address, Client, Error, KeyPage, KeyQuery, Operation, Reference, frame, short_pin,
};

const VERSION: u8 = 1;
const PREFIX: Hrp = Hrp::parse_unchecked("qpin");

/// All that a program needs in order to find and use a set of keys through an agent.
#[derive(Clone, Debug)]
pub struct Pin {
    pub agent: Address,
    /// Anyone can bind a free address, so the token goes only to this user.
    pub agent_uid: u32,
    pub token: AccessToken,
    /// The limit on each call. The text rounds it down, and holds up to a minute.
    pub timeout: Duration,
}

impl Pin {
    /// The greatest length of a PIN's text. GnuTLS takes no more.
    pub const MAX_LEN: usize = 255;

    /// The PIN as a user passes it to a program.
    pub fn to_text(&self) -> Zeroizing<String> {
        if let Some(text) = short_pin::encode(self) {
            return text;
        }
        let timeout_ms = self.timeout.as_millis().clamp(1, u16::MAX.into()) as u16;
        let fields = (VERSION, &self.token, self.agent_uid, timeout_ms, self.agent.to_string());
        let mut text = Zeroizing::new(String::with_capacity(Self::MAX_LEN));
        bech32::encode_lower_to_fmt::<Bech32m, _>(
            &mut *text,
            PREFIX,
            &frame::serialize(0, &fields),
        )
        .expect("an address that a socket can have is short");
        text
    }

    /// Ignores white space around the text, such as a file's last line break.
    pub fn from_text(text: &[u8]) -> Result<Self, Error> {
        let text = text.trim_ascii();
        if text.len() == short_pin::LEN && !text.starts_with(b"qpin1") {
            return short_pin::decode(text);
        }
        let text = str::from_utf8(text).ok().filter(|it| it.len() <= Self::MAX_LEN);
        let checked = text.and_then(|text| CheckedHrpstring::new::<Bech32m>(text).ok());
        let checked = checked.filter(|checked| checked.hrp() == PREFIX).ok_or(Error::NotPin)?;
        let mut bytes = Zeroizing::new(Vec::with_capacity(Self::MAX_LEN));
        bytes.extend(checked.byte_iter());
        let fields = match bytes.split_first().ok_or(Error::NotPin)? {
            (&VERSION, fields) => fields,
            (&other, _) => return Err(Error::PinVersion(other)),
        };
        let (token, agent_uid, timeout_ms, agent): (_, _, u16, &str) =
            frame::decode(fields).map_err(|_| Error::NotPin)?;
        let timeout = Duration::from_millis(timeout_ms.into());
        Ok(Self { agent: agent.parse()?, agent_uid, token, timeout })
    }

    /// Has it go to `address`, as `QUORATE_PKCS11_SOCKET` gives one.
    pub fn sent_to(self, address: Option<&[u8]>) -> Result<Self, Error> {
        let Some(address) = address else { return Ok(self) };
        Ok(Self { agent: str::from_utf8(address).map_err(|_| Error::Address)?.parse()?, ..self })
    }

    fn reference(&self, key_name: String) -> Reference {
        let Self { agent, agent_uid, token, timeout } = self.clone();
        Reference { key_name, public_key: Vec::new(), agent, agent_uid, token, timeout }
    }
}

impl Client {
    /// Uses one of the keys of `pin`. It goes by id, since a name can pass to another key.
    pub fn call_with_pin(
        &self,
        pin: &Pin,
        key_id: [u8; 16],
        operation: Operation,
    ) -> Result<Zeroizing<Vec<u8>>, Error> {
        self.call(&pin.reference(hex::encode(key_id)), operation)
    }

    /// Searches among the keys of `pin`.
    pub fn find_keys(&self, pin: &Pin, query: KeyQuery) -> Result<KeyPage, Error> {
        frame::decode(&self.call(&pin.reference(String::new()), Operation::FindKeys(query))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str =
        "qpin1qyrswpc8qurswpc8qurswpc8qurswpc8qurswpc8qurswpc8qurs0es83qnsssr3w4hhyct5v5thu6zf";

    fn sample() -> Pin {
        Pin {
            agent: Address::Abstract("quorate".into()),
            agent_uid: 998,
            token: AccessToken::from_bytes([7; 32]),
            timeout: Duration::from_secs(5),
        }
    }

    #[test]
    fn a_pin_keeps_its_text() {
        assert_eq!(*sample().to_text(), SAMPLE);
        for text in [SAMPLE, &format!(" {SAMPLE}\n"), &SAMPLE.to_uppercase()] {
            assert_eq!(*Pin::from_text(text.as_bytes()).unwrap().to_text(), SAMPLE);
        }
    }

    #[test]
    fn the_longest_pin_is_within_the_limit() {
        let agent = Address::Abstract("a".repeat(107));
        let longest = Pin { agent, agent_uid: u32::MAX, timeout: Duration::MAX, ..sample() };
        let read = Pin::from_text(longest.to_text().as_bytes()).unwrap();
        assert_eq!((read.agent, read.agent_uid), (longest.agent, u32::MAX));
    }

    #[test]
    fn a_cut_or_mistyped_pin_is_no_pin() {
        for at in 0..SAMPLE.len() {
            let mut mistyped = SAMPLE.as_bytes().to_vec();
            mistyped[at] = if mistyped[at] == b'x' { b'y' } else { b'x' };
            for text in [&mistyped, &SAMPLE.as_bytes()[..at]] {
                assert!(matches!(Pin::from_text(text), Err(Error::NotPin)), "{at}");
            }
        }
    }

    #[test]
    fn a_newer_pin_is_refused() {
        let newer = bech32::encode::<Bech32m>(PREFIX, &[2; 40]).unwrap();
        assert!(matches!(Pin::from_text(newer.as_bytes()), Err(Error::PinVersion(2))));
    }
}
