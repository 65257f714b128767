//! The values of one file: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`, and the MAC over all of them.

use std::io::Read;

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, KeyInit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::{Failure, reason};
use serde_json::Value;
use sha2::{Digest, Sha256, Sha512};

use super::Keys;
use crate::Result;

pub(super) const MARK: &str = "ENC[AES256_GCM,";

pub(super) struct Decryptor<'a> {
    path: &'a str,
    metadata: &'a Value,
    cipher: AesGcm<Aes256, U32>,
    mac: Sha512,
    mac_only_encrypted: bool,
    secrets: Vec<Value>,
}

impl<'a> Decryptor<'a> {
    pub(super) fn new(keys: &Keys, path: &'a str, metadata: &'a Value) -> Result<Self> {
        let failed = |cause: String| Failure::new(reason::DECRYPTION_FAILED, format!("{path} {cause}"));
        let group = match metadata["key_groups"].as_array().map(Vec::as_slice) {
            Some([only]) => only,
            Some([_, _, ..]) => return Err(failed("has several key groups. Encrypt it for one".to_owned())),
            _ => metadata,
        };
        let entries = group["age"].as_array().map_or(&[][..], Vec::as_slice);
        let data_key = entries.iter().find_map(|entry| unwrap_data_key(keys, entry["enc"].as_str()?));
        let Some(cipher) = data_key.and_then(|key| AesGcm::new_from_slice(&key).ok()) else {
            let recipients: Vec<_> = entries.iter().filter_map(|entry| entry["recipient"].as_str()).collect();
            return Err(failed(match recipients.join(", ") {
                none if none.is_empty() => {
                    "is not encrypted for any age key. Add one with `sops updatekeys`".to_owned()
                }
                all => format!("is encrypted for {all}, and Secret {} has no such key. Add it", keys.secret),
            }));
        };
        let mac_only_encrypted = metadata["mac_only_encrypted"] == true;
        let mac = if mac_only_encrypted { Sha512::new_with_prefix(Sha256::digest("sops")) } else { Sha512::new() };
        Ok(Self { path, metadata, cipher, mac, mac_only_encrypted, secrets: Vec::new() })
    }

    /// Decrypts a scalar if it is encrypted. `keys` is its path, as `a:b:`. False if it was only a comment.
    pub(super) fn leaf(&mut self, value: &mut Value, keys: &str) -> Result<bool> {
        let Some(text) = value.as_str().filter(|text| text.starts_with(MARK)) else {
            match value {
                _ if self.mac_only_encrypted => {}
                Value::Null => {}
                Value::Bool(truth) => self.mac.update(if *truth { "True" } else { "False" }),
                Value::String(text) => self.mac.update(text),
                number if number.is_f64() => self.mac.update(number.as_f64().unwrap_or_default().to_string()),
                number => self.mac.update(number.to_string()),
            }
            return Ok(true);
        };
        if text.ends_with(",type:comment]") {
            return Ok(false);
        }
        let plain = String::from_utf8_lossy(&self.bytes(text, keys)?).into_owned();
        *value = match text.rsplit_once(",type:") {
            Some((_, "bool]")) => plain.eq_ignore_ascii_case("true").into(),
            Some((_, "int]" | "float]")) => serde_json::from_str(&plain).map_err(|_| self.changed())?,
            _ => plain.into(),
        };
        self.secrets.push(value.clone());
        Ok(true)
    }

    pub(super) fn bytes(&mut self, text: &str, keys: &str) -> Result<Vec<u8>> {
        let plain = self.open(text, keys).ok_or_else(|| self.changed())?;
        self.mac.update(&plain);
        Ok(plain)
    }

    /// Checks the MAC, and returns the values that were encrypted.
    pub(super) fn finish(self) -> Result<Vec<Value>> {
        let text = |key: &str| self.metadata[key].as_str().unwrap_or_default();
        let expected = self.open(text("mac"), text("lastmodified"));
        if expected != Some(hex::encode_upper(self.mac.clone().finalize()).into_bytes()) {
            return Err(self.changed());
        }
        Ok(self.secrets)
    }

    fn open(&self, text: &str, bound_to: &str) -> Option<Vec<u8>> {
        let mut parts = text.strip_prefix(MARK)?.split(',');
        let mut part = |name: &str| BASE64.decode(parts.next()?.strip_prefix(name)?).ok();
        let (data, nonce, tag) = (part("data:")?, part("iv:")?, part("tag:")?);
        let payload = Payload { msg: &[data, tag].concat(), aad: bound_to.as_bytes() };
        self.cipher.decrypt(nonce.as_slice().try_into().ok()?, payload).ok()
    }

    fn changed(&self) -> Failure {
        let advice = "Restore it, and make changes with `sops edit`";
        Failure::new(
            reason::DECRYPTION_FAILED,
            format!("{} fails its MAC check: it was changed without SOPS. {advice}", self.path),
        )
    }
}

fn unwrap_data_key(keys: &Keys, armored: &str) -> Option<Vec<u8>> {
    let decryptor = age::Decryptor::new(age::armor::ArmoredReader::new(armored.as_bytes())).ok()?;
    let mut reader =
        decryptor.decrypt(keys.identities.iter().map(|identity| &**identity as &dyn age::Identity)).ok()?;
    let mut key = Vec::new();
    reader.read_to_end(&mut key).ok()?;
    Some(key)
}
