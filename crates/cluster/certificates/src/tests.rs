use std::path::Path;
use std::sync::Arc;

use quorate_catalog::{
    Action, Catalog, ChangeHash, Key, KeyState, LedgerFile, Operations, Reach, Terms,
};
use quorate_wire::{Identity, pb};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, GeneralSubtree, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, NameConstraints, date_time_ymd,
};

use crate::exchange::Listed;
use crate::{Checked, Renewals, Unfit, expiries};

const DAY: u64 = 24 * 3600;
/// The start of 2030, from which the tests count days.
const START: u64 = 1_893_456_000;
const NOW: u64 = START + 60 * DAY;

type Der = Vec<u8>;

/// A certificate and its key.
struct Party {
    params: CertificateParams,
    key: KeyPair,
    der: Der,
}

fn params(name: &str, (from, until): (u64, u64)) -> CertificateParams {
    let day = |count| date_time_ymd(2030, 1, 1) + std::time::Duration::from_secs(count * DAY);
    let mut params = CertificateParams::new([format!("{name}.example")]).unwrap();
    params.distinguished_name.push(DnType::CommonName, format!("{name}.example"));
    (params.not_before, params.not_after) = (day(from), day(until));
    params
}

fn issue(params: &CertificateParams, key: &KeyPair, by: Option<&Party>) -> Der {
    let certificate = match by {
        Some(ca) => params.signed_by(key, &Issuer::from_params(&ca.params, &ca.key)),
        None => params.self_signed(key),
    };
    certificate.unwrap().der().to_vec()
}

fn party(params: CertificateParams, by: Option<&Party>) -> Party {
    let key = KeyPair::generate().unwrap();
    Party { der: issue(&params, &key, by), params, key }
}

fn ca_with(name: &str, by: Option<&Party>, edit: impl FnOnce(&mut CertificateParams)) -> Party {
    let mut params = params(name, (0, 3650));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    edit(&mut params);
    party(params, by)
}

fn ca(name: &str, by: Option<&Party>) -> Party {
    ca_with(name, by, |_| {})
}

/// A catalog whose highest threshold is 2, with `chain` attached to one of its keys.
fn attached(chain: &[&Der]) -> (Catalog, Arc<Key>) {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../catalog/src/tests/samples/catalog-v2");
    let mut catalog = LedgerFile::read_cache(Path::new(sample)).unwrap().catalog().clone();
    let key = Key::clone(catalog.keys_by_name().next().unwrap());
    let certificates = chain.iter().copied().cloned().collect();
    let key = Arc::new(Key { certificates, state: KeyState::Active, ..key });
    catalog.keys.insert(key.id, key.clone());
    assert_eq!(catalog.highest_threshold(), 2);
    (catalog, key)
}

fn empty() -> (tempfile::TempDir, Renewals) {
    let dir = tempfile::tempdir().unwrap();
    let renewals = Renewals::in_folder(dir.path());
    (dir, renewals)
}

fn verdict(key: &Key, offered: &[&Der]) -> Result<Vec<Der>, Unfit> {
    let check =
        |chain: &[Der]| Ok(empty().1.check(key, chain, NOW)?.renewal().certificates.clone());
    let kept = check(&Vec::from_iter(offered.iter().copied().cloned()))?;
    assert_eq!(check(&kept).as_ref(), Ok(&kept), "those who are handed it must agree");
    Ok(kept)
}

fn chain<const N: usize>(all: [&Der; N]) -> Result<Vec<Der>, Unfit> {
    Ok(all.map(Clone::clone).into())
}

