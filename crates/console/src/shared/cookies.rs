//! Cookies that only a holder of the key can read or make, so that any replica takes them.

use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::{Aes256Gcm, Nonce};
use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

const NONCE_BYTES: usize = 12;
/// A browser takes 4,096 bytes in a cookie, and a proxy commonly 8 KiB in a header.
const PIECE: usize = 3600;
const PIECES: usize = 2;

pub(super) struct Seal {
    key: [u8; 32],
}

/// The cookies of one request.
#[derive(Clone, Copy)]
pub(super) struct Jar<'a> {
    pub(super) seal: &'a Seal,
    pub(super) headers: &'a HeaderMap,
    pub(super) is_https: bool,
}

impl Seal {
    pub(super) fn new(secret: &[u8]) -> Self {
        Self { key: Sha256::digest(secret).into() }
    }

    /// What nobody without the key can compute. It is cut short, so that nobody can extend it.
    pub(super) fn mark(&self, text: &str) -> String {
        hex::encode(&Sha256::new().chain_update(self.key).chain_update(text).finalize()[..16])
    }

    fn close(&self, purpose: &str, value: &impl Serialize) -> Option<String> {
        let mut nonce = [0; NONCE_BYTES];
        getrandom::fill(&mut nonce).ok()?;
        let payload = Payload { msg: &compress_to_vec(&serde_json::to_vec(value).ok()?, 6), aad: purpose.as_bytes() };
        let sealed = Aes256Gcm::new(&self.key.into()).encrypt(&Nonce::from(nonce), payload).ok()?;
        Some(BASE64.encode([&nonce[..], &sealed].concat()))
    }

    fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let bytes = BASE64.decode(text).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let opened =
            Aes256Gcm::new(&self.key.into()).decrypt(&Nonce::from(*nonce), Payload { msg, aad: purpose.as_bytes() });
        serde_json::from_slice(&decompress_to_vec(&opened.ok()?).ok()?).ok()
    }
}

impl Jar<'_> {
    /// With that prefix, no other host and no plain connection can set it.
    fn name(self, purpose: &str, piece: usize) -> String {
        format!("{}ksync-{purpose}-{piece}", if self.is_https { "__Host-" } else { "" })
    }

    pub(super) fn get<T: DeserializeOwned>(self, purpose: &str) -> Option<T> {
        let all = || {
            self.headers
                .get_all(COOKIE)
                .iter()
                .filter_map(|header| header.to_str().ok())
                .flat_map(|header| header.split(';'))
        };
        let piece = |piece| {
            all().filter_map(|pair| pair.trim().split_once('=')).find(|(name, _)| *name == self.name(purpose, piece))
        };
        self.seal.open(purpose, &(0..PIECES).filter_map(piece).map(|(_, value)| value).collect::<String>())
    }

    /// The headers, or `None` if the value is too large.
    pub(super) fn set(self, purpose: &str, value: &impl Serialize, seconds: u64) -> Option<Vec<String>> {
        let text = self.seal.close(purpose, value).filter(|text| text.len() <= PIECE * PIECES)?;
        Some(self.headers_for(purpose, &text, seconds))
    }

    pub(super) fn clear(self, purpose: &str) -> Vec<String> {
        self.headers_for(purpose, "", 0)
    }

    fn headers_for(self, purpose: &str, text: &str, seconds: u64) -> Vec<String> {
        let header = |piece: usize| {
            let value = &text[(piece * PIECE).min(text.len())..((piece + 1) * PIECE).min(text.len())];
            let (seconds, secure) =
                (if value.is_empty() { 0 } else { seconds }, if self.is_https { "; Secure" } else { "" });
            format!("{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", self.name(purpose, piece))
        };
        (0..PIECES).map(header).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_value_opens_only_unchanged_with_its_key_and_for_its_purpose() {
        let (seal, none) = (Seal::new(b"key"), HeaderMap::new());
        let groups = |count: usize| Vec::from_iter((0..count).map(|number| seal.mark(&number.to_string())));
        let jar = Jar { seal: &seal, headers: &none, is_https: true };
        assert_eq!(jar.set("session", &groups(1000), 60), None);
        let set = jar.set("session", &groups(200), 60).unwrap();
        assert!(
            set.iter().all(|header| header.len() < 4096 && header.contains("Max-Age=60") && header.ends_with("Secure"))
        );
        let sent = Vec::from_iter(set.iter().map(|header| header.split(';').next().unwrap())).join("; ");
        let open = |seal: &Seal, purpose: &str, sent: &str| {
            let headers = HeaderMap::from_iter([(COOKIE, sent.replace("session", purpose).parse().unwrap())]);
            Jar { seal, headers: &headers, is_https: true }.get::<Vec<String>>(purpose)
        };
        assert_eq!(open(&seal, "session", &sent), Some(groups(200)));
        assert_eq!(
            [
                open(&Seal::new(b"other"), "session", &sent),
                open(&seal, "flow", &sent),
                open(&seal, "session", &sent.replacen('A', "B", 1))
            ],
            [None, None, None]
        );
    }
}
