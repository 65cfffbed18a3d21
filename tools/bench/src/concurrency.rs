//! Figure 4 of the threshold key exchange paper: a web server on ECDSA, as its clients multiply.

use quorate::failure::Outcome;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};

use super::handshake::{Contenders, Program};
use super::report::{Chart, Figure, Section};
use super::rig::Rig;
use super::{Effort, broken};

/// `(n, k)`. The paper has them as `(t, n)`: (1,2), (1,3) and (2,3).
const COMMITTEES: [(u8, u8); 3] = [(2, 2), (3, 2), (3, 3)];
const CROWDS: [u16; 4] = [1, 8, 32, 128];
const CHART: Chart = Chart {
    name: "concurrency",
    title: "nginx, ECDSA on P-256, all nodes on one machine",
    x_label: "clients",
    y_label: "mean wait, ms",
    baseline: "key file",
};

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, mut figures) = (Rig::start().await?, Vec::new());
    let whole_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(broken)?;
    for &(n, k) in effort.pick(&COMMITTEES[..], &COMMITTEES[..2]) {
        let reference = rig.import(&format!("site-{k}-{n}"), &whole_key, (n, k)).await?;
        let contenders =
            match Contenders::start(&rig, Program::Nginx, &whole_key, &reference).await? {
                Ok(contenders) => contenders,
                Err(skipped) => return Ok(Section { figures, notes: vec![skipped] }),
            };
        // Has the nodes set up their pairs, or make their first triples.
        contenders.serve_split(1, effort.window(300)).await?;
        for &clients in effort.pick(&CROWDS[..], &CROWDS[..2]) {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for _ in 0..effort.pick(3, 1) {
                ours.push(contenders.serve_split(clients, effort.window(600)).await?.wait / 1e3);
                theirs.push(contenders.serve_whole(clients, effort.window(300)).await?.wait / 1e3);
            }
            let line = format!("{k} of {n}");
            let figure =
                Figure::beside(format!("{line}, {clients} at a time"), "ms", &ours, &theirs);
            figures.push(figure.plotted(&CHART, line, clients.into()));
        }
    }
    let notes = [
        "The mean wait for a full TLS 1.3 handshake. Each client starts one as its last one ends.",
        "2 of 3 signs on the fast path, and the others on the general one.",
        "Baseline: another nginx, with the key in a file.",
    ];
    Ok(Section { figures, notes: notes.map(String::from).into() })
}
