//! A tree of small files, beside the usual tools.

use super::{Effort, Figure, Outcome, Rig, Target, compare, plant, seconds};

pub(super) const FILE_LEN: usize = 1000;
const ENCRYPT: &str = "exec \"$Q\" encrypt --recipient recipient --in small --out small.q";
/// `cp -r` shows what it costs to create the files, which an archive is spared.
const ARCHIVE: &str = "tar c small | age -e -i age > small.age; cp -r small small.copy";

pub(super) async fn measure(
    rig: &Rig,
    effort: Effort,
    has_age: bool,
    has_rsync: bool,
) -> Outcome<[Figure; 2]> {
    let (count, rounds) = effort.pick((100_000, 3), (100, 1));
    plant(&rig.path("small"), &[1; FILE_LEN], count).await?;
    let [mut whole, mut unchanged] = [const { [Vec::new(), Vec::new()] }; 2];
    for _ in 0..rounds {
        seconds(rig, "rm -rf small.*; sync -f .").await?;
        whole[0].push(seconds(rig, ENCRYPT).await?);
        if has_age {
            whole[1].push(seconds(rig, ARCHIVE).await?);
        }
    }
    seconds(rig, "rm -rf small.copy; cp -a small small.copy; sync -f .").await?;
    for _ in 0..rounds {
        unchanged[0].push(seconds(rig, &format!("{ENCRYPT} --changed")).await?);
        if has_rsync {
            unchanged[1].push(seconds(rig, "exec rsync -an small/ small.copy").await?);
        }
    }
    seconds(rig, "rm -r small*").await?;
    Ok([
        compare(format!("encrypting {count} files"), "s", whole, Target::AtMost(1.0)),
        compare(format!("finding {count} files unchanged"), "s", unchanged, Target::AtMost(2.0)),
    ])
}
