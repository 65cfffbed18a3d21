//! `identity-v1`: finds the file keys that are for our identities.

use std::collections::BTreeMap;

use quorate_agent_proto::{Client, Error, Peer};

use crate::Identity;
use crate::link::Stanza;
use crate::x25519::{self, Wrapped};

/// Stanzas do not name their recipient, so an identity tries them all, in one round trip.
pub(crate) fn answer(identities: &[Identity], commands: &[Stanza]) -> Result<Vec<Stanza>, Stanza> {
    let (mut closed, client) = (read_stanzas(commands)?, Client::new());
    let (mut replies, mut failures) = (Vec::new(), Vec::new());
    for Identity { reference, public_key } in identities {
        if closed.is_empty() {
            break;
        }
        let peer =
            |(_, it): &(_, Wrapped)| Peer { public_key: x25519::to_spki(&it.share), ukm: None };
        let secrets = match client.derive_batch(reference, closed.iter().map(peer).collect()) {
            Ok(secrets) => secrets,
            Err(error) => {
                failures.push(Stanza::new("msg".into(), explain(&reference.key_name, &error)));
                continue;
            }
        };
        // A share that the agent refuses is of low order or off the curve, and so not for us.
        let opened = closed.iter().zip(secrets).filter_map(|((file, wrapped), secret)| {
            Some((*file, wrapped.open(&secret.ok()?, public_key)?))
        });
        for (file, key) in opened.collect::<BTreeMap<_, _>>() {
            closed.retain(|(other, _)| *other != file);
            replies.push(Stanza::new(format!("file-key {file}"), key));
        }
    }
    // At an error age would give up, and never try a spare identity. A message lets it go on.
    replies.extend(failures.into_iter().filter(|_| !closed.is_empty()));
    Ok(replies)
}

/// The X25519 stanzas, each with the number of its file.
fn read_stanzas(commands: &[Stanza]) -> Result<Vec<(usize, Wrapped)>, Stanza> {
    let (mut found, mut counts) = (Vec::new(), BTreeMap::<usize, usize>::new());
    for command in commands.iter().filter(|it| it.is("recipient-stanza")) {
        let arguments = command.arguments();
        let file = arguments.first().and_then(|file| file.parse().ok());
        let file = file.ok_or_else(|| Stanza::error("internal", "a stanza names no file"))?;
        let at = counts.entry(file).or_default();
        if let [_, x25519::TAG, rest @ ..] = &arguments[..] {
            let damaged = || Stanza::error(&format!("stanza {file} {at}"), "invalid X25519 stanza");
            found.push((file, Wrapped::parse(rest, &command.body).ok_or_else(damaged)?));
        }
        *at += 1;
    }
    Ok(found)
}

fn explain(key: &str, error: &Error) -> String {
    let hint = match error {
        Error::Refused(_) => "",
        Error::BatchTooLong(_) => "; hint: the file has too many X25519 recipients",
        _ => "; hint: check that `quorate agent run` is running on this host",
    };
    format!("cannot use the key {}: {error}{hint}", key.escape_debug())
}
