//! Exchanges the key of a GitHub App for the token of one of its installations.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ksync_api::{Failure, reason};
use parking_lot::Mutex;
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use url::{Position, Url};

use crate::http::{self, Client};
use crate::tls::CRYPTOGRAPHY;
use crate::{Result, SecretEntries};

/// A token is valid for an hour.
const KEPT_FOR: Duration = Duration::from_secs(45 * 60);

/// By the Secret's digest and the address of the API.
static TOKENS: LazyLock<Mutex<HashMap<String, (Instant, String)>>> = LazyLock::new(Mutex::default);

/// `None` if the Secret is not that of an App.
pub(crate) fn token(client: &Client, repository: &Url, secret: &SecretEntries) -> Result<Option<String>> {
    let Some(key) = secret.text(&["githubAppPrivateKey"]) else { return Ok(None) };
    let id = |name: &str| {
        let id =
            secret.text(&[name]).map(str::trim).filter(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '.'));
        id.ok_or_else(|| secret.invalid(&format!("has a githubAppPrivateKey, and needs the entry {name} too")))
    };
    let api = match (secret.text(&["githubAppBaseURL", "githubAppEnterpriseBaseUrl"]), repository.host_str()) {
        (Some(api), _) => api.trim().trim_end_matches('/').to_owned(),
        (None, Some("github.com")) => "https://api.github.com".to_owned(),
        (None, _) => format!("https://{}/api/v3", &repository[Position::BeforeHost..Position::AfterPort]),
    };
    let url = Url::parse(&format!("{api}/app/installations/{}/access_tokens", id("githubAppInstallationID")?));
    let url = url.ok().filter(|url| url.scheme() == "https");
    let url = url.ok_or_else(|| secret.invalid("has a githubAppBaseURL that does not start with https://"))?;
    let known_as = format!("{} {url}", secret.digest());
    if let Some((_, token)) = TOKENS.lock().get(&known_as).filter(|(made, _)| made.elapsed() < KEPT_FOR) {
        return Ok(Some(token.clone()));
    }
    let proof = web_token(id("githubAppID")?, key).ok_or_else(|| {
        secret.invalid("has a githubAppPrivateKey that is no RSA key. Store the .pem file that GitHub gives")
    })?;
    let client = client.clone().authorized(&url, Some(format!("Bearer {proof}")));
    let mut response = client.post(&url, "application/json", "application/vnd.github+json", b"{}")?;
    match response.status().as_u16() {
        201 => *response.status_mut() = ureq::http::StatusCode::OK,
        401 | 403 | 404 => {
            let advice = "Check githubAppID, githubAppInstallationID and the key, and this machine's clock";
            let message =
                format!("{} gives the App in Secret {} no token. {advice}", http::display_url(&url), secret.name());
            return Err(Failure::new(reason::AUTHENTICATION_FAILED, message));
        }
        _ => {}
    }
    let answer: Value = serde_json::from_slice(&http::read_body(&url, response, 4 << 20)?).unwrap_or_default();
    let token = answer["token"].as_str().ok_or_else(|| http::failed(&url, "it gave no token"))?;
    let mut tokens = TOKENS.lock();
    tokens.retain(|_, (made, _)| made.elapsed() < KEPT_FOR);
    tokens.insert(known_as, (Instant::now(), token.to_owned()));
    Ok(Some(token.to_owned()))
}

/// For when the git server has refused the token, which may have been revoked.
pub(super) fn forget(secret_digest: &str) {
    TOKENS.lock().retain(|known_as, _| !known_as.starts_with(secret_digest));
}

/// A JSON Web Token. GitHub advises to date it a minute back, and takes none that lasts more than ten.
fn web_token(app: &str, key: &str) -> Option<String> {
    let now = jiff::Timestamp::now().as_second();
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": app, "iat": now - 60, "exp": now + 480})];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let key = CRYPTOGRAPHY.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(key.as_bytes()).ok()?).ok()?;
    let signature = key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])?.sign(message.as_bytes()).ok()?;
    Some(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
