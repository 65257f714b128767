//! OpenID Connect's code flow with PKCE. Everything here blocks.

use std::io;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ksync_source::SecretEntries;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::identity::Mapping;

const DEADLINE: Duration = Duration::from_secs(15);
/// Asked for if the provider lists them, since some refuse a scope that they do not know.
const USUAL_SCOPES: [&str; 3] = ["email", "profile", "groups"];

#[derive(Clone)]
pub struct OidcOptions {
    /// Exactly as the provider writes it.
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub redirect_url: Url,
    /// Empty for the usual ones.
    pub scopes: Vec<String>,
    /// In PEM, beside the system's.
    pub authority: Option<Vec<u8>>,
    pub mapping: Mapping,
}

/// What the browser keeps while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(super) struct Flow {
    pub(super) state: String,
    nonce: String,
    verifier: String,
}

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

fn explained(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string);
    Vec::from_iter(causes).join(": ")
}

impl OidcOptions {
    /// Whether what is sent there stays secret.
    pub fn is_private(url: &Url) -> bool {
        url.scheme() == "https" || (url.scheme() == "http" && url.host_str().is_some_and(ksync_api::is_loopback))
    }

    fn send(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        if !Url::parse(&request.uri().to_string()).is_ok_and(|url| Self::is_private(&url)) {
            return Err(io::Error::other("the provider names an address with plain HTTP"));
        }
        let secret = SecretEntries::new("--oidc-ca-file", self.authority.clone().map(|pem| ("ca.crt".to_owned(), pem)));
        ksync_source::exchange(&secret, request, DEADLINE).map_err(|failure| io::Error::other(failure.message))
    }

    /// It is asked anew for each sign-in, so its keys are never out of date.
    fn provider(&self) -> Result<(Client, CoreProviderMetadata), String> {
        let issuer = IssuerUrl::new(self.issuer.clone()).map_err(|error| explained(&error))?;
        let metadata = CoreProviderMetadata::discover(&issuer, &|request| self.send(request));
        let metadata = metadata.map_err(|error| {
            format!("The provider cannot be asked. {}. Check `--oidc-issuer-url`.", explained(&error))
        })?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_header = methods.is_none_or(|all| all.iter().any(|method| method.as_ref() == "client_secret_basic"));
        let (id, secret) = (ClientId::new(self.client_id.clone()), self.client_secret.clone().map(ClientSecret::new));
        let client = CoreClient::from_provider_metadata(metadata.clone(), id, secret)
            .set_redirect_uri(RedirectUrl::from_url(self.redirect_url.clone()))
            .set_auth_type(if takes_header { AuthType::BasicAuth } else { AuthType::RequestBody });
        Ok((client, metadata))
    }

    /// Where to send the browser.
    pub(super) fn begin(&self) -> Result<(Url, Flow), String> {
        let ((client, metadata), (challenge, verifier)) = (self.provider()?, PkceCodeChallenge::new_random_sha256());
        let is_known = |scope: &&str| {
            metadata.scopes_supported().map_or(*scope != "groups", |all| all.iter().any(|own| own.as_str() == *scope))
        };
        let usual = USUAL_SCOPES.into_iter().filter(|_| self.scopes.is_empty()).filter(is_known).map(str::to_owned);
        let (url, state, nonce) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(usual.chain(self.scopes.iter().filter(|scope| *scope != "openid").cloned()).map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        if !Self::is_private(&url) {
            return Err("The provider signs people in over plain HTTP.".to_owned());
        }
        Ok((url, Flow { state: state.into_secret(), nonce: nonce.secret().clone(), verifier: verifier.into_secret() }))
    }

    /// The claims of the verified ID token.
    pub(super) fn finish(&self, flow: Flow, code: String) -> Result<Value, String> {
        let (client, _) = self.provider()?;
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(|error| explained(&error))?;
        let answer =
            exchange.set_pkce_verifier(PkceCodeVerifier::new(flow.verifier)).request(&|request| self.send(request));
        let answer = answer.map_err(|error| format!("The provider has not given a token. {}.", explained(&error)))?;
        let token = answer.id_token().ok_or("The provider has sent no ID token.")?;
        // As in Kubernetes, the token may be for other clients too.
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        token
            .claims(&verifier, &Nonce::new(flow.nonce))
            .map_err(|error| format!("The ID token is not valid. {}.", explained(&error)))?;
        let text = token.to_string();
        let claims =
            text.split('.').nth(1).and_then(|payload| serde_json::from_slice(&BASE64.decode(payload).ok()?).ok());
        claims.ok_or_else(|| "The ID token cannot be read.".to_owned())
    }
}
