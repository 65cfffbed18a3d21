//! The table `[tang]` of `client.toml`.

use std::fmt::{self, Display};
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use quorate_client::Rate;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::KeyList;

/// Room for a host with hundreds of disks, or for a rack behind one address.
const DEFAULT_RATE: &str = "600/min";

/// The settings of the Tang door: the table `[tang]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TangSettings {
    /// The address to listen on.
    pub listen: SocketAddr,
    /// The unlock keys that it serves.
    pub keys: KeyList,
    /// Where callers must be. With no list they may be anywhere.
    networks: Option<Vec<Text<Network>>>,
    /// How often each address may call.
    rate: Option<Text<Rate>>,
}

/// A value that is written as a string.
#[derive(Clone, Copy, Debug)]
struct Text<T>(T);

#[derive(Clone, Copy, Debug)]
struct Network(IpNet);

impl TangSettings {
    /// Settings that serve every caller, at the default rate.
    pub fn new(listen: SocketAddr, keys: KeyList) -> Self {
        Self { listen, keys, networks: None, rate: None }
    }

    /// Sets how often each address may call.
    #[must_use]
    pub fn with_rate(self, rate: Rate) -> Self {
        Self { rate: Some(Text(rate)), ..self }
    }

    pub(super) fn rate(&self) -> Rate {
        self.rate.map_or_else(|| DEFAULT_RATE.parse().expect("it is a rate"), |Text(rate)| rate)
    }

    pub(super) fn has_networks(&self) -> bool {
        self.networks.is_some()
    }

    pub(super) fn admits(&self, address: IpAddr) -> bool {
        let has_it = |Text(Network(network)): &Text<Network>| network.contains(&address);
        self.networks.as_ref().is_none_or(|networks| networks.iter().any(has_it))
    }
}

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).or(Err("expected an address, or a network such as 192.0.2.0/24"))
    }
}

impl Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.trim().parse().map(Self).map_err(de::Error::custom)
    }
}
