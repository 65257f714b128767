//! A client whose credentials are as good as kubectl's, and are read again when they expire.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::{Client, Config};
use rustls::crypto::{CryptoProvider, KeyProvider};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use tokio::sync::Mutex;

use crate::Result;
use crate::connect::unusable;

/// So that a certificate does not expire on the way.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const TOKEN_FILE_INTERVAL: SignedDuration = SignedDuration::from_secs(60);

pub(crate) struct Connection {
    pub(crate) default_namespace: String,
    client: Mutex<(Client, Config)>,
}

impl Connection {
    pub(crate) async fn new(config: Config) -> Result<Self> {
        #[allow(deprecated, reason = "kube uses ring")]
        let ring = rustls::crypto::ring::default_provider();
        // It fails from the second time on.
        let _ = CryptoProvider { key_provider: &AnyCertificate, ..ring }.install_default();
        Ok(Self {
            default_namespace: config.default_namespace.clone(),
            client: Mutex::new((make(config.clone()).await?, config)),
        })
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        let (client, config) = &mut *self.client.lock().await;
        if client.valid_until().is_some_and(|end| Timestamp::now().duration_until(end) < MARGIN) {
            *client = make(config.clone()).await?;
        }
        Ok(client.clone())
    }

    pub(crate) async fn with_token(&self, token: &str) -> Result<Self> {
        let mut config = self.client.lock().await.1.clone();
        config.auth_info = kube::config::AuthInfo { token: Some(token.into()), ..Default::default() };
        Self::new(config).await
    }

    pub(crate) async fn replace_by(&self, other: &Self) {
        let new = other.client.lock().await.clone();
        *self.client.lock().await = new;
    }
}

/// A credential plugin runs here, and one that hangs must not keep a timeout from firing.
async fn make(mut config: Config) -> Result<Client> {
    let make = move || {
        // kube would send the line break at the end of a token's file.
        let file = config.auth_info.token_file.as_ref().filter(|_| config.auth_info.token.is_none());
        let Some(token) =
            file.and_then(|file| std::fs::read_to_string(file).ok()).filter(|token| token.trim() != token)
        else {
            return Client::try_from(config);
        };
        config.auth_info.token = Some(token.trim().into());
        Ok(Client::try_from(config)?.with_valid_until(Timestamp::now().checked_add(TOKEN_FILE_INTERVAL).ok()))
    };
    tokio::task::spawn_blocking(make).await.map_err(unusable)?.map_err(unusable)
}

/// Loads keys that do not tell their public half. rustls then does not parse the client's certificate to compare
/// the two, which fails for one of X.509 version 1, as `openssl x509 -req` makes them.
#[derive(Debug)]
struct AnyCertificate;

#[derive(Debug)]
struct PrivateHalf(Arc<dyn SigningKey>);

impl KeyProvider for AnyCertificate {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        #[allow(deprecated, reason = "kube uses ring")]
        let key = rustls::crypto::ring::default_provider().key_provider.load_private_key(key)?;
        Ok(Arc::new(PrivateHalf(key)))
    }
}

impl SigningKey for PrivateHalf {
    fn choose_scheme(&self, offered: &[rustls::SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> rustls::SignatureAlgorithm {
        self.0.algorithm()
    }
}
