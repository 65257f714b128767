//! Checks a commit's SSH or OpenPGP signature against the keys in a Secret.

use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, Timestamp};
use ssh_key::{HashAlg, PublicKey, SshSig};

use crate::{Result, SecretEntries};

const PGP_KEY: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const SSH_NAMESPACE: &str = "git";

pub(super) struct Signers {
    ssh: Vec<PublicKey>,
    pgp: Vec<SignedPublicKey>,
}

impl Signers {
    /// Any entry may hold any number of keys: armored OpenPGP ones, or lines of a `.pub` or allowed_signers file.
    pub(super) fn of(secret: &SecretEntries) -> Result<Self> {
        let (mut ssh, mut pgp) = (Vec::new(), Vec::new());
        for (name, content) in secret.iter() {
            let text = String::from_utf8_lossy(content);
            for (start, _) in text.match_indices(PGP_KEY) {
                let keys = SignedPublicKey::from_string_many(&text[start..]).and_then(|(keys, _)| keys.collect());
                let keys: Vec<_> =
                    keys.map_err(|_| secret.invalid(&format!("has a broken OpenPGP key in {name}. Export it again")))?;
                pgp.extend(keys);
            }
            // The Secret may also be used for `auth`, and those keys must not count as signing keys.
            if !matches!(name, "known_hosts" | "knownHosts" | "identity.pub") {
                ssh.extend(text.lines().filter_map(ssh_key_in));
            }
        }
        if ssh.is_empty() && pgp.is_empty() {
            return Err(
                secret.invalid("has no public key. Add SSH public keys, or the output of `gpg --export --armor`")
            );
        }
        Ok(Self { ssh, pgp })
    }

    /// The error completes a sentence that starts with "commit ID".
    pub(super) fn check(&self, signature: &[u8], signed: &[u8]) -> std::result::Result<(), String> {
        if let Ok(signature) = SshSig::from_pem(signature) {
            return match self.ssh.iter().find(|key| key.key_data() == signature.public_key()) {
                Some(key) => {
                    key.verify(SSH_NAMESPACE, signed, &signature).map_err(|_| "does not match its signature".to_owned())
                }
                None => Err(format!(
                    "is signed by the untrusted key {}",
                    signature.public_key().fingerprint(HashAlg::Sha256)
                )),
            };
        }
        let Ok((signature, _)) = DetachedSignature::from_string(&String::from_utf8_lossy(signature)) else {
            return Err("has a signature that is neither SSH nor OpenPGP".to_owned());
        };
        let is_of_a_document = matches!(signature.signature.typ(), Some(SignatureType::Binary | SignatureType::Text));
        match is_of_a_document && self.pgp.iter().any(|key| has_signed(key, &signature, signed)) {
            true => Ok(()),
            false => {
                Err("has no valid signature by a trusted OpenPGP key that is neither revoked nor expired".to_owned())
            }
        }
    }
}

/// A line of allowed_signers has principals before the key. A line with restricting options is ignored.
fn ssh_key_in(line: &str) -> Option<PublicKey> {
    let words: Vec<_> = line.split_whitespace().filter(|word| *word != "namespaces=\"git\"").collect();
    if words.first()?.starts_with(['#', '@']) {
        return None;
    }
    words.windows(2).take(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok())
}

/// A key must have been valid when it signed, so that its expiry does not undeploy what is running.
fn has_signed(key: &SignedPublicKey, signature: &DetachedSignature, signed: &[u8]) -> bool {
    let (primary, details) = (&key.primary_key, &key.details);
    let Some(at) = signature.signature.created() else { return false };
    let by_itself = |binding: &&Signature| {
        binding.issuer_key_id().contains(&&primary.legacy_key_id())
            || binding.issuer_fingerprint().contains(&&primary.fingerprint())
    };
    let bindings =
        details.users.iter().flat_map(|user| &user.signatures).chain(&details.direct_signatures).filter(by_itself);
    if !details.revocation_signatures.is_empty() || had_expired(primary.created_at(), bindings, at) {
        return false;
    }
    signature.verify(primary, signed).is_ok()
        || key.public_subkeys.iter().any(|subkey| {
            subkey.signatures.iter().all(|binding| binding.typ() != Some(SignatureType::SubkeyRevocation))
                && !had_expired(subkey.key.created_at(), subkey.signatures.iter(), at)
                && signature.verify(&subkey.key, signed).is_ok()
                && subkey.verify_bindings(primary).is_ok()
        })
}

fn had_expired<'a>(created: Timestamp, bindings: impl Iterator<Item = &'a Signature>, at: Timestamp) -> bool {
    let newest = bindings.max_by_key(|binding| binding.created().map(Timestamp::as_secs));
    let lifetime = newest.and_then(Signature::key_expiration_time).and_then(|lifetime| lifetime.as_secs());
    lifetime.is_some_and(|lifetime| at.as_secs().saturating_sub(created.as_secs()) > lifetime)
}
