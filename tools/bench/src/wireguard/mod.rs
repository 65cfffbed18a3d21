//! The WireGuard gateway beside wireguard-go: throughput, handshakes and memory.

mod lab;

use quorate::failure::Outcome;

use self::lab::{Lab, Side};
use super::Effort;
use super::host::Host;
use super::openssl::stock;
use super::report::{Figure, Section, Target};

const PEERS: u16 = 1000;

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    for program in ["ip", "iperf3", "nsenter", "ping", "unshare", "wireguard-go"] {
        // wireguard-go would take any other word as the name of an interface to run.
        if stock(program).arg("--version").output().await.is_err() {
            return Ok(Section::skipped(format!("`{program}` is not installed")));
        }
    }
    let (Some(near), Some(far)) = (Host::make().await?, Host::make().await?) else {
        return Ok(Section::skipped("making network namespaces takes root"));
    };
    let (lab, mut figures) = (Lab::start(near, far).await?, Vec::new());

    for (name, initiator) in [("answering", Side::Peer), ("starting", Side::Gateway)] {
        let handshake = async |contender: &_| lab.handshake(contender, initiator).await;
        let [ours, theirs] = lab.in_turns(effort.pick(51, 2), handshake).await?;
        let figure = Figure::beside(format!("{name} a handshake"), "µs", &ours, &theirs);
        figures.push(figure.target(Target::AtMost(2.0)));
    }
    for (name, sender) in [("receiving", Side::Peer), ("sending", Side::Gateway)] {
        let amount = effort.pick("--time 3", "--bytes 8M");
        let stream = async |contender: &_| lab.throughput(contender, sender, amount).await;
        let [ours, theirs] = lab.in_turns(effort.pick(5, 1), stream).await?;
        let figure = Figure::beside(format!("{name} a TCP stream"), "Mbit/s", &ours, &theirs);
        figures.push(figure.target(Target::AtLeast(1.0)));
    }

    let ([ours, _], live) = (&lab.contenders, effort.pick(PEERS, 10));
    lab.crowd(ours, PEERS, live).await?;
    let megabytes = ours.process.peak_resident_bytes()? / 1e6;
    let name = format!("peak memory, {PEERS} peers, {live} with a session");
    figures.push(Figure::alone(name, "MB", &[megabytes]).target(Target::AtMost(100.0)));

    let notes = vec![
        "Baseline: wireguard-go in the gateway's place. The peer is wireguard-go, over a veth pair.".into(),
        "A handshake is the round trip of a ping that finds no session. Streams are iperf3's.".into(),
    ];
    Ok(Section { figures, notes })
}
