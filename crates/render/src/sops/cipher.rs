//! The values of one file: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`, and the MAC over all of them.

use std::collections::VecDeque;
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
use super::program::{Plaintexts, Stored, plaintexts};
use crate::Result;

pub(super) const MARK: &str = "ENC[AES256_GCM,";

pub(super) struct Decryptor<'a> {
    path: &'a str,
    metadata: &'a Value,
    opener: Opener,
    /// `None` if it is ignored, or has been checked already.
    mac: Option<Sha512>,
    mac_only_encrypted: bool,
    secrets: Vec<Value>,
}

enum Opener {
    DataKey(Box<AesGcm<Aes256, U32>>),
    /// The program has decrypted the file: its output, and the scalars in that.
    Output(Vec<u8>, Plaintexts),
}

impl<'a> Decryptor<'a> {
    /// `content` gives the file as it is stored, in case the program must decrypt it.
    pub(super) fn new(
        keys: &Keys,
        path: &'a str,
        metadata: &'a Value,
        (stored, content): (Stored, &dyn Fn() -> Vec<u8>),
    ) -> Result<Self> {
        let failed = |cause: String| Failure::new(reason::DECRYPTION_FAILED, format!("{path} {cause}"));
        let group = match metadata["key_groups"].as_array().map(Vec::as_slice) {
            Some([only]) => only,
            _ => metadata,
        };
        let entries = group["age"].as_array().map_or(&[][..], Vec::as_slice);
        let data_key = entries.iter().find_map(|entry| unwrap_data_key(keys, entry["enc"].as_str()?));
        let opener = match (data_key.and_then(|key| AesGcm::new_from_slice(&key).ok()), &keys.program) {
            (Some(cipher), _) => Opener::DataKey(cipher.into()),
            (None, Some(program)) => {
                let output = program.decrypt(path, stored, &content())?;
                let scalars = plaintexts(stored, &output)
                    .ok_or_else(|| failed("is not valid once it is decrypted".to_owned()))?;
                Opener::Output(output, scalars)
            }
            (None, None) => {
                let recipients: Vec<_> = entries.iter().filter_map(|entry| entry["recipient"].as_str()).collect();
                let advice = "Add one with `sops updatekeys`, or have sops allowed in the controller's --programs";
                return Err(failed(match recipients.join(", ") {
                    _ if group["key_groups"][1].is_object() => "has several key groups. Encrypt it for one".to_owned(),
                    none if none.is_empty() => format!("is not encrypted for any age key. {advice}"),
                    all => format!("is encrypted for {all}, and Secret {} has no such key. Add it", keys.secret),
                }));
            }
        };
        let mac_only_encrypted = metadata["mac_only_encrypted"] == true;
        let mac = if mac_only_encrypted { Sha512::new_with_prefix(Sha256::digest("sops")) } else { Sha512::new() };
        let mac = (!keys.ignores_mac && matches!(opener, Opener::DataKey(_))).then_some(mac);
        Ok(Self { path, metadata, opener, mac, mac_only_encrypted, secrets: Vec::new() })
    }