#[test]
fn a_renewal_has_the_same_key_names_and_role_and_is_later() {
    let root = ca("root", None);
    let www = party(params("www", (10, 100)), Some(&root));
    let (_, key) = attached(&[&www.der, &root.der]);
    let try_with = |dates, edit: fn(&mut CertificateParams)| {
        let mut params = params("www", dates);
        edit(&mut params);
        verdict(&key, &[&issue(&params, &www.key, Some(&root))]).err()
    };
    assert_eq!(try_with((60, 150), |_| {}), None);
    assert_eq!(try_with((60, 66), |_| {}), None, "a CA may shorten its certificates");
    assert_eq!(
        try_with((60, 150), |it| it.distinguished_name = rcgen::DistinguishedName::new()),
        None
    );
    assert_eq!(try_with((9, 150), |_| {}), Some(Unfit::Older));
    assert_eq!(try_with((61, 150), |_| {}), Some(Unfit::Early));
    assert_eq!(try_with((20, 59), |_| {}), Some(Unfit::Expired));
    let renamed: [fn(&mut CertificateParams); 4] = [
        |it| it.subject_alt_names.clear(),
        |it| it.subject_alt_names.extend(params("bank", (0, 0)).subject_alt_names),
        |it| it.distinguished_name.push(DnType::CommonName, "admin"),
        |it| it.distinguished_name.push(DnType::OrganizationName, "system:masters"),
    ];
    for edit in renamed {
        assert_eq!(try_with((60, 150), edit), Some(Unfit::OtherNames));
    }
    let as_ca = try_with((60, 150), |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained));
    assert_eq!(as_ca, Some(Unfit::OtherRole));
    let other = party(params("www", (60, 150)), Some(&root));
    assert_eq!(verdict(&key, &[&other.der]), Err(Unfit::OtherKey));
    assert_eq!(verdict(&attached(&[]).1, &[&www.der]), Err(Unfit::NothingToRenew));
    assert_eq!(verdict(&key, &[&www.der; 11]), Err(Unfit::TooLong));
    assert_eq!(verdict(&key, &[]), Err(Unfit::Damaged));
}

#[test]
fn only_issuers_that_lead_to_an_attached_one_are_kept() {
    let root = ca("root", None);
    let (first, second) = (ca("first", Some(&root)), ca("second", Some(&root)));
    let www = party(params("www", (0, 90)), Some(&first));
    let from = |ca: &Party| issue(&params("www", (60, 150)), &www.key, Some(ca));
    let (_, key) = attached(&[&www.der, &first.der, &root.der]);
    let (same, moved, stranger) = (from(&first), from(&second), ca("root", None));
    assert_eq!(verdict(&key, &[&same]), chain([&same, &first.der, &root.der]));
    assert_eq!(verdict(&key, &[&same, &stranger.der]), chain([&same, &first.der, &root.der]));
    let offered = [&moved, &second.der, &stranger.der];
    assert_eq!(verdict(&key, &offered), chain([&moved, &second.der, &root.der]));
    let again = issue(&first.params, &first.key, Some(&root));
    assert_eq!(verdict(&key, &[&same, &again]), chain([&same, &again, &root.der]));

    let by_root = |edit: fn(&mut CertificateParams)| ca_with("sub", Some(&root), edit);
    let shallow = by_root(|it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)));
    for issuer in [
        ca("first", None),
        ca("first", Some(&stranger)),
        ca("deep", Some(&shallow)),
        by_root(|it| it.is_ca = IsCa::ExplicitNoCa),
        by_root(|it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature]),
        by_root(|it| {
            let permitted_subtrees = vec![GeneralSubtree::DnsName("other.example".into())];
            it.name_constraints =
                Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
        }),
    ] {
        for above in [&root, &stranger, &shallow] {
            let offered = [&from(&issuer), &issuer.der, &above.der];
            assert_eq!(verdict(&key, &offered), Err(Unfit::OtherIssuer));
        }
    }
    // Whoever may use the key can sign with it.
    for own in [from(&www), issue(&params("www", (60, 150)), &www.key, None)] {
        assert_eq!(verdict(&key, &[&own, &www.der]), Err(Unfit::OtherIssuer));
    }
    let (_, rootless) = attached(&[&www.der, &first.der]);
    assert_eq!(verdict(&rootless, &[&moved, &second.der, &root.der]), Err(Unfit::OtherIssuer));
}

