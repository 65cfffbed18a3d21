//! Applying a cluster file: how making keys grows, and what a run with nothing to do costs.

use std::fs;

use quorate::failure::Outcome;

use super::Effort;
use super::operator::Operator;
use super::report::{Figure, Section, Target};

const FILE: &str = "cluster.toml";

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (few, many) = effort.pick((100, 1000), (3, 30));
    let [mut small, mut large, mut unchanged, mut pruning, mut status] = [const { Vec::new() }; 5];
    for _ in 0..effort.pick(3, 1) {
        small.push(with_sites(few).await?.run(&["apply", "--file", FILE]).await?);
        let sites = with_sites(many).await?;
        large.push(sites.run(&["apply", "--file", FILE]).await?);
        // So that no round meets the keys' first refresh.
        sites.run(&["key", "refresh", "site-0"]).await?;
        sites.run(&["export", "--out", FILE]).await?;
        for _ in 0..effort.pick(5, 1) {
            unchanged.push(sites.run(&["apply", "--file", FILE]).await?);
            pruning.push(sites.run(&["apply", "--prune", "--file", FILE]).await?);
            status.push(sites.run(&["status"]).await?);
        }
    }
    let figures = vec![
        Figure::beside(format!("creating {many} keys, against {few}"), "ms", &large, &small)
            .target(Target::AtMost(12.0)),
        Figure::beside(format!("unchanged, {many} keys and grants"), "ms", &unchanged, &status)
            .target(Target::AtMost(2.0)),
        Figure::beside("the same with --prune", "ms", &pruning, &status),
    ];
    let notes = vec![
        "Whole commands. The keys are P-256, each with a grant, and go to a fresh cluster.".into(),
        "An unchanged file stands beside `quorate status` on the same cluster.".into(),
    ];
    Ok(Section { figures, notes })
}

/// A fresh cluster, and a file of keys for it, each with a grant.
async fn with_sites(count: u32) -> Outcome<Operator> {
    let operator = Operator::start().await?;
    let site = |number| {
        format!(
            "[[key]]\nname = 'site-{number}'\ntype = 'p256'\n\
             [[grant]]\nclient = 'agent'\noperations = 'sign'\nkey = 'site-{number}'\n"
        )
    };
    let sites = String::from_iter((0..count).map(site));
    fs::write(operator.path(FILE), format!("version = 1\n{sites}"))?;
    Ok(operator)
}
