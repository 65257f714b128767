//! Whether a request was sent by someone who knows the token. Pure, and compares in constant time.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::Mac;
use hyper::HeaderMap;

use crate::signing::{Signer, signer};

/// The headers that hold the body's HMAC in hex, each after its prefix: GitHub's, Gitea's, Bitbucket's and the generic one.
const SIGNATURES: [(&str, &str); 4] = [
    ("x-hub-signature-256", "sha256="),
    ("x-gitea-signature", ""),
    ("x-hub-signature", "sha256="),
    ("x-signature", "sha256="),
];
const TOLERANCE_SECONDS: u64 = 5 * 60;
const MOST_SIGNATURES: usize = 8;

/// Takes the body piece by piece, so that none is ever held.
pub(super) struct Proof {
    has_token: bool,
    /// Each with the values that the sender says it will have.
    signers: Vec<(Signer, Vec<Vec<u8>>)>,
}

/// As GitLab sends it, as registries do, and as the password that Azure DevOps sends.
fn tokens_in(headers: &HeaderMap) -> impl Iterator<Item = Vec<u8>> {
    let authorization = headers.get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let login = authorization.strip_prefix("Basic ").and_then(|login| BASE64_STANDARD.decode(login).ok());
    let password = login.and_then(|login| Some(login.splitn(2, |byte| *byte == b':').nth(1)?.to_vec()));
    let bearer = authorization.strip_prefix("Bearer ").map(Vec::from);
    [headers.get("x-gitlab-token").map(|token| token.as_bytes().to_vec()), bearer, password].into_iter().flatten()
}

impl Proof {
    pub(super) fn new(headers: &HeaderMap, token: &str, now: jiff::Timestamp) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let plain = signer(token.as_bytes());
        // Comparing the two under a keyed hash hides the token's length too.
        let has_token = tokens_in(headers).any(|given| {
            let expected = plain.clone().chain_update(token).finalize().into_bytes();
            plain.clone().chain_update(given).verify_slice(&expected).is_ok()
        });
        let claims =
            SIGNATURES.iter().filter_map(|(name, prefix)| hex::decode(header(name)?.strip_prefix(prefix)?).ok());
        let mut signers = vec![(plain, claims.collect())];

        // GitLab's signing tokens follow the Standard Webhooks specification.
        let is_recent =
            |time: &&str| time.parse().is_ok_and(|time| now.as_second().abs_diff(time) <= TOLERANCE_SECONDS);
        if let (Some(id), Some(time), Some(list)) =
            (header("webhook-id"), header("webhook-timestamp").filter(is_recent), header("webhook-signature"))
        {
            let key = token.strip_prefix("whsec_").and_then(|key| BASE64_STANDARD.decode(key).ok());
            let key = key.filter(|key| !key.is_empty()).unwrap_or_else(|| token.into());
            let claims = list.split(' ').filter_map(|claim| BASE64_STANDARD.decode(claim.strip_prefix("v1,")?).ok());
            signers.push((signer(&key).chain_update(format!("{id}.{time}.")), claims.take(MOST_SIGNATURES).collect()));
        }
        signers.retain(|(_, claims): &(_, Vec<_>)| !claims.is_empty());
        Self { has_token, signers }
    }

    pub(super) fn read(&mut self, piece: &[u8]) {
        self.signers.iter_mut().for_each(|(signer, _)| signer.update(piece));
    }

    pub(super) fn holds(self) -> bool {
        let is_signed = |(signer, claims): &(Signer, Vec<Vec<u8>>)| {
            claims.iter().any(|claim| signer.clone().verify_slice(claim).is_ok())
        };
        self.has_token || self.signers.iter().any(is_signed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example in GitHub's documentation.
    const TOKEN: &str = "It's a Secret to Everybody";
    const BODY: &str = "Hello, World!";
    const HEX: &str = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

    fn holds(headers: &[(&'static str, &str)], token: &str, body: &str, now: i64) -> bool {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let mut proof = Proof::new(&headers, token, jiff::Timestamp::from_second(now).unwrap());
        body.as_bytes().chunks(5).for_each(|piece| proof.read(piece));
        proof.holds()
    }

    #[test]
    fn a_signature_holds_only_whole_and_for_its_own_token_and_body() {
        for (name, prefix) in
            [("x-hub-signature-256", "sha256="), ("x-gitea-signature", ""), ("x-signature", "sha256=")]
        {
            let signed = |hex: &str, token, body| holds(&[(name, &format!("{prefix}{hex}"))], token, body, 0);
            assert!(signed(HEX, TOKEN, BODY), "{name}");
            assert!(!signed(HEX, "another", BODY) && !signed(HEX, TOKEN, "Hello, World?"), "{name}");
            assert!(["", &HEX[..62], &format!("{HEX}00"), "zz"].iter().all(|hex| !signed(hex, TOKEN, BODY)), "{name}");
        }
        assert!(!holds(&[], TOKEN, BODY, 0) && !holds(&[("x-hub-signature-256", HEX)], TOKEN, BODY, 0));
    }

    #[test]
    fn gitlabs_secret_token_must_be_equal() {
        let given = [TOKEN, "", "It's", &format!("{TOKEN}!")];
        assert_eq!(given.map(|given| holds(&[("x-gitlab-token", given)], TOKEN, BODY, 0)), [true, false, false, false]);
    }

    #[test]
    fn a_standard_signature_holds_for_five_minutes() {
        // The example that the libraries of Standard Webhooks test with.
        let (token, body, time) = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", r#"{"test": 2432232314}"#, 1_614_265_330);
        let headers = [
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", "v1,b2xk v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ];
        assert_eq!(
            [0, 300, 301, -301].map(|late| holds(&headers, token, body, time + late)),
            [true, true, false, false]
        );
        assert!(!holds(&headers, token, "{}", time) && !holds(&headers, "whsec_b3RoZXI=", body, time));
    }

    #[test]
    fn a_bearer_token_or_a_password_must_be_equal() {
        let basic = |login: &str| format!("Basic {}", BASE64_STANDARD.encode(login));
        let given = [
            format!("Bearer {TOKEN}"),
            basic(&format!("any:{TOKEN}")),
            "Bearer x".to_owned(),
            basic(&format!("{TOKEN}:")),
        ];
        assert_eq!(given.map(|given| holds(&[("authorization", &given)], TOKEN, BODY, 0)), [true, true, false, false]);
        assert!(holds(&[("x-hub-signature", &format!("sha256={HEX}"))], TOKEN, BODY, 0));
    }
}
