//! JSON Web Tokens.

use base64ct::{Base64UrlUnpadded, Encoding};
use quorate_types::{Curve, Hash};

use super::*;

const GRANT: &str = "--only jwt --issuer https://id --audiences api,db --max-life 1h";
const HEADER: &str = r#"{"alg":"ES256","typ":"JWT","kid":"1"}"#;
const CLAIMS: &str = r#"{"iss":"https://id","sub":"alice","aud":"api","iat":100000,"exp":103600}"#;

#[test]
fn a_token_keeps_to_its_issuer_audiences_life_and_claims() {
    for (more, from, to, words) in [
        ("", "", "", ""),
        ("", r#""api""#, r#"["db","api"]"#, ""),
        ("", r#""api""#, r#"["api","other"]"#, "`other` is not in --audiences"),
        ("", r#""api""#, "[]", "needs an `aud`"),
        ("", r#""aud":"api","#, "", "needs an `aud`"),
        ("", "https://id", "https://id/", "--issuer"),
        ("", "103600", "103700", "longer than --max-life 1h"),
        ("", "103600", "1e400", "JSON object"),
        ("", "103600", r#""103600""#, "number of seconds"),
        ("", r#","exp":103600"#, "", "needs an `exp`"),
        ("", r#"100000,"exp":103600"#, r#"100290,"exp":103890"#, "--max-life"),
        ("", r#""iat":100000,"exp":103600"#, r#""nbf":200000,"exp":200001"#, "ahead"),
        ("", r#""iat":100000"#, r#""nbf":100000,"iat":1"#, "--max-backdate"),
        ("", r#""sub""#, r#""admin":true,"sub""#, "`admin` is not in --claims"),
        (" --claims a", r#""sub""#, r#""a":{"b":[":\":"]},"sub""#, ""),
        (" --claims a", r#""sub""#, r#""a":[{"b":1,"b":2}],"sub""#, "repeats a JSON key"),
        ("", r#""iss""#, r#""\u0061ud":"other","iss""#, "repeats a JSON key"),
        ("", r#""sub""#, r#""AUD":"other","sub""#, "--claims"),
        ("", "alice", r"alice\u0000", "printable text"),
        (" --names alice", "", "", ""),
        (" --names *", "alice", "1001", ""),
        (" --names bob", "", "", "--names"),
        (" --names bob", r#""sub":"alice","#, "", "needs a `sub`"),
        ("", "ES256", "none", "another signature algorithm"),
        ("", "ES256", "RS256", "another signature algorithm"),
        ("", r#"{"alg""#, r#"{"alg":"none","alg""#, "repeats a JSON key"),
        ("", "kid", "jku", "the header `jku`"),
    ] {
        let part = |json: &str| Base64UrlUnpadded::encode_string(json.replace(from, to).as_bytes());
        let (token, scheme) = (
            format!("{}.{}", part(HEADER), part(CLAIMS)),
            Scheme::Ecdsa(Curve::P256, Hash::Sha256),
        );
        let judge =
            |flags: &str, token: &str| policy(flags).check(token.as_bytes(), scheme, 100_000);
        expect(judge(&format!("{GRANT}{more}"), &token), words, to);
        expect(judge("--only tls", &token), "of the kind jwt", to);
        assert!(judge(GRANT, &format!("{token}.e30")).is_err());
    }
}
