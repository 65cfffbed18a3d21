//! Reading a request's body within the agent's budget of memory.

use std::fmt;
use std::marker::PhantomData;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use quorate_protocol::curve::MAX_BATCH;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use tokio::time::timeout;

use super::refusal::Refusal;
use super::server::{Exchange, IO_TIMEOUT};
use crate::budget::{self, Holder};

/// How often a body's data is in memory at once: as text, decoded, encrypted and as the reply.
const COPIES: usize = 5;
/// What a body of unknown length is taken for, until it proves longer.
const FIRST_GUESS: usize = 16 << 10;

/// A list that is refused at the item that takes it past [`MAX_BATCH`].
pub(super) struct Batch<T>(pub(super) Vec<T>);

impl Exchange {
    pub(crate) async fn read(
        &self,
        holder: Holder,
        body: Body,
        max_len: usize,
    ) -> Result<Vec<u8>, Refusal> {
        self.read_for(Some(holder), body, max_len).await
    }

    /// For a caller that proves itself by its body, and so has no share of the budget yet. Each of
    /// the door's connections may then hold `max_len`.
    pub(crate) async fn read_unproven(
        &self,
        body: Body,
        max_len: usize,
    ) -> Result<Vec<u8>, Refusal> {
        self.read_for(None, body, max_len).await
    }

    /// Waits for room for the work on a body of this length, and for the reply.
    pub(crate) async fn reserve_for_body(&self, holder: Holder, len: usize) -> Result<(), Refusal> {
        self.reserve(budget::request(holder, len * COPIES)).await
    }

    async fn read_for(
        &self,
        holder: Option<Holder>,
        mut body: Body,
        max_len: usize,
    ) -> Result<Vec<u8>, Refusal> {
        let reserve = async |len| match holder {
            Some(holder) => self.reserve_for_body(holder, len).await,
            None => Ok(()),
        };
        let too_long = || {
            let (len, unit) =
                if max_len >> 20 > 0 { (max_len >> 20, "MiB") } else { (max_len >> 10, "KiB") };
            let error = format!("the body is longer than {len} {unit}");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error, "split the request")
        };
        let cut_short =
            || Refusal::new(StatusCode::BAD_REQUEST, "the body did not arrive", "try again");
        let expected = body.size_hint().exact().map_or(FIRST_GUESS, |len| len as usize);
        if expected > max_len {
            return Err(too_long());
        }
        reserve(expected).await?;
        let mut bytes = Vec::with_capacity(expected);
        let read = async {
            while let Some(frame) = body.frame().await {
                let data = frame.map_err(|_| cut_short())?.into_data().unwrap_or_default();
                if bytes.len() + data.len() > max_len {
                    return Err(too_long());
                } else if bytes.len() + data.len() > bytes.capacity() {
                    reserve(max_len).await?;
                    bytes.reserve_exact(max_len - bytes.len());
                }
                bytes.extend_from_slice(&data);
            }
            Ok(())
        };
        timeout(IO_TIMEOUT, read).await.unwrap_or_else(|_| Err(cut_short()))?;
        Ok(bytes)
    }
}

/// Parses the items of a list, and no more of them than a batch may have.
pub(super) fn batch<T, E: de::Error>(
    mut next: impl FnMut() -> Result<Option<T>, E>,
) -> Result<Vec<T>, E> {
    let items = std::iter::from_fn(|| next().transpose()).take(MAX_BATCH + 1);
    let items: Vec<T> = items.collect::<Result<_, _>>()?;
    match items.len() {
        1..=MAX_BATCH => Ok(items),
        _ => Err(E::custom(format_args!("a batch has 1 to {MAX_BATCH} elements"))),
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Batch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = Batch<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a list of 1 to {MAX_BATCH} items")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Batch<T>, A::Error> {
                batch(|| items.next_element()).map(Batch)
            }
        }

        deserializer.deserialize_seq(Items(PhantomData))
    }
}
