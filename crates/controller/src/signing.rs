//! HMAC-SHA256, for the webhooks that come in and those that go out.

use hmac::{Hmac, KeyInit};
use sha2::Sha256;

pub(crate) type Signer = Hmac<Sha256>;

#[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
pub(crate) fn signer(key: &[u8]) -> Signer {
    Signer::new_from_slice(key).expect("any length will do")
}
