//! The pool on the CPU. HSMs are tested end to end, since SoftHSM2 is set up through the environment.

use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use crypto_bigint::BoxedUint;
use quorate_keyfile::RsaKey;
use quorate_math::p256::{Point, Product};
use quorate_math::{Engine, Exponent, Modulus, Power, Residue};
use quorate_protocol::rsa::{Hash, PublicKey, SignPadding, WholeKey};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::arithmetic::{Arithmetic, Encoded};
use crate::faulty::Faulty;
use crate::member::{self, Fault, Job, Member};
use crate::reference::Reference;
use crate::scheduler::Scheduler;
use crate::{Pool, Scrutiny, Settings, State, Withheld};

type Shared = Arc<dyn Arithmetic>;

/// A few more results than a self-test takes.
const PAST_SELF_TEST: u64 = 80;

fn honest() -> Shared {
    Arc::new(Engine::detect())
}

/// The pool prefers the first, since the others are the slow engine.
fn pool(first: Shared, others: usize, fraction: f64) -> Arc<Pool> {
    let others =
        ["second", "third"].into_iter().take(others).map(|it| (it, Arc::new(Reference) as _));
    pool_of([("first", first)].into_iter().chain(others).collect(), fraction)
}

fn pool_of(engines: Vec<(&str, Shared)>, fraction: f64) -> Arc<Pool> {
    let cross_check = fraction.try_into().unwrap();
    Pool::of(engines, &Settings { workers: 2, cross_check, excluded: &[], hsms: &[] }).unwrap()
}

fn disabled(pool: &Pool) -> Vec<String> {
    let out = pool.reports().into_iter().filter(|it| matches!(it.state, State::Disabled(_)));
    out.map(|report| report.name).collect()
}

/// Multiplies the generator by `count` scalars, and says how many products were wrong.
fn wrong_products(pool: &Pool, count: usize, scrutiny: Scrutiny) -> Result<usize, Withheld> {
    let (mut rng, point) = (StdRng::seed_from_u64(1), &Point::generator().encode().unwrap());
    let scalars: Vec<[u8; 32]> = (0..count).map(|_| rng.random()).collect();
    let jobs = Vec::from_iter(scalars.iter().map(|scalar| Product { point, scalar }));
    let products = pool.mul(&jobs, scrutiny)?;
    assert_eq!(products.len(), count);
    let pairs = products.iter().zip(&scalars);
    Ok(pairs.filter(|(found, scalar)| found.ok() != Point::mul_generator(scalar).encode()).count())
}

#[test]
fn one_wrong_result_in_a_thousand_is_withheld_and_its_engine_disabled() {
    for others in [1, 2] {
        let pool = pool(Faulty::wrap(honest(), 1000), others, 1.0);
        assert_eq!(wrong_products(&pool, 1100, Scrutiny::Usual), Ok(0));
        pool.retry(Instant::now() + Duration::from_secs(3600), true);
        assert_eq!((disabled(&pool), pool.name()), (vec!["first".into()], "second"));
    }
}

#[test]
fn without_checks_that_result_gets_out_until_a_caller_asks_for_scrutiny() {
    let pool = pool(Faulty::wrap(honest(), 100), 2, 0.0);
    assert_eq!(wrong_products(&pool, 100, Scrutiny::Usual), Ok(1));
    assert_eq!((disabled(&pool).len(), pool.reports()[0].checked), (0, 0));
    assert_eq!(wrong_products(&pool, 100, Scrutiny::Full), Ok(0));
    assert_eq!(disabled(&pool), ["first"]);
}

#[test]
fn about_the_configured_fraction_is_checked() {
    let pool = pool(honest(), 1, 0.25);
    assert_eq!(wrong_products(&pool, 1000, Scrutiny::Usual), Ok(0));
    // Seven standard deviations each way.
    assert!((154..346).contains(&pool.reports()[0].checked), "{:?}", pool.reports());
}

#[test]
fn a_faulty_checker_is_the_one_that_is_disabled() {
    let pool = pool_of(
        vec![("first", honest()), ("checker", Faulty::wrap(Arc::new(Reference), PAST_SELF_TEST))],
        1.0,
    );
    assert_eq!(wrong_products(&pool, 60, Scrutiny::Usual), Ok(0));
    assert_eq!(disabled(&pool), ["checker"]);
}

#[test]
fn an_engine_that_fails_its_self_test_never_serves() {
    assert_eq!(disabled(&pool(Faulty::wrap(honest(), 7), 1, 0.0)), ["first"]);
    let settings =
        Settings { workers: 1, cross_check: Default::default(), excluded: &[], hsms: &[] };
    assert!(Pool::of(vec![("only", Faulty::wrap(honest(), 1))], &settings).is_err());
}

