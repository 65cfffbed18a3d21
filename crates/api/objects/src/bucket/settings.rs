//! How to reach a bucket, by the environment and the AWS profile.

use base64ct::{Base64, Encoding};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Certificate, Url};

use super::Credentials;
use super::credentials::Provider;
use super::profile::{Profile, expand_home};
use super::{checksum_of, variable};
use crate::error::{At, Cause};

/// The headers for server-side encryption, each with the variable that sets it.
pub(super) const ENCRYPTION: [(&str, &str); 3] = [
    ("x-amz-server-side-encryption", "AWS_SERVER_SIDE_ENCRYPTION"),
    ("x-amz-server-side-encryption-aws-kms-key-id", "AWS_SSE_KMS_KEY_ID"),
    ("x-amz-server-side-encryption-bucket-key-enabled", "AWS_SSE_BUCKET_KEY_ENABLED"),
];

pub(super) struct Settings {
    /// The bucket's own, with no slash at the end.
    pub(super) url: String,
    pub(super) region: String,
    pub(super) credentials: Provider,
    /// Trusted beside the system's.
    pub(super) authorities: Vec<Certificate>,
    pub(super) requester_pays: bool,
    /// The headers that ask for server-side encryption with the server's keys.
    pub(super) encryption: HeaderMap,
    /// The headers that carry the user's own key for server-side encryption (SSE-C).
    pub(super) customer_key: HeaderMap,
}

impl Settings {
    pub(super) fn load(bucket: &str, credentials: Credentials) -> Result<Self, Cause> {
        let profile = Profile::load()?;
        let find = |variables: &[&str], settings: &[&str]| {
            let from_profile = || settings.iter().find_map(|name| profile.get(name));
            variables.iter().find_map(|name| variable(name)).or_else(from_profile)
        };
        let region = find(&["AWS_REGION", "AWS_DEFAULT_REGION"], &["region"]);
        let region = region.unwrap_or("us-east-1".into());
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            let problem = format!("{region:?} is not the name of a region");
            return Err(Cause::refused(problem, "correct AWS_REGION, or the profile's region"));
        }
        let endpoint = find(
            &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
            &["s3.endpoint_url", "endpoint_url"],
        );
        let is_virtual = profile.get("s3.addressing_style").is_some_and(|it| it == "virtual");
        let mut authorities = Vec::new();
        if let Some(path) = find(&["AWS_CA_BUNDLE"], &["ca_bundle"]) {
            let pem = std::fs::read(expand_home(&path)).at(&path)?;
            let bundle = Certificate::from_pem_bundle(quorate_fs::decode_text(&pem).as_bytes())
                .ok()
                .filter(|it| !it.is_empty());
            let empty = Cause::refused("it holds no certificate in PEM", "check AWS_CA_BUNDLE");
            authorities = bundle.ok_or(empty).at(&path)?;
        }
        let (encryption, customer_key) = encryption()?;
        Ok(Self {
            url: bucket_url(bucket, endpoint, &region, is_virtual)?,
            credentials: Provider::find(&profile, credentials)?,
            requester_pays: is_on("AWS_REQUEST_PAYER"),
            region,
            authorities,
            encryption,
            customer_key,
        })
    }
}

fn is_on(name: &str) -> bool {
    let words = ["1", "true", "on", "yes", "y", "requester"];
    variable(name).is_some_and(|value| words.contains(&&*value.to_ascii_lowercase()))
}

fn bucket_url(
    bucket: &str,
    endpoint: Option<String>,
    region: &str,
    is_virtual: bool,
) -> Result<String, Cause> {
    let is_switched = is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST");
    // With that variable, an endpoint is the bucket's own address.
    let is_complete = is_switched && endpoint.is_some();
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let endpoint = endpoint.unwrap_or(format!("https://s3.{region}.{domain}"));
    let is_usable = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(&endpoint).ok().filter(is_usable).and_then(|mut url| {
        match (is_complete, url.domain().filter(|_| is_virtual || is_switched)) {
            (true, _) => {}
            (false, Some(host)) => url.set_host(Some(&format!("{bucket}.{host}"))).ok()?,
            (false, None) => drop(url.path_segments_mut().ok()?.pop_if_empty().push(bucket)),
        }
        Some(url.as_str().trim_end_matches('/').into())
    });
    let advice = "write AWS_ENDPOINT_URL, or the profile's endpoint_url, as https://HOST[:PORT]";
    url.ok_or(Cause::refused("the endpoint for S3 is not a URL", advice))
}

/// The headers for the server's keys, and those for the user's.
fn encryption() -> Result<(HeaderMap, HeaderMap), Cause> {
    let bad = || Cause::refused("a variable AWS_SSE_* is missing or malformed", "correct it");
    let headers = |pairs: Vec<(&'static str, String)>| {
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            headers.insert(name, HeaderValue::try_from(value).map_err(|_| bad())?);
        }
        Ok::<_, Cause>(headers)
    };
    match variable("AWS_SERVER_SIDE_ENCRYPTION").as_deref() {
        None => Ok(Default::default()),
        Some("sse-c") => {
            let key = variable("AWS_SSE_CUSTOMER_KEY_BASE64").ok_or_else(bad)?;
            let checksum = checksum_of(&Base64::decode_vec(&key).map_err(|_| bad())?);
            let pairs = vec![
                ("x-amz-server-side-encryption-customer-algorithm", "AES256".into()),
                ("x-amz-server-side-encryption-customer-key", key),
                ("x-amz-server-side-encryption-customer-key-md5", checksum),
            ];
            Ok((HeaderMap::new(), headers(pairs)?))
        }
        Some(_) => {
            let pairs = ENCRYPTION.iter().filter_map(|(name, from)| Some((*name, variable(from)?)));
            Ok((headers(pairs.collect())?, HeaderMap::new()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_addressed_by_path_or_by_host() {
        let url = |endpoint: Option<&str>, region, is_virtual| {
            bucket_url("b", endpoint.map(Into::into), region, is_virtual).ok()
        };
        assert_eq!(url(None, "eu-west-1", false).unwrap(), "https://s3.eu-west-1.amazonaws.com/b");
        assert_eq!(
            url(None, "cn-north-1", true).unwrap(),
            "https://b.s3.cn-north-1.amazonaws.com.cn"
        );
        assert_eq!(url(Some("http://s.test:9/x/"), "r", false).unwrap(), "http://s.test:9/x/b");
        assert_eq!(url(Some("http://127.0.0.1"), "r", true).unwrap(), "http://127.0.0.1/b");
        assert_eq!(url(Some("s.test:9000"), "r", false), None);
    }
}
