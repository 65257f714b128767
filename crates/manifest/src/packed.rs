//! A compact form of an object, for caches. It takes about a tenth of the memory.

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;

use crate::Object;

/// From this size on, an object is compressed too. A CRD then takes another tenth.
const LARGE_BYTES: usize = 16 << 10;
const FASTEST: u8 = 1;

/// MessagePack, because serde_json rounds some floats when it reads them back.
#[derive(Clone)]
pub struct Packed {
    data: Box<[u8]>,
    is_compressed: bool,
}

// No call can fail: MessagePack holds every JSON value of up to 1,024 levels, and our readers stop at 128.
impl Packed {
    pub fn of(object: &Object) -> Self {
        let data = rmp_serde::to_vec(object).unwrap_or_default();
        let is_compressed = data.len() >= LARGE_BYTES;
        Self { data: if is_compressed { compress_to_vec(&data, FASTEST) } else { data }.into(), is_compressed }
    }

    pub fn unpack(&self) -> Object {
        let expanded = self.is_compressed.then(|| decompress_to_vec(&self.data).unwrap_or_default());
        rmp_serde::from_slice(expanded.as_deref().unwrap_or(&self.data)).unwrap_or_default()
    }

    /// Its size in memory.
    pub fn bytes(&self) -> usize {
        self.data.len()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_comes_back_exactly_even_where_json_would_change_it() {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        let fractions: Vec<_> = (1..3000).map(|divisor| 1.0 / f64::from(divisor)).collect();
        let scalars = json!([u64::MAX, i64::MIN, 0, 1.0, 1e300, null, true, "", {}, []]);
        for value in [json!({"data": {"a": "é\n"}}), json!({"spec": deep}), json!({"spec": fractions}), scalars] {
            let object = Object::new(value);
            assert_eq!(Packed::of(&object).unpack().value(), object.value());
        }
    }
}