#[test]
fn a_self_signed_certificate_renews_itself_and_no_altered_byte_passes() {
    let www = party(params("www", (0, 90)), None);
    let ((_, key), new) = (attached(&[&www.der]), issue(&params("www", (60, 150)), &www.key, None));
    assert_eq!(verdict(&key, &[&new, &ca("root", None).der]), chain([&new]));
    assert_eq!(verdict(&key, &[&[&new[..], &[0]].concat()]), Err(Unfit::Damaged));
    for at in 0..new.len() {
        let mut altered = new.clone();
        altered[at] ^= 1;
        assert!(verdict(&key, &[&altered]).is_err(), "byte {at}");
    }
}

/// Which of the nodes, that each hold one of these, a caller would take it from.
fn taken(ours: &Renewals, catalog: &Catalog, key: &Key, sent: &[&pb::Renewal]) -> Vec<usize> {
    let summary = |it: &pb::Renewal| Checked::new(key, &it.certificates, NOW).unwrap().summary;
    let lists = Vec::from_iter(sent.iter().map(|it| Listed::from([(key.id, summary(it))])));
    let is_taken = |at: &usize| {
        let wanted = ours.wanted(catalog, &lists[*at], &Vec::from_iter(&lists));
        wanted.iter().any(|it| it.accept(catalog, sent[*at], NOW).is_some())
    };
    (0..sent.len()).filter(is_taken).collect()
}

#[test]
fn one_copy_is_enough_if_a_client_with_the_grant_has_signed_it() {
    let www = party(params("www", (0, 90)), None);
    let ((mut catalog, key), (_dir, renewals)) = (attached(&[&www.der]), empty());
    let [hook, stranger] =
        [(); 2].map(|()| Identity::parse(Identity::generate().as_bytes(), Path::new("")).unwrap());
    let identity = hook.key().to_vec();
    let enrol = pb::EnrolClient { name: "hook".into(), identity, ..Default::default() };
    let grant = pb::Grant::new(hook.key(), Reach::Key(key.id), Operations::RENEW, Terms::default());
    assert!(catalog.try_apply(&Action::EnrolClient(enrol)));
    assert!(catalog.try_apply(&Action::Grant(grant.clone())));
    let signed = |day, by| {
        let chain = [issue(&params("www", (day, 150)), &www.key, None)];
        Checked::new(&key, &chain, NOW).unwrap().signed_by(by).renewal().clone()
    };
    let (good, ungranted) = (signed(30, &hook), signed(60, &stranger));
    let swapped = pb::Renewal { certificates: signed(50, &hook).certificates, ..good.clone() };
    assert_eq!(taken(&renewals, &catalog, &key, &[&ungranted, &swapped, &good]), [2]);
    assert!(catalog.try_apply(&Action::Withdraw(grant)));
    assert!(taken(&renewals, &catalog, &key, &[&good]).is_empty());
    assert_eq!(taken(&renewals, &catalog, &key, &[&good, &good]), [0, 1]);
}

#[test]
fn the_same_leaf_brings_back_no_older_issuer() {
    let root = ca("root", None);
    let middle = ca("middle", Some(&root));
    let www = party(params("www", (0, 90)), Some(&middle));
    let mut later = middle.params.clone();
    later.not_before = params("", (30, 30)).not_before;
    let later = issue(&later, &middle.key, Some(&root));
    let (_, key) = attached(&[&www.der, &later, &root.der]);
    assert_eq!(verdict(&key, &[&www.der, &middle.der]), Err(Unfit::Older));

    let ((_, key), (_dir, renewals)) = (attached(&[&www.der, &middle.der, &root.der]), empty());
    renewals.store(renewals.check(&key, &[www.der.clone(), later], NOW).unwrap()).unwrap();
    assert_eq!(renewals.check(&key, &key.certificates, NOW).err(), Some(Unfit::Older));
}