/// Always wrong about a scalar that starts with 0xee.
struct Stubborn;

impl Arithmetic for Stubborn {
    fn pow(&self, jobs: &[Power<'_>]) -> Vec<Residue> {
        honest().pow(jobs)
    }

    fn mul(&self, jobs: &[Product<'_>]) -> Vec<Encoded> {
        let spoil = |(product, job): (_, &Product)| {
            if job.scalar[0] == 0xee { Ok([4; 65]) } else { product }
        };
        honest().mul(jobs).into_iter().zip(jobs).map(spoil).collect()
    }
}

#[test]
fn a_dispute_that_nothing_settles_withholds_the_result_and_both_engines_return() {
    let job = [Product { point: &Point::generator().encode().unwrap(), scalar: &[0xee; 32] }];
    let pair = pool(Arc::new(Stubborn), 1, 1.0);
    assert_eq!(pair.mul(&job, Scrutiny::Usual), Err(Withheld));
    pair.retry(Instant::now() + Duration::from_secs(2), false);
    for report in pair.reports() {
        assert_eq!((report.state, report.disputed_by.is_some()), (State::InService, true));
    }

    let trio = pool(Arc::new(Stubborn), 2, 1.0);
    assert_eq!(trio.mul(&job, Scrutiny::Usual), Ok(Reference.mul(&job)));
    assert_eq!(disabled(&trio), ["first"]);
}

#[test]
fn a_wrong_half_of_a_root_never_leaves_even_with_no_cross_checking() {
    let pair = RsaKey::generate(2048).unwrap();
    let key = PublicKey::new(pair.modulus(), pair.public_exponent()).unwrap();
    let whole = WholeKey::new(&key, &pair.private_exponent().to_vec().into()).unwrap();
    let block = key.signature_block(Hash::Sha256, &[1; 32], &SignPadding::Pkcs1).unwrap();

    let roots = |pool: &Pool| pool.roots(&[(&whole, &block); 8]);
    let pair = pool(Faulty::wrap(honest(), PAST_SELF_TEST), 1, 0.0);
    assert!(
        roots(&pair).iter().all(|it| key.accept_root(&block, 1, it.as_ref().unwrap()).is_some())
    );
    assert_eq!(disabled(&pair), ["first"]);
    let alone = pool(Faulty::wrap(honest(), PAST_SELF_TEST), 0, 0.0);
    assert!(roots(&alone).iter().all(Result::is_err));
    assert_eq!(disabled(&alone), ["first"]);
}

#[test]
fn a_lent_key_with_a_tiny_or_repeated_prime_puts_no_engine_out() {
    let (pair, pool) = (RsaKey::generate(2048).unwrap(), pool(honest(), 1, 0.0));
    let mut accepted = 0;
    for factor in [3_u8, 5, 9, 15, 27] {
        let modulus = BoxedUint::from_be_slice_truncated(pair.modulus(), 2112);
        let modulus = modulus.wrapping_mul(BoxedUint::from(factor)).to_be_bytes();
        let key = PublicKey::new(&modulus, pair.public_exponent()).unwrap();
        let Ok(whole) = WholeKey::new(&key, &pair.private_exponent().to_vec().into()) else {
            continue;
        };
        accepted += 1;
        let block = key.signature_block(Hash::Sha256, &[1; 32], &SignPadding::Pkcs1).unwrap();
        for root in pool.roots(&[(&whole, &block); 4]).into_iter().flatten() {
            assert!(key.accept_root(&block, 1, &root).is_some());
        }
    }
    assert!(accepted > 0 && pool.reports().iter().all(|it| it.state == State::InService));
}

#[test]
fn the_engines_agree_on_edge_cases_so_that_no_caller_can_start_a_dispute() {
    let (mut rng, good) = (StdRng::seed_from_u64(2), Point::generator().encode().unwrap());
    let engines = quorate_math::Engine::available;
    let altered = |at: usize, byte| [&good[..at], &[byte], &good[at + 1..]].concat();
    let mut points = vec![good.to_vec(), good[..33].to_vec(), vec![0; 65], vec![0xff; 65], vec![]];
    points.extend([2, 5, 6, 7].map(|form| altered(0, form)));
    points.extend([
        altered(64, 0),
        [&[4][..], &[0; 64]].concat(),
        [&[4][..], &[0xff; 64]].concat(),
    ]);
    let scalars = [[0; 32], [0xff; 32], rng.random()];
    for (point, scalar) in points.iter().flat_map(|it| scalars.iter().map(move |by| (it, by))) {
        let job = [Product { point, scalar }];
        assert!(engines().all(|it| it.mul(&job) == Reference.mul(&job)), "{point:x?}");
    }
    // Small values of `y` give points of every order, and bytes that are no point.
    let small = |(low, top)| [&[low][..], &[0; 30], &[top]].concat();
    let mut points = Vec::from_iter((0..12).flat_map(|low| [(low, 0), (low, 0x80)]).map(small));
    points.extend([0xec, 0xed, 0xee, 0xff].map(|low| [&[low][..], &[0xff; 30], &[0x7f]].concat()));
    for (point, scalar) in points.iter().flat_map(|it| scalars.iter().map(move |by| (it, by))) {
        use quorate_math::curve25519::{Group, Product};

        for group in [Group::Edwards, Group::Ristretto] {
            let job = [Product { point, scalar }];
            let expected = Reference.mul_25519(group, &job);
            assert!(engines().all(|it| it.mul_25519(group, &job) == expected), "{point:x?}");
        }
    }
    for (len, bits) in [(8, 0), (125, 9), (128, 1024), (257, 64), (512, 8)] {
        let mut bytes = Vec::from_iter((0..len).map(|_| rng.random::<u8>() | 0x81));
        let modulus = &Modulus::new(&bytes).unwrap();
        let exponent = &Exponent::new(&bytes[..bits as usize / 8], bits).unwrap();
        bytes[len - 1] -= 1;
        for base in [&[][..], &[1], &bytes, &bytes[1..]].map(|be| modulus.reduce(be)) {
            let job = [Power { modulus, base: &base, exponent }];
            assert!(engines().all(|it| it.pow(&job) == Reference.pow(&job)), "{len} bytes");
        }
    }
}

thread_local!(static NOW: std::cell::Cell<Duration> = Default::default());

/// Takes `cost` on a clock of its own, and answers with that cost.
struct Device {
    cost: u64,
    /// The job 1 waits here.
    meeting: Arc<Barrier>,
}

impl member::Engine for Device {
    fn clock() -> Duration {
        NOW.get()
    }
}

impl Job<Device> for u8 {
    type Output = u64;
    const SLICE: usize = 1;

    fn run(device: &Device, jobs: &[u8]) -> Result<Vec<u64>, Fault> {
        match (jobs[0], device.cost) {
            (1, _) => drop(device.meeting.wait()),
            (2, 10) => return Err(Fault::Failed("it is gone".into())),
            (3, 10) => return Err(Fault::Incapable),
            _ => {}
        }
        NOW.set(NOW.get() + Duration::from_millis(device.cost));
        Ok(vec![device.cost])
    }
}

fn devices() -> (Scheduler<Device>, Arc<Barrier>) {
    let meeting = Arc::new(Barrier::new(2));
    let member =
        |cost| Member::new("device", Arc::new(Device { cost, meeting: meeting.clone() }), 1);
    let scheduler = Scheduler { members: vec![member(15), member(10)], width: 2 };
    assert!(scheduler.members.iter().all(|member| member.run(&[0]).is_some()));
    (scheduler, meeting)
}

fn served_by(scheduler: &Scheduler<Device>, jobs: &[u8]) -> Vec<u64> {
    scheduler.spread(jobs, |_, _, _| {}).unwrap()
}

#[test]
fn a_job_goes_to_the_faster_engine_unless_that_is_busy() {
    let (scheduler, meeting) = devices();
    assert_eq!(served_by(&scheduler, &[0]), [10]);
    std::thread::scope(|scope| {
        scope.spawn(|| served_by(&scheduler, &[1]));
        while scheduler.members[1].running() == 0 {
            std::thread::yield_now();
        }
        let second = served_by(&scheduler, &[0]);
        meeting.wait();
        assert_eq!(second, [15]);
    });
}

#[test]
fn the_slices_of_a_batch_run_at_once() {
    // Neither job can end until the other has begun.
    assert_eq!(served_by(&devices().0, &[1, 1]).len(), 2);
}

#[test]
fn an_engine_that_fails_is_out_until_it_passes_a_test_and_one_that_lacks_a_key_is_not() {
    let (scheduler, _) = devices();
    let fast = &scheduler.members[1];
    assert_eq!([3, 0, 2, 0].map(|job| served_by(&scheduler, &[job])[0]), [15, 10, 15, 15]);
    assert_eq!(fast.report().state, State::Failed("it is gone".into()));
    assert!(fast.is_due_for_retry(Instant::now() + Duration::from_secs(1)));
    fast.judge(Ok(()));
    assert_eq!(served_by(&scheduler, &[0]), [10]);
}
