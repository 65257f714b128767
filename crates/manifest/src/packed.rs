//! An object at rest, for caches. As text it takes about a tenth of the memory that its maps do.

use crate::Object;

#[derive(Clone)]
pub struct Packed(Form);

#[derive(Clone)]
enum Form {
    Json(Box<str>),
    /// The parser rounds some long numbers and refuses deep nesting. Such an object stays as it is.
    Whole(Object, usize),
}

impl Packed {
    pub fn of(object: &Object) -> Self {
        let packed = Self(Form::Json(object.value().to_string().into()));
        if packed.unpack() == *object { packed } else { Self(Form::Whole(object.clone(), 10 * packed.bytes())) }
    }

    pub fn unpack(&self) -> Object {
        match &self.0 {
            Form::Json(text) => serde_json::from_str(text).unwrap_or_default(),
            Form::Whole(object, _) => object.clone(),
        }
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Form::Json(text) => text.len(),
            Form::Whole(_, bytes) => *bytes,
        }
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
        for value in [json!({"data": {"a": "é\n"}}), json!({"spec": deep}), json!({"spec": fractions})] {
            let object = Object::new(value);
            assert_eq!(Packed::of(&object).unpack().value(), object.value());
        }
    }
}
