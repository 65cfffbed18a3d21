use super::*;
use crate::key::PublicKey;
use crate::tunnel::Setting;

const SAMPLE: &str = include_str!("sample.conf");
const ONES: &str = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";

fn parse(text: impl AsRef<[u8]>) -> Result<Config, String> {
    Config::parse(text.as_ref(), Mode::Gateway).map_err(|error| error.to_string())
}

#[test]
fn a_wg_quick_file_is_read_and_what_is_not_honoured_is_named() {
    let (config, network) = (parse(SAMPLE).unwrap(), |text: &str| text.parse::<IpNet>().unwrap());
    assert_eq!(config.private_key, PrivateKey::Named("gateway".into()));
    let addresses = vec![network("10.0.0.1/24"), network("fd00::1/64")];
    assert_eq!(config.interface, Interface { port: 51820, mark: 0xca6c, mtu: 1380, addresses });
    assert_eq!(config.peers.iter().map(|peer| peer.key).collect::<Vec<_>>(), [PublicKey([1; 32])]);
    let settings = [
        Setting::PresharedKey(Secret([2; 32])),
        Setting::PersistentKeepalive(25),
        Setting::Endpoint("[::1]:51821".parse().unwrap()),
        Setting::Allow(network("10.0.0.2/32")),
        Setting::Allow(network("fd00::2/128")),
        Setting::Allow(network("192.0.2.0/24")),
    ];
    assert_eq!(config.peers[0].settings(), settings);
    let warnings = [
        "line 7: DNS is not honoured",
        "line 8: PostUp is not honoured",
        "line 14: no route is added for 192.0.2.0/24",
    ];
    assert_eq!(config.warnings, warnings);
    let quiet =
        SAMPLE.replace("DNS = 10.0.0.53", "Table = off").replace("PostUp", "SaveConfig=false#");
    assert!(parse(quiet).unwrap().warnings.is_empty());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let latin_comment = [SAMPLE.as_bytes(), b"# Jos\xe9"].concat();
    for variant in [
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace('\n', " \t# PublicKey = a comment\n\t").replace(" = ", "="),
        SAMPLE.replace("[Peer]", "[ PEER ]").replace("AllowedIPs", "allowedips"),
        SAMPLE.replace("quorate:", "Quorate: ").replace(", ", " ").replace("0xca6c", "51820"),
        SAMPLE.trim_end().into(),
    ] {
        assert_eq!(parse(&variant), parse(SAMPLE), "{variant}");
    }
    assert_eq!(parse(latin_comment), parse(SAMPLE));
    let utf16: Vec<_> = SAMPLE.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(parse([&[0xff, 0xfe], &utf16[..]].concat()).is_ok());
    assert!(parse(utf16).unwrap_err().contains("save it as UTF-8"));
}

#[test]
fn a_mistake_is_named_by_its_line_and_never_quoted() {
    let second_peer = format!("= 25\n[Peer]\nPublicKey = {ONES}");
    for (old, new, message) in [
        ("[Interface]\n", "", "line 1: expected [Interface] or [Peer] before"),
        ("quorate:gateway", ONES, "line 2: PrivateKey is a whole key"),
        ("quorate:gateway", "quorate:", "line 2: expected quorate:NAME"),
        ("PrivateKey = quorate:gateway", ONES, "line 2: [Interface] has no such setting"),
        ("PrivateKey", "#", "has no PrivateKey"),
        ("51820", "65536", "line 3: expected a port"),
        ("0xca6c", "-1", "line 4: expected `off`"),
        ("/64", "/129", "line 5: expected a list"),
        ("1380", "100", "line 6: expected an MTU"),
        ("[Peer]", "[Peers]", "line 10: expected [Interface], [Peer] or"),
        ("PublicKey", "#", "line 10: this peer has no PublicKey"),
        ("AQE=", "", "line 11: expected a key"),
        ("PresharedKey", "PublicKey", "line 12: expected [Peer] before a second"),
        ("PresharedKey", "ExchangeKey", "line 12: [Peer] has no such setting"),
        (":51821", "", "line 15: expected a known HOST:PORT"),
        ("= 25", "= 25s", "line 16: expected `off`"),
        ("= 25", &second_peer, "line 17: the peer at line 10 has the same PublicKey"),
    ] {
        let error = parse(SAMPLE.replace(old, new)).unwrap_err();
        assert!(error.contains(message) && !error.contains("AQEB"), "{error}");
    }
    assert!(parse(vec![b'#'; MAX_CONFIG_LEN + 1]).unwrap_err().contains("16 MiB"));
    assert!(parse("[Peer]\n".repeat(MAX_PEERS + 1)).unwrap_err().contains("at most 65536 peers"));
}

#[test]
fn the_exchange_takes_a_whole_key_and_needs_each_peers_second_one() {
    let parse = |text: &str| Config::parse(text.as_bytes(), Mode::PskExchange);
    let start = format!("[Interface]\nPrivateKey = {ONES}\n[Peer]\nPublicKey = {ONES}\n");
    let config = parse(&format!("{start}ExchangeKey = {ONES}")).unwrap();
    assert_eq!(config.private_key, PrivateKey::Whole(Secret([1; 32])));
    assert_eq!(config.peers[0].exchange_key, Some(PublicKey([1; 32])));
    assert_eq!(parse(&start).unwrap_err().to_string(), "line 3: this peer has no ExchangeKey");
    assert!(parse(SAMPLE).unwrap_err().to_string().starts_with("line 5: expected PrivateKey"));
}

#[test]
fn an_interface_name_cannot_be_a_path_or_an_option() {
    for bad in ["", "..", "a/b", "-h", "wg 0", "wg%d", "all", "sixteen-letters-"] {
        assert!(bad.parse::<InterfaceName>().is_err(), "{bad}");
    }
    assert_eq!("wg-home_1.a".parse::<InterfaceName>().unwrap().to_string(), "wg-home_1.a");
}
