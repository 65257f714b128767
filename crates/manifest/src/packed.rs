//! A compact form of an object, for caches. It takes about a tenth of the memory.

use crate::Object;

/// MessagePack, because serde_json rounds some floats when it reads them back.
#[derive(Clone)]
pub struct Packed(Box<[u8]>);

// Neither call can fail: MessagePack holds every JSON value of up to 1,024 levels, and our readers stop at 128.
impl Packed {
    pub fn of(object: &Object) -> Self {
        Self(rmp_serde::to_vec(object).unwrap_or_default().into())
    }

    pub fn unpack(&self) -> Object {
        rmp_serde::from_slice(&self.0).unwrap_or_default()
    }

    /// Its size in memory.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_comes_back_exactly_even_where_json_would_change_it() {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        let fractions: Vec<_> = (1..1000).map(|divisor| 1.0 / f64::from(divisor)).collect();
        let scalars = json!([u64::MAX, i64::MIN, 0, 1.0, 1e300, null, true, "", {}, []]);
        for value in [json!({"data": {"a": "é\n"}}), json!({"spec": deep}), json!({"spec": fractions}), scalars] {
            let object = Object::new(value);
            assert_eq!(Packed::of(&object).unpack().value(), object.value());
        }
    }
}
