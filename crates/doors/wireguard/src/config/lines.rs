//! The syntax that `wg setconf` and wg-quick share: sections of `Name = value` lines.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use ipnet::IpNet;

use super::MAX_CONFIG_LEN;
use crate::Error;
use crate::key::{PublicKey, Secret};

pub(super) enum Item<'a> {
    Interface,
    Peer(usize),
    Setting(Line<'a>),
}

pub(super) struct Line<'a> {
    pub(super) number: usize,
    /// The setting's name, in lower case.
    pub(super) name: String,
    pub(super) value: &'a str,
}

pub(super) fn decode(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_CONFIG_LEN {
        return Err(Error::File(format!("it is over the limit of {} MiB", MAX_CONFIG_LEN >> 20)));
    }
    let text = quorate_fs::decode_text(bytes);
    if text.contains('\0') {
        return Err(Error::File("it is not text; save it as UTF-8".into()));
    }
    Ok(text.replace("\r\n", "\n"))
}

pub(super) fn items(text: &str) -> impl Iterator<Item = Result<Item<'_>, Error>> {
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or(line).trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty()).map(|(number, line)| {
        let (name, value) = line.split_once('=').map_or((line, None), |it| (it.0, Some(it.1)));
        let name = name.split_whitespace().collect::<String>().to_ascii_lowercase();
        match (name.as_str(), value) {
            ("[interface]", None) => Ok(Item::Interface),
            ("[peer]", None) => Ok(Item::Peer(number)),
            (_, Some(value)) => Ok(Item::Setting(Line { number, name, value: value.trim() })),
            _ => Err(at(number, "expected [Interface], [Peer] or `Name = value`")),
        }
    })
}

pub(super) fn at(line: usize, problem: impl ToString) -> Error {
    Error::Line { line, problem: problem.to_string() }
}

impl Line<'_> {
    pub(super) fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        at(self.number, format!("expected {what}"))
    }

    pub(super) fn secret(&self) -> Result<Secret, Error> {
        Secret::from_base64(self.value)
            .ok_or_else(|| self.expected("a key: 44 characters of base64"))
    }

    pub(super) fn public_key(&self) -> Result<PublicKey, Error> {
        Ok(PublicKey(self.secret()?.0))
    }

    pub(super) fn port(&self) -> Result<u16, Error> {
        self.value.parse().map_err(|_| self.expected("a port, from 0 to 65535"))
    }

    pub(super) fn mtu(&self) -> Result<u16, Error> {
        let mtu = self.value.parse().ok().filter(|mtu| (576..=65_440).contains(mtu));
        mtu.ok_or_else(|| self.expected("an MTU, from 576 to 65440"))
    }

    pub(super) fn seconds(&self) -> Result<u16, Error> {
        let seconds = if self.is("off") { Ok(0) } else { self.value.parse() };
        seconds.map_err(|_| self.expected("`off`, or up to 65535 seconds"))
    }

    pub(super) fn mark(&self) -> Result<u32, Error> {
        let mark = match self.value.to_ascii_lowercase().strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16),
            None if self.is("off") => Ok(0),
            None => self.value.parse(),
        };
        mark.map_err(|_| self.expected("`off`, or a number of 32 bits"))
    }

    /// A bare address stands for itself alone.
    pub(super) fn networks(&self) -> Result<Vec<IpNet>, Error> {
        let words = self.value.split(',').flat_map(str::split_whitespace);
        let network = |word: &str| match word.split_once('/') {
            Some((address, bits)) => IpNet::new(address.parse().ok()?, bits.parse().ok()?).ok(),
            None => word.parse::<IpAddr>().ok().map(IpNet::from),
        };
        let networks: Option<_> = words.map(network).collect();
        networks.ok_or_else(|| self.expected("a list such as `10.0.0.1/24, fd00::1/64`"))
    }

    /// A name is looked up once, as `wg` does.
    pub(super) fn endpoint(&self) -> Result<SocketAddr, Error> {
        let unresolved = |why| at(self.number, format!("expected a known HOST:PORT ({why})"));
        if let Some(address) = crate::endpoint::parse(self.value) {
            return Ok(address);
        }
        // A fuzzer must not ask the network for the names that it makes up.
        if cfg!(fuzzing) {
            return Err(self.expected("an address"));
        }
        let mut addresses =
            self.value.to_socket_addrs().map_err(|it| unresolved(it.to_string()))?;
        addresses.next().ok_or_else(|| unresolved("it has no address".into()))
    }
}