    /// Decrypts a scalar if it is encrypted. `keys` is its path, as `a:b:`. False if it was only a comment.
    pub(super) fn leaf(&mut self, value: &mut Value, keys: &str) -> Result<bool> {
        if value.as_str().is_some_and(|text| text.starts_with(MARK) && text.ends_with(",type:comment]")) {
            return Ok(false);
        }
        if let Opener::Output(_, scalars) = &mut self.opener {
            let plain = scalars.get_mut(keys).and_then(VecDeque::pop_front).ok_or_else(|| changed(self.path))?;
            if super::is_encrypted_value(value) {
                self.secrets.push(plain.clone());
                *value = plain;
            }
            return Ok(true);
        }
        let Some(text) = value.as_str().filter(|text| text.starts_with(MARK)) else {
            match (&*value, self.mac.as_mut().filter(|_| !self.mac_only_encrypted)) {
                (Value::Null, _) | (_, None) => {}
                (Value::Bool(truth), Some(mac)) => mac.update(if *truth { "True" } else { "False" }),
                (Value::String(text), Some(mac)) => mac.update(text),
                (number, Some(mac)) if number.is_f64() => mac.update(number.as_f64().unwrap_or_default().to_string()),
                (number, Some(mac)) => mac.update(number.to_string()),
            }
            return Ok(true);
        };
        let plain = String::from_utf8_lossy(&self.bytes(text, keys)?).into_owned();
        *value = match text.rsplit_once(",type:") {
            Some((_, "bool]")) => plain.eq_ignore_ascii_case("true").into(),
            Some((_, "int]" | "float]")) => serde_json::from_str(&plain).map_err(|_| changed(self.path))?,
            _ => plain.into(),
        };
        self.secrets.push(value.clone());
        Ok(true)
    }

    /// `text` follows the `#`. `None` if it is encrypted, and only the program has the key.
    pub(super) fn comment(&mut self, text: &str, keys: &str) -> Option<String> {
        if !text.starts_with(MARK) {
            return Some(text.to_owned());
        }
        let plain = self.open(text, if keys.is_empty() { ":" } else { keys })?;
        String::from_utf8(plain).ok().filter(|plain| !plain.contains(['\n', '\r']))
    }

    pub(super) fn bytes(&mut self, text: &str, keys: &str) -> Result<Vec<u8>> {
        if let Opener::Output(output, _) = &self.opener {
            return Ok(output.clone());
        }
        let plain = self.open(text, keys).ok_or_else(|| {
            let problem = "fails its MAC check: a value was changed or moved without SOPS. Restore it";
            Failure::new(reason::DECRYPTION_FAILED, format!("{} {problem}", self.path))
        })?;
        self.mac.iter_mut().for_each(|mac| mac.update(&plain));
        Ok(plain)
    }

    /// Checks the MAC, and returns the values that were encrypted.
    pub(super) fn finish(self) -> Result<Vec<Value>> {
        let text = |key: &str| self.metadata[key].as_str().unwrap_or_default();
        let expected = self.open(text("mac"), text("lastmodified"));
        if self.mac.clone().is_some_and(|mac| expected != Some(hex::encode_upper(mac.finalize()).into_bytes())) {
            return Err(changed(self.path));
        }
        Ok(self.secrets)
    }

    fn open(&self, text: &str, bound_to: &str) -> Option<Vec<u8>> {
        let Opener::DataKey(cipher) = &self.opener else { return None };
        let mut parts = text.strip_prefix(MARK)?.split(',');
        let mut part = |name: &str| BASE64.decode(parts.next()?.strip_prefix(name)?).ok();
        let (data, nonce, tag) = (part("data:")?, part("iv:")?, part("tag:")?);
        let payload = Payload { msg: &[data, tag].concat(), aad: bound_to.as_bytes() };
        cipher.decrypt(nonce.as_slice().try_into().ok()?, payload).ok()
    }
}

pub(super) fn changed(path: &str) -> Failure {
    let advice =
        "Restore it, and make changes with `sops edit`. To accept it as Flux does, set spec.decryption.ignoreMAC";
    Failure::new(
        reason::DECRYPTION_FAILED,
        format!("{path} fails its MAC check: it was changed without SOPS. {advice}"),
    )
}

fn unwrap_data_key(keys: &Keys, armored: &str) -> Option<Vec<u8>> {
    let decryptor = age::Decryptor::new(age::armor::ArmoredReader::new(armored.as_bytes())).ok()?;
    let mut reader =
        decryptor.decrypt(keys.identities.iter().map(|identity| &**identity as &dyn age::Identity)).ok()?;
    let mut key = Vec::new();
    reader.read_to_end(&mut key).ok()?;
    Some(key)
}
