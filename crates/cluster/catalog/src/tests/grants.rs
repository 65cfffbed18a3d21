//! Grants by pattern, and their terms.

use super::unix_time;
use super::*;
use crate::pb::Operation;

fn on(pattern: &str, terms: Terms) -> pb::Grant {
    pb::Grant::new(IdentityKey([MAIL; 32]), Reach::Pattern(pattern.into()), Operations::SIGN, terms)
}

#[test]
fn the_most_specific_grant_that_has_not_expired_counts() {
    let mut ledger = founded();
    let counting = |ledger: &Ledger| {
        let catalog = ledger.catalog();
        catalog.grant_for(
            IdentityKey([MAIL; 32]),
            &catalog.keys[&KEY],
            Operation::Sign,
            unix_time(),
        )
    };
    let slow = Terms::new(None, Some("5/min".parse().unwrap()));
    let grants =
        [on("ww", slow.clone()), on("mail-*", slow.clone()), on("www", Terms::new(Some(1), None))];
    commit(&mut ledger, &grants.map(Action::Grant)).unwrap();
    assert_eq!(counting(&ledger), None);

    commit(&mut ledger, &[on("*", Terms::default()), on("w?w*", slow.clone())].map(Action::Grant))
        .unwrap();
    assert_eq!(counting(&ledger), Some((Reach::Pattern("w?w*".into()), slow.clone())));
    commit(&mut ledger, &[Action::Withdraw(on("*", Terms::default()))]).unwrap();
    assert_eq!(ledger.catalog().clients[&IdentityKey([MAIL; 32])].grants().count(), 0);

    for bad in ["", "a b*", "[ab]"] {
        assert!(commit(&mut ledger, &[Action::Grant(on(bad, slow.clone()))]).is_err(), "{bad}");
    }
}

#[test]
fn a_rate_reads_as_people_write_it() {
    for (typed, shown) in
        [("100/s", "100/s"), ("5 / Min", "5/m"), ("7/10s", "7/10s"), ("1/1day", "1/day")]
    {
        assert_eq!(typed.parse::<Rate>().unwrap().to_string(), shown);
    }
    assert!(
        ["100", "0/s", "1/0s", "1/ms", "1/1500ms", "-1/s"]
            .iter()
            .all(|bad| bad.parse::<Rate>().is_err())
    );
}

#[test]
fn only_no_terms_or_the_same_until_later_are_sure_to_narrow_nothing() {
    let terms = |end: u64, rate: &str| Terms::new(Some(end), rate.parse().ok());
    let (earlier, open) = (terms(10, "600/min"), Terms::default());
    for same_or_wider in [earlier.clone(), terms(11, "600/min"), open.clone()] {
        assert!(!same_or_wider.may_narrow(Some(&earlier), true), "{same_or_wider:?}");
    }
    // The quicker rate allows a shorter burst.
    for narrower in [terms(9, "600/min"), terms(10, "20/s"), Terms::fence()] {
        assert!(narrower.may_narrow(Some(&earlier), false), "{narrower:?}");
    }
    assert!(earlier.may_narrow(Some(&open), true) && !terms(10, "").may_narrow(None, true));
    assert!(earlier.may_narrow(None, true) && !earlier.may_narrow(None, false));
    assert!(Terms::fence().may_narrow(None, true) && !Terms::fence().may_narrow(None, false));
}

#[test]
fn a_look_up_of_what_a_grant_covers_finds_what_a_scan_does() {
    let mut ledger = founded();
    let names = ["a", "ww", "www.a", "www.b", "wx.a", "x"].into_iter().zip(1..);
    let begun = Vec::from_iter(names.map(|(name, id)| begin(name, KeyId([id; 16]))));
    commit(&mut ledger, &begun).unwrap();
    let (catalog, pattern) = (ledger.catalog(), |text: &str| Reach::Pattern(text.into()));
    let patterns = ["*", "www", "www*", "w?.*", "*.a", "?", "y*"].map(pattern);
    for reach in patterns.into_iter().chain([KEY, KeyId([9; 16])].map(Reach::Key)) {
        let scanned = catalog.keys_by_name().filter(|key| reach.covers(key)).map(|key| key.id);
        assert!(scanned.eq(catalog.covered_by(&reach).into_iter().map(|key| key.id)), "{reach:?}");
    }
}
