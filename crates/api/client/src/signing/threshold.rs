//! A signature by exactly `k` nodes: FROST, the general path of ECDSA, or one node alone.

use quorate_protocol::Shape;
use quorate_protocol::curve::signing::{Blame, Bytes, Message, Signature, Step};

use super::job::{AttemptError, Job};
use super::participants::{Member, Participants, RoundMessages, Session, are_of_one_length, value};

pub(super) async fn sign(
    job: &Job,
    members: Vec<Member>,
    message: &Message,
) -> Result<Signature, AttemptError> {
    let (session, offer) = (Session::new(job, &members), Step::Offer(message.bytes().clone()));
    let (participants, offers) =
        Participants::gather(job, members, Shape::threshold, &session, offer).await?;
    let offers = values(offers);
    let accuse_misfit = || {
        let misfit = offers.iter().position(|offer| !message.allows_offer(offer))?;
        Some(participants.accuse(job, Some(participants.index(misfit))))
    };
    if !are_of_one_length(offers.iter()) {
        return Err(accuse_misfit().unwrap_or_else(|| participants.accuse(job, None)));
    }
    let parts = parts(job, &participants, &session, &offers).await;
    let parts = parts.map_err(|error| accuse_misfit().unwrap_or(error))?;
    session.end();

    let signer = |at: usize| (participants.index(at), &*offers[at], &*parts[at]);
    message.combine(&(0..parts.len()).map(signer).collect::<Vec<_>>()).map_err(|blame| {
        participants.accuse(job, if let Blame::Culprit(index) = blame { Some(index) } else { None })
    })
}

async fn parts(
    job: &Job,
    participants: &Participants,
    session: &Session,
    offers: &[Bytes],
) -> Result<Vec<Bytes>, AttemptError> {
    if participants.members.len() == 1 {
        return Ok(offers.to_vec());
    }
    let signers = participants.nodes().into_iter().zip(offers.iter().cloned()).collect();
    if !job.facts.is_for_ecdsa() {
        return Ok(values(
            participants.round(job, session, Step::Begin(signers), RoundMessages::new()).await?,
        ));
    }
    let round_messages =
        participants.exchange(job, session, Step::Commit(signers), RoundMessages::new()).await?;
    let round_messages =
        participants.exchange(job, session, Step::Continue, round_messages).await?;
    Ok(values(participants.round(job, session, Step::Continue, round_messages).await?))
}

fn values(round_messages: RoundMessages) -> Vec<Bytes> {
    round_messages.iter().map(|messages| value(messages)).collect()
}
