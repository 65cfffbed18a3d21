//! Reports on keys.

use quorate_catalog::{Key, KeyState, Operations};
use quorate_certificates::{Certificate, Renewals};
use quorate_wire::pb::Provenance;
use quorate_wire::{printable, unix_time};
use serde::Serialize;

use super::words::{KeyPhase, Origin, VersionPhase};
use super::{HsmStatus, ResidentStatus, SigningStatus};
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::{Client, Error, KeyType};

/// A key's place and health, as one line of `quorate key list` shows them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyStatus {
    /// The key's name in the catalog.
    pub name: String,
    /// The key's algorithm, with its size for RSA.
    #[serde(rename = "type")]
    pub key_type: KeyType,
    /// The operations that it was made for, as the command line writes them.
    #[serde(rename = "use")]
    pub uses: String,
    /// Where it is in its life.
    pub state: KeyPhase,
    /// How many nodes must take part in each use. During a move, that of the new committee.
    pub threshold: u8,
    /// The names of the nodes that hold its shares. During a move, the new ones.
    pub nodes: Vec<String>,
    /// The latest version's number, which changes when the key itself does.
    pub version: u32,
    /// The epoch, which changes when its shares do. `None` if no node that answered holds one.
    pub epoch: Option<u64>,
    /// How many more nodes may fail before it stops working. Below zero, it has stopped.
    pub spare_nodes: i32,
    /// How an ECDSA key signs. `None` for other keys.
    pub signing: Option<SigningStatus>,
    /// What its shares in HSMs allow. `None` if it has none there.
    pub hsm: Option<HsmStatus>,
    /// Where it is, if it lives whole in HSMs.
    pub resident: Option<ResidentStatus>,
}

/// All that `quorate key show` says of a key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyDetails {
    /// The summary that lists of keys show.
    #[serde(flatten)]
    pub status: KeyStatus,
    /// The id in hex, which all its versions share.
    pub id: String,
    /// What a key that was imported as RSA-PSS is held to, in words.
    pub restriction: Option<String>,
    /// How it came into the cluster, by its oldest version.
    pub origin: Origin,
    /// Whether any version that is left ever existed in one piece, anywhere.
    pub was_whole: bool,
    /// Whether it has had a threshold of 1, at which each of its nodes holds all of it.
    pub was_whole_on_nodes: bool,
    /// For a deleted key, the Unix time from which a purge erases it.
    pub erasable_at: Option<u64>,
    /// The acknowledgements that a refresh needs.
    pub quorum: u8,
    /// For a signing key, the version that its name stands for now.
    pub signing_version: Option<u32>,
    /// How many certificates are stored with the version that its name stands for.
    pub certificates: usize,
    /// The first of those, which is the key's own.
    pub certificate: Option<CertificateStatus>,
    /// Resharing lengthens the shares of an RSA key, up to `max_share_bits`.
    pub share_bits: Option<u32>,
    /// The longest that the shares of an RSA key may grow.
    pub max_share_bits: Option<u32>,
    /// Former holders that never confirmed that they erased their shares.
    pub written_off: Vec<String>,
    /// The versions that have not been erased, oldest first.
    pub versions: Vec<VersionStatus>,
}

/// One version of a key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VersionStatus {
    /// The version's number, which each rotation raises.
    pub version: u32,
    /// Its own id in hex, which PKCS#11 shows. The first version's is the key's.
    pub id: String,
    /// Where it is in its life.
    pub state: VersionPhase,
    /// Whether it ever existed in one piece, anywhere.
    pub was_whole: bool,
    /// The Unix time from which it takes over the signing, if that was set by its rotation.
    pub signs_from: Option<u64>,
    /// The Unix time from which nodes refuse it.
    pub retires_at: Option<u64>,
    /// Its own certificate.
    pub certificate: Option<CertificateStatus>,
}

/// The certificate that a version has in force.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CertificateStatus {
    /// Its names and dates.
    #[serde(flatten)]
    pub certificate: Certificate,
    /// Whether it is a client's renewal of the one that an admin attached.
    pub renewed: bool,
}

impl CertificateStatus {
    fn of(key: &Key, renewals: &Renewals) -> Option<Self> {
        let certificate = renewals.with_chain(key, |chain| Certificate::read(chain.first()?))?;
        Some(Self { certificate, renewed: renewals.of(key).is_some() })
    }
}

