//! Each target's properties hold for its seeds, whole and cut in half.

macro_rules! seeds_pass {
    ($target:ident $(, $program:literal)*) => {
        #[test]
        fn $target() {
            $(let Some(_) = quorate_testkit::program($program) else { return };)*
            let seeds = crate::$target::seeds();
            assert!(!seeds.is_empty());
            for seed in seeds {
                crate::$target::check(&seed);
                crate::$target::check(&seed[..seed.len() / 2]);
            }
        }
    };
}

/// For a target whose `check` says whether an input has got to the end, as each seed must.
macro_rules! seeds_succeed {
    ($target:ident) => {
        #[test]
        fn $target() {
            let seeds = crate::$target::seeds();
            assert!(!seeds.is_empty());
            for (number, seed) in seeds.iter().enumerate() {
                assert!(crate::$target::check(seed), "seed {number} stops early");
                crate::$target::check(&seed[..seed.len() / 2]);
            }
        }
    };
}

seeds_pass!(audit);
seeds_pass!(aws);
seeds_pass!(backup);
seeds_pass!(catalog);
seeds_pass!(doors);
seeds_pass!(epochs);
seeds_pass!(key_files, "openssl", "ssh-keygen");
seeds_pass!(local, "openssl");
seeds_pass!(multiplication);
seeds_pass!(objects);
seeds_pass!(policy, "openssl", "ssh-keygen");
seeds_pass!(raft);
seeds_pass!(sharings);
seeds_pass!(strings);
seeds_pass!(wireguard);

seeds_succeed!(pkcs11);
seeds_succeed!(provider);
seeds_succeed!(rounds);
seeds_succeed!(seal);