#[test]
fn an_authority_that_another_has_certified_does_not_renew_itself() {
    // The second is self-issued and not self-signed, as when a root changes its key.
    for root in [ca("root", None), ca("middle", None)] {
        let middle = ca("middle", Some(&root));
        let mut later = middle.params.clone();
        later.not_before = params("", (30, 30)).not_before;
        let (own, proper) =
            (issue(&later, &middle.key, None), issue(&later, &middle.key, Some(&root)));
        let (_, key) = attached(&[&middle.der, &root.der]);
        assert_eq!(verdict(&key, &[&own, &middle.der]), Err(Unfit::OtherIssuer));
        assert_eq!(verdict(&key, &[&proper]), chain([&proper, &root.der]));
    }
}

#[test]
fn a_renewal_takes_k_nodes_never_goes_back_and_ends_with_the_next_attached_chain() {
    let www = party(params("www", (0, 90)), None);
    let ((catalog, key), (dir, renewals)) = (attached(&[&www.der]), empty());
    let [early, late] = [30, 60].map(|day| vec![issue(&params("www", (day, 150)), &www.key, None)]);
    let checked = |chain: &[Der]| Checked::new(&key, chain, NOW).unwrap();
    let [of_early, of_late] = [&early, &late].map(|it| checked(it).renewal().clone());
    let taken = |sent: &[&pb::Renewal]| taken(&renewals, &catalog, &key, sent);
    assert!(taken(&[&of_late, &of_early]).is_empty());
    assert_eq!(taken(&[&of_late, &of_early, &of_early]), [1, 2]);

    renewals.store(checked(&late)).unwrap();
    renewals.store(checked(&early)).unwrap();
    renewals.remember(checked(&early));
    assert!(taken(&[&of_early, &of_early]).is_empty() && taken(&[&of_late, &of_late]).is_empty());
    assert_eq!(renewals.check(&key, &early, NOW).err(), Some(Unfit::Older));
    let reopened = |key: &Key| Renewals::in_folder(dir.path()).with_chain(key, <[_]>::to_vec);
    assert_eq!(reopened(&key), late);
    let attached_again = Key { attached_in: ChangeHash([1; 32]), ..Key::clone(&key) };
    assert_eq!(reopened(&attached_again), key.certificates);

    // The first format, field by field. A file that is cut short, or newer, counts as absent.
    let (path, len) = (dir.path().join(format!("renewals/{}", key.id)), late[0].len());
    let start = [0x0a, len as u8 | 0x80, (len >> 7) as u8];
    let sample =
        [&start, &late[0][..], &[0x12, 16], &key.id.0, &[0x1a, 32], &key.attached_in.0].concat();
    for (end, expected) in
        [(&[0x20, 1][..], &late), (&[], &key.certificates), (&[0x20, 2], &key.certificates)]
    {
        std::fs::write(&path, [&sample, end].concat()).unwrap();
        assert_eq!(reopened(&key), *expected);
    }
}

#[test]
fn the_alarm_comes_with_a_sixth_of_the_life_or_two_days_left() {
    let (root, renewals) =
        (ca_with("root", None, |it| it.not_after = params("", (0, 600)).not_after), empty().1);
    for (life, end, notice) in [(90, 90, 15), (6, 6, 2), (1200, 600, 200)] {
        let (mut catalog, _) =
            attached(&[&party(params("www", (0, life)), Some(&root)).der, &root.der]);
        catalog.clients.clear();
        let at = |now| expiries(&catalog, &renewals, now)[0].alarm(now);
        let (first, last) = (START + (end - notice) * DAY, START + end * DAY);
        assert_eq!([at(first), at(first + 1)], [None, Some("certificate-expiring")]);
        assert_eq!(
            [at(last - 1), at(last)],
            ["certificate-expiring", "certificate-expired"].map(Some)
        );
    }
}
