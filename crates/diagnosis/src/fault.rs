//! What a rule finds wrong with one object.

#[derive(Clone, Debug, Default)]
pub(crate) struct Fault {
    pub(crate) reason: String,
    /// Our own text, which does not change while the fault lasts.
    pub(crate) message: String,
    /// Text from another component, in which counts and addresses may change.
    pub(crate) quote: String,
    pub(crate) hint: String,
    /// In the object that has the fault.
    pub(crate) field: String,
    /// Dropped when a fault is found further down.
    pub(crate) symptom: bool,
    /// May resolve by itself, so the object is Progressing, not Degraded.
    pub(crate) transient: bool,
    /// Tells apart faults of one reason in one object: a container, a key.
    pub(crate) part: String,
    pub(crate) container: Option<String>,
    pub(crate) exit_code: Option<i32>,
}

impl Fault {
    pub(crate) fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    pub(crate) fn quote(self, quote: impl Into<String>) -> Self {
        // An Event's message gets this prefix after ten of its kind, although nothing has changed.
        Self { quote: quote.into().replace("(combined from similar events): ", ""), ..self }
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub(crate) fn field(self, field: impl Into<String>) -> Self {
        Self { field: field.into(), ..self }
    }

    pub(crate) fn part(self, part: &str) -> Self {
        Self { part: part.to_owned(), ..self }
    }

    pub(crate) fn container(self, name: &str) -> Self {
        Self { container: Some(name.to_owned()), ..self.part(name) }
    }

    pub(crate) fn exit_code(self, code: i64) -> Self {
        Self { exit_code: code.try_into().ok(), ..self }
    }

    pub(crate) fn symptom(self) -> Self {
        Self { symptom: true, ..self }
    }

    pub(crate) fn transient_if(self, transient: bool) -> Self {
        Self { transient, ..self }
    }
}
