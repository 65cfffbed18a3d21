//! A tree of named objects, beside the same tree of wrapped ones.

use quorate_client::admin::Placing;
use quorate_client::{Curve, Operations};

use super::trees::FILE_LEN;
use super::{Effort, Figure, Outcome, Rig, Section, Target, plant, seconds};

const KINDS: [(&str, Operations); 2] =
    [("named", Operations::OPRF), ("wrapped", Operations::STORAGE)];

pub(crate) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, mut figures) = (Rig::start().await?, Vec::new());
    let (count, rounds) = effort.pick((10_000, 3), (20, 1));
    plant(&rig.path("plain"), &[1; FILE_LEN], count).await?;
    for curve in [Curve::P256, Curve::Ristretto255] {
        let key = |kind| format!("{kind}-{}", curve.name());
        for (kind, uses) in KINDS {
            rig.admin.generate(&key(kind), curve, uses, &Placing::default()).await?;
        }
        let [mut encrypting, mut decrypting] = [const { [Vec::new(), Vec::new()] }; 2];
        for round in 0..rounds {
            for (at, (kind, _)) in KINDS.into_iter().enumerate() {
                // Nothing is removed between rounds, since that slows the writes that follow.
                let (key, store) = (key(kind), format!("{}-{round}", key(kind)));
                let encrypt = format!(
                    "exec \"$Q\" encrypt --key {key} --context srv --in plain --out {store}"
                );
                let decrypt =
                    format!("exec \"$Q\" decrypt --context srv --in {store} --out {store}.back");
                encrypting[at].push(seconds(&rig, &encrypt).await?);
                decrypting[at].push(seconds(&rig, &decrypt).await?);
            }
        }
        let figure = |what: &str, [named, wrapped]: [Vec<f64>; 2]| {
            Figure::beside(format!("{}, {what} {count} files", curve.name()), "s", &named, &wrapped)
        };
        figures.push(figure("decrypting", decrypting).target(Target::AtMost(1.5)));
        figures.push(figure("encrypting", encrypting));
    }
    let notes = vec![
        "Wall time of the command with an OPRF key, its sync included. Baseline: a storage key."
            .into(),
    ];
    Ok(Section { figures, notes })
}