impl VersionStatus {
    fn new(key: &Key, current: &Key, renewals: &Renewals) -> Self {
        let state = match key.retires_at {
            _ if key.state == KeyState::Pending => VersionPhase::Pending,
            _ if key.is_retired(unix_time()) => VersionPhase::Retired,
            Some(_) => VersionPhase::Retiring,
            None if key.version > current.version => VersionPhase::Published,
            None => VersionPhase::Active,
        };
        Self {
            version: key.version,
            id: key.id.to_string(),
            state,
            was_whole: was_whole(key),
            signs_from: Some(key.signs_from).filter(|time| *time > 0),
            retires_at: key.retires_at,
            certificate: CertificateStatus::of(key, renewals),
        }
    }
}

fn was_whole(key: &Key) -> bool {
    key.was_whole_on_nodes
        || key.is_resident()
        || matches!(
            key.provenance,
            Provenance::Imported | Provenance::GeneratedByAdmin | Provenance::Restored
        )
}

impl KeyStatus {
    pub(super) fn new(survey: &Survey, key: &Key) -> Self {
        let (target, serving) = (&key.placement().committee, survey.serving(key));
        let holders = survey.holders(key);
        Self {
            name: key.name.clone(),
            key_type: key.public.key_type(),
            uses: key.uses.to_string(),
            state: match key.state {
                KeyState::Pending => KeyPhase::Pending,
                KeyState::Disabled => KeyPhase::Deleted,
                KeyState::Active if key.is_moving() => KeyPhase::Moving,
                KeyState::Active => KeyPhase::Active,
            },
            threshold: target.shape().threshold(),
            nodes: survey.catalog.node_names(target.members().iter().copied()),
            version: key.version,
            epoch: survey.latest(key.id, serving).filter(|_| !key.is_resident()).map(|it| it.epoch),
            spare_nodes: holders as i32 - i32::from(serving.committee.shape().threshold()),
            signing: key.is_for_ecdsa().then(|| SigningStatus::new(survey, key, holders)),
            hsm: HsmStatus::new(survey, key),
            resident: ResidentStatus::new(survey, key),
        }
    }
}

impl Client {
    /// Every key, as in [`Self::status`], but without waiting for silent nodes. If no node answers
    /// it warns, and goes by this client's copy of the catalog.
    pub async fn keys(&self) -> Result<Vec<KeyStatus>, Error> {
        let survey = self.steady_survey(Needed::Majority, About::AllKeys).await?;
        if survey.answers.is_empty() {
            tracing::warn!("no node answered, so this list may be out of date");
        }
        Ok(survey.catalog.keys_by_name().map(|key| KeyStatus::new(&survey, key)).collect())
    }

    /// Describes a key in any state.
    pub async fn key_details(&self, name: &str) -> Result<KeyDetails, Error> {
        let synced = self.cluster.sync().await;
        let Some(key) = self.cluster.catalog().key_named(name).cloned() else {
            return synced.and(Err(Error::UnknownKey(printable(name))));
        };
        let survey = self.steady_survey(Needed::Majority, About::Key(key.id)).await?;
        let key = survey.catalog.keys.get(&key.id).unwrap_or(&key);
        let current = survey.catalog.current(key.family, unix_time()).unwrap_or(key);
        let (renewals, versions) = (&self.cluster.renewals, || survey.catalog.versions(key.family));
        if versions().any(|version| !version.certificates.is_empty()) {
            self.cluster.learn_renewals().await;
        }
        let size = survey
            .commitments(key)
            .and_then(|commitments| key.public.as_rsa()?.size(commitments).ok());
        Ok(KeyDetails {
            status: KeyStatus::new(&survey, key),
            id: key.family.to_string(),
            restriction: Some(key.public.restriction())
                .filter(|it| it.is_pss())
                .map(|it| it.to_string()),
            versions: versions().map(|it| VersionStatus::new(it, current, renewals)).collect(),
            origin: match versions().next().unwrap_or(key).provenance {
                Provenance::Imported => Origin::Imported,
                Provenance::Restored => Origin::Restored,
                Provenance::Adopted => Origin::Adopted,
                _ => Origin::Generated,
            },
            was_whole_on_nodes: versions().any(|it| it.was_whole_on_nodes),
            was_whole: versions().any(|it| was_whole(it)),
            erasable_at: key.erasable_at,
            quorum: survey.catalog.quorum(&key.placement().committee),
            signing_version: key.uses.overlaps(Operations::SIGN).then_some(current.version),
            certificates: renewals.with_chain(current, <[_]>::len),
            certificate: CertificateStatus::of(current, renewals),
            share_bits: size.as_ref().map(|size| size.bits),
            max_share_bits: size.as_ref().map(|size| size.cap),
            written_off: survey.catalog.node_names(key.written_off.iter().copied()),
        })
    }
}
