use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::edwards::CompressedEdwardsY;
use quorate_math::Engine;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::{Agreed, Curve, Error, Exchange, Peer, PublicKey, Share, evaluate};
use quorate_protocol::scheme::{Dealing, Dealt, Scheme, Step};
use quorate_protocol::{Secret, Shape};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

pub(crate) const CURVES: [Curve; 5] =
    [Curve::P256, Curve::P384, Curve::X25519, Curve::Ristretto255, Curve::Gost256];

/// Every share of one sharing.
pub(crate) struct Nodes {
    pub(crate) curve: Curve,
    pub(crate) public: Vec<u8>,
    pub(crate) shares: Vec<Secret>,
}

impl Nodes {
    pub(crate) fn deal(curve: Curve, private: &Secret, shape: Shape) -> Self {
        let Dealt { public, shares } = curve.deal_key(private, shape, &mut rng(1)).unwrap();
        Self { curve, public, shares }.checked()
    }

    /// Key 1, split 2 of 3.
    pub(crate) fn usual(curve: Curve) -> Self {
        Self::deal(curve, &private(curve, 1), shape(2, 3))
    }

    pub(crate) fn generate(curve: Curve, shape: Shape) -> Self {
        let (generation, rng) = (curve.generation().unwrap(), &mut rng(2));
        let deal = |dealer| {
            let dealing = generation.deal(shape, &[dealer; 32], rng);
            generation.check_dealing(shape, &[dealer; 32], &dealing.commitments).unwrap();
            dealing
        };
        let dealings: Vec<_> = (1..=shape.nodes()).map(deal).collect();
        let commitments: Vec<_> = dealings.iter().map(|d| &d.commitments[..]).collect();
        let share = |at: usize| {
            let mine: Vec<_> = dealings.iter().map(|d| &d.sub_shares[at]).collect();
            generation.share(&mine).unwrap()
        };
        let public = generation.public(shape, &commitments).unwrap();
        Self { curve, public, shares: (0..shape.nodes().into()).map(share).collect() }.checked()
    }

    /// Runs `step` with the last `k` nodes as dealers.
    pub(crate) fn after(&self, step: Step) -> Self {
        let deal = |dealer| {
            let dealing = self.dealing(step, dealer);
            self.curve.check_dealing(step, &self.public, dealer, &dealing.commitments).unwrap();
            (dealer, dealing)
        };
        self.apply(step, &self.last_k().into_iter().map(deal).collect::<Vec<_>>()).checked()
    }

    pub(crate) fn dealing(&self, step: Step, dealer: u8) -> Dealing {
        let rng = &mut rng(100 + u64::from(dealer));
        Scheme::deal(&self.curve, step, &self.public, self.share(dealer), rng).unwrap()
    }

    pub(crate) fn apply(&self, step: Step, dealings: &[(u8, Dealing)]) -> Self {
        let commitments: Vec<_> = dealings.iter().map(|(i, d)| (*i, &d.commitments[..])).collect();
        let share = |at: usize| {
            let mine: Vec<_> = dealings.iter().map(|(i, d)| (*i, &d.sub_shares[at])).collect();
            let old = self.shares.get(at).filter(|_| step == Step::Refresh);
            self.curve.next_share(step, &self.public, old, &mine).unwrap()
        };
        let public = self.curve.next_public(step, &self.public, &commitments).unwrap();
        let shares = (0..dealings[0].1.sub_shares.len()).map(share).collect();
        Self { curve: self.curve, public, shares }
    }

    pub(crate) fn key(&self) -> PublicKey {
        self.curve.public_key_of(&self.public).unwrap()
    }

    pub(crate) fn share(&self, index: u8) -> &Secret {
        &self.shares[usize::from(index) - 1]
    }

    pub(crate) fn load(&self, index: u8) -> Share {
        Share::load(self.curve, &self.public, index, self.share(index)).unwrap()
    }

    pub(crate) fn begin(&self, peers: &[Peer]) -> Exchange {
        Exchange::begin(&self.key(), peers, &mut rng(3)).unwrap()
    }

    pub(crate) fn answer(&self, index: u8, points: &[u8]) -> Vec<u8> {
        evaluate(Engine::detect(), &[(&self.load(index), points)]).remove(0).unwrap()
    }

    pub(crate) fn combine(
        &self,
        exchange: &Exchange,
        partials: &[(u8, Vec<u8>)],
    ) -> Result<Agreed, Error> {
        let partials: Vec<_> = partials.iter().map(|(index, value)| (*index, &value[..])).collect();
        self.key().combine(self.load(1).header(), exchange, &partials)
    }

    pub(crate) fn derive(&self, peers: &[Peer]) -> Vec<Vec<u8>> {
        let exchange = self.begin(peers);
        let answer = |index| (index, self.answer(index, exchange.points()));
        let partials: Vec<_> = self.last_k().into_iter().map(answer).collect();
        secrets(self.combine(&exchange, &partials).unwrap())
    }

    fn last_k(&self) -> Vec<u8> {
        let shape = self.curve.shape(&self.public).unwrap();
        (shape.nodes() - shape.threshold() + 1..=shape.nodes()).collect()
    }

    fn checked(self) -> Self {
        for (index, share) in (1..).zip(&self.shares) {
            self.curve.check_own_share(&self.public, index, share).unwrap();
        }
        self
    }
}

pub(crate) fn secrets(agreed: Agreed) -> Vec<Vec<u8>> {
    agreed.into_secrets().iter().map(|secret| secret.expose().to_vec()).collect()
}

/// A private key that is in range whichever end comes first.
pub(crate) fn private(curve: Curve, seed: u64) -> Secret {
    let mut bytes = vec![0; curve.field_len()];
    rng(1000 + seed).fill_bytes(&mut bytes);
    (bytes[0], bytes[31]) = (bytes[0] & 0x7f, bytes[31] & 0x0f);
    bytes.into()
}

pub(crate) fn ukm(curve: Curve) -> Option<&'static [u8]> {
    (curve == Curve::Gost256).then_some(b"8 bytes.")
}

pub(crate) fn as_peer(key: &PublicKey) -> Peer {
    Peer::from_raw(key.curve(), &key.to_raw(), ukm(key.curve())).unwrap()
}

pub(crate) fn peer(curve: Curve, seed: u64) -> Peer {
    as_peer(&curve.public_key_for(&private(curve, seed)).unwrap())
}

/// Adds torsion point `which`, of 1 to 7, to the Edwards point that starts at `offset`.
pub(crate) fn with_torsion(bytes: &[u8], offset: usize, which: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let place = &mut bytes[offset..offset + 32];
    let point = CompressedEdwardsY::from_slice(place).unwrap().decompress().unwrap();
    place.copy_from_slice((point + EIGHT_TORSION[which]).compress().as_bytes());
    bytes
}

pub(crate) fn off_by_one(share: &Secret) -> Secret {
    let mut bytes = share.expose().to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    bytes.into()
}

pub(crate) fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub(crate) fn shape(threshold: u8, nodes: u8) -> Shape {
    Shape::new(threshold.into(), nodes.into()).unwrap()
}
