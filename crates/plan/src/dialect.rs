//! Whose annotations count in an Application that was converted. Each old tool reads only its own.

use ksync_api::{Render, Tool, keys};
use ksync_manifest::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// It also reads Helm's hooks, but runs them in each sync.
    ArgoCd,
    Kustomization,
    HelmRelease,
}

const NAMES: [(Dialect, &str); 3] =
    [(Dialect::ArgoCd, "argocd"), (Dialect::Kustomization, "kustomization"), (Dialect::HelmRelease, "helmrelease")];

impl Dialect {
    pub fn of_render(render: &Render) -> Option<Self> {
        render.tool().map(|tool| match tool {
            Tool::Argocd => Self::ArgoCd,
            Tool::Flux if render.helm.is_some() => Self::HelmRelease,
            Tool::Flux => Self::Kustomization,
        })
    }

    pub(crate) fn of(object: &Object) -> Option<Self> {
        let name = object.annotation(keys::DIALECT)?;
        NAMES.into_iter().find(|(_, own)| *own == name).map(|(dialect, _)| dialect)
    }

    fn reads(self, key: &str) -> bool {
        match key.split_once('/').map_or("", |(prefix, _)| prefix) {
            "argocd.argoproj.io" => self == Self::ArgoCd,
            "kustomize.toolkit.fluxcd.io" => self == Self::Kustomization,
            "helm.sh" if key.starts_with("helm.sh/hook") => self != Self::Kustomization,
            _ => true,
        }
    }

    /// Only an object for which it matters gets the mark. A snapshot keeps it.
    pub(crate) fn mark(self, object: &mut Object) {
        let mut keys = ["annotations", "labels"]
            .into_iter()
            .filter_map(|part| object["metadata"][part].as_object())
            .flat_map(|all| all.keys());
        if keys.any(|key| !self.reads(key) || (self == Self::ArgoCd && key == "helm.sh/hook")) {
            object.set(
                &["metadata", "annotations", keys::DIALECT],
                NAMES.into_iter().find(|(own, _)| *own == self).map(|(_, name)| name),
            );
        }
    }
}

pub(crate) fn counts(object: &Object, key: &str) -> bool {
    Dialect::of(object).is_none_or(|dialect| dialect.reads(key))
}

#[cfg(test)]
mod tests {
    use ksync_api::Operation;
    use serde_json::json;

    use super::*;
    use crate::hook::{Role, role};
    use crate::options;

    fn marked(dialect: Dialect, key: &str, value: &str) -> Object {
        let mut object = Object::new(json!({"kind": "Job", "metadata": {"annotations": {key: value}}}));
        dialect.mark(&mut object);
        object
    }

    #[test]
    fn each_tool_reads_only_its_own_annotations() {
        let runs_in_an_upgrade = |dialect| matches!(role(&marked(dialect, "helm.sh/hook", "pre-install")), Ok(Role::Hook(hook)) if !hook.phases(Operation::Upgrade).is_empty());
        assert_eq!([Dialect::ArgoCd, Dialect::HelmRelease].map(runs_in_an_upgrade), [true, false]);
        for (key, value) in [("helm.sh/hook", "test"), ("argocd.argoproj.io/hook", "PreSync")] {
            assert_eq!(role(&marked(Dialect::Kustomization, key, value)), Ok(Role::Plain));
        }
        let is_ignored = |dialect| options::has(&marked(dialect, options::IGNORE.0, "Ignore"), options::IGNORE);
        assert_eq!([Dialect::ArgoCd, Dialect::Kustomization].map(is_ignored), [false, true]);
    }
}
