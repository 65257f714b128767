//! `ksync console --listen`

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ksync_console::{Mapping, OidcOptions, Server, SharedOptions};
use url::Url;

use crate::application::poll;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text, style};

const SHORTEST_KEY: usize = 32;
const LONGEST_SESSION: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Shared console")]
pub(crate) struct Flags {
    /// Serve a console with sign-in at this address, such as :8080. Beyond loopback, it needs a proxy with HTTPS
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The OpenID Connect provider. Without it, people sign in with a Kubernetes token
    #[arg(long, value_name = "URL", value_parser = issuer, requires_all = ["listen", "oidc_client_id", "redirect_url"])]
    pub(crate) oidc_issuer_url: Option<String>,
    /// The console's client ID at the provider
    #[arg(long, value_name = "ID", requires = "oidc_issuer_url")]
    oidc_client_id: Option<String>,
    /// A file with the client's secret, unless it is a public client
    #[arg(long, value_name = "FILE", requires = "oidc_issuer_url")]
    oidc_client_secret_file: Option<PathBuf>,
    /// A file with the certificate of the provider's authority
    #[arg(long, value_name = "FILE", requires = "oidc_issuer_url")]
    oidc_ca_file: Option<PathBuf>,
    /// The scopes to ask for [default: email, profile and groups, if the provider has them]
    #[arg(long, value_name = "SCOPES", value_delimiter = ',', requires = "oidc_issuer_url")]
    oidc_scopes: Vec<String>,
    /// Where the provider sends people back to, such as https://ksync.example.com/auth/callback
    #[arg(long, value_name = "URL", value_parser = redirect_url, requires = "oidc_issuer_url")]
    redirect_url: Option<Url>,
    /// The claim with the user's name
    #[arg(long, value_name = "CLAIM", default_value = "email")]
    username_claim: String,
    /// The claim with the user's groups
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    groups_claim: String,
    /// What comes before each user's name; - for nothing
    #[arg(long, value_name = "PREFIX", default_value = "oidc:", value_parser = prefix, allow_hyphen_values = true)]
    username_prefix: String,
    /// What comes before each group; - for nothing
    #[arg(long, value_name = "PREFIX", default_value = "oidc:", value_parser = prefix, allow_hyphen_values = true)]
    groups_prefix: String,
    /// The only users from the provider who may sign in, with their prefix [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "oidc_issuer_url")]
    pub(crate) allowed_users: Vec<String>,
    /// The only groups from the provider that count, with their prefix [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "oidc_issuer_url")]
    pub(crate) allowed_groups: Option<Vec<String>>,
    /// A file with at least 32 random bytes, which seal the sessions [default: a new key, which no other replica has]
    #[arg(long, value_name = "FILE", requires = "listen")]
    session_key_file: Option<PathBuf>,
    /// How long a session lasts
    #[arg(long, value_name = "DURATION", default_value = "8h", value_parser = lifetime)]
    session_lifetime: Duration,
    /// Where to look for the Applications of someone who may not list namespaces
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = crate::commands::create::label, requires = "listen")]
    namespaces: Vec<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.replace("localhost", "127.0.0.1") };
    whole.parse().map_err(|_| "expected an address such as :8080 or 127.0.0.1:8080")
}

fn private_url(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(OidcOptions::is_private)
        .ok_or("expected an address with https://, or http:// on loopback")
}

/// The console has a host to itself.
pub(crate) fn home_url(text: &str) -> Result<Url, &'static str> {
    let is_bare = |url: &Url| url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    Some(private_url(text)?).filter(is_bare).ok_or("it must have no path, as in https://ksync.example.com")
}

fn issuer(text: &str) -> Result<String, &'static str> {
    private_url(text).map(|_| text.to_owned())
}

fn redirect_url(text: &str) -> Result<Url, &'static str> {
    Some(private_url(text)?).filter(|url| url.path().ends_with("callback")).ok_or("it must end in /auth/callback")
}

fn prefix(text: &str) -> Result<String, &'static str> {
    if text.starts_with("system:") {
        Err("the prefix system: is Kubernetes' own")
    } else {
        Ok(if text == "-" { "" } else { text }.to_owned())
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    Some(poll::duration(text)?)
        .filter(|length| !length.is_zero() && *length <= LONGEST_SESSION)
        .ok_or_else(|| "it must be between 1s and 30d".to_owned())
}

pub(crate) fn read(file: Option<&Path>, flag: &str) -> Result<Option<Vec<u8>>> {
    file.map(|file| std::fs::read(file).with_context(|| format!("cannot read {flag} {}", file.display()))).transpose()
}

impl Flags {
    pub(super) fn is_wanted(&self) -> bool {
        self.listen.is_some()
    }

    fn options(self) -> Result<SharedOptions> {
        let session_key = read(self.session_key_file.as_deref(), "--session-key-file")?;
        if session_key.as_ref().is_some_and(|key| key.len() < SHORTEST_KEY) {
            return Err(hinted(
                format!("--session-key-file has fewer than {SHORTEST_KEY} bytes"),
                "make one with `openssl rand -hex 32`",
            ));
        }
        let secret = read(self.oidc_client_secret_file.as_deref(), "--oidc-client-secret-file")?;
        let client_secret =
            secret.map(|secret| String::from_utf8_lossy(&secret).trim_start_matches('\u{feff}').trim().to_owned());
        let authority = read(self.oidc_ca_file.as_deref(), "--oidc-ca-file")?;
        let Self {
            username_claim, groups_claim, username_prefix, groups_prefix, allowed_users, allowed_groups, ..
        } = self;
        let mapping =
            Mapping { username_claim, groups_claim, username_prefix, groups_prefix, allowed_users, allowed_groups };
        let oidc = self.oidc_issuer_url.zip(self.oidc_client_id).zip(self.redirect_url).map(
            |((issuer, client_id), redirect_url)| OidcOptions {
                issuer,
                client_id,
                client_secret,
                redirect_url,
                scopes: self.oidc_scopes,
                authority,
                mapping,
            },
        );
        Ok(SharedOptions { oidc, session_key, session_lifetime: self.session_lifetime, namespaces: self.namespaces })
    }
}

pub(super) async fn run(flags: Flags, globals: &Globals) -> Result<Outcome> {
    let (address, options) = (flags.listen.context("it needs --listen")?, flags.options()?);
    let cluster = globals.connect().await?;
    if cluster.impersonates() {
        bail!(
            "a shared console cannot run with --as, or a kubeconfig that impersonates: everyone would get that user's rights"
        );
    }
    if options.session_key.is_none() {
        output::note(Text::new().labelled(
            "",
            style::WARNING,
            "warning: ",
            "without --session-key-file, sessions end with this process",
        ));
    }
    let greeting = format!("Serving {} to everyone who signs in.", cluster.server());
    let server = Server::shared(cluster, options, address).await;
    super::serve(
        server.map_err(|error| hinted(format!("cannot listen on {address}: {error}"), "choose another --listen"))?,
        &greeting,
    )
    .await
}
