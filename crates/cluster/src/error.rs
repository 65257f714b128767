//! What can go wrong with a request.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The message may quote what was sent, so it must be redacted before it is stored.
    #[error("{}", .0.message)]
    Api(ApiError),
    #[error(
        "cannot reach the cluster at {server}: {cause}. Check that it is running, or choose another with --kubeconfig or --context"
    )]
    Unreachable { server: String, cause: String },
    #[error(
        "no cluster to talk to: {0}. Set KUBECONFIG, or pass --kubeconfig or --context; `cargo xtask demo --keep` in ksync's source tree starts a throwaway cluster"
    )]
    NoCluster(String),
    #[error(
        "the cluster does not know the kind {0}. Run `ksync install --crds-only` to install ksync's custom resources"
    )]
    NotInstalled(String),
    #[error("{0}")]
    Malformed(String),
    /// The caller cannot look into a RemoteCluster.
    #[error("{0}")]
    NoContext(String),
    /// An access review has said no, so the request was not sent.
    #[error("User \"{user}\" cannot {action}")]
    Forbidden { user: String, action: String },
}

/// The API server's refusal.
#[derive(Clone, Debug, Default)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
    /// The object that the refusal is about, when it names one.
    pub name: String,
    /// That object's kind or plural.
    pub kind: String,
    pub fields: Vec<FieldError>,
}

#[derive(Clone, Debug, Default)]
pub struct FieldError {
    pub field: String,
    pub message: String,
}

impl Error {
    pub fn api(&self) -> Option<&ApiError> {
        match self {
            Self::Api(error) => Some(error),
            _ => None,
        }
    }

    #[must_use]
    pub fn redacted(self, secrets: &ksync_manifest::Redactor) -> Self {
        match self {
            Self::Api(error) => Self::Api(ApiError {
                message: secrets.redact(&error.message).into_owned(),
                fields: Vec::new(),
                ..error
            }),
            other => other,
        }
    }

    fn has_code(&self, code: u16) -> bool {
        self.api().is_some_and(|error| error.code == code)
    }

    /// Whether RBAC said no. Admission also answers 403, for what is wrong with the object.
    pub fn is_forbidden(&self) -> bool {
        const WORDS: [&str; 2] = ["\" cannot ", "is attempting to grant RBAC permissions"];
        match self {
            Self::Api(error) => error.code == 403 && WORDS.iter().any(|words| error.message.contains(words)),
            other => matches!(other, Self::Forbidden { .. }),
        }
    }

    /// The API server names the ValidatingAdmissionPolicy only in its message.
    pub fn is_denied_by_policy(&self, name: &str) -> bool {
        self.api().is_some_and(|error| error.message.contains(&format!("ValidatingAdmissionPolicy '{name}'")))
    }

    pub fn is_not_found(&self) -> bool {
        self.has_code(404)
    }

    /// Whether the object has changed, exists already, or has a field that another manager owns.
    pub fn is_conflict(&self) -> bool {
        self.has_code(409)
    }

    pub fn is_invalid(&self) -> bool {
        self.has_code(422)
    }

    /// Whether the server has failed at a request for one object, and its storage is not the cause.
    pub fn is_failure_for_object(&self) -> bool {
        const STORAGE: [&str; 7] =
            ["etcd", "rpc error", "context deadline", "context canceled", "connection refused", "storage is", "EOF"];
        self.api().is_some_and(|error| error.code == 500 && !STORAGE.iter().any(|words| error.message.contains(words)))
    }

    /// Whether the API server is down or busy, so that the error says nothing about the request.
    pub fn is_outage(&self) -> bool {
        // These come with a 500 too, but are verdicts on the object.
        const VERDICTS: [&str; 4] = ["failed to create typed", "webhook", "failed to convert", "request is too large"];
        match self {
            Self::Unreachable { .. } => true,
            Self::Api(error) if error.code == 500 => !VERDICTS.iter().any(|words| error.message.contains(words)),
            Self::Api(error) => matches!(error.code, 401 | 429 | 501..),
            _ => false,
        }
    }
}

/// An error with its causes, each said once.
pub(crate) fn with_sources(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let cause = source.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
