//! Checks the output of every renderer.

use std::collections::HashMap;

use ksync_api::{Failure, Render, Tool, reason};
use ksync_manifest::{Manifest, ObjectId};

use crate::{Result, sops};

const HOOKS: [&str; 3] = [ksync_api::keys::HOOK, "argocd.argoproj.io/hook", "helm.sh/hook"];
const MAX_OBJECTS: usize = 20_000;

pub(crate) fn count(objects: usize) -> Result<()> {
    if objects > MAX_OBJECTS {
        return Err(crate::render_failed(format!("there are more than {MAX_OBJECTS} objects. Split the Application")));
    }
    Ok(())
}

pub(crate) fn manifests(
    manifests: &[Manifest],
    (render, namespace): (&Render, &str),
    tolerates_encryption: bool,
) -> Result<()> {
    count(manifests.len())?;
    // Under Argo CD the last one counts, which the plan sees to.
    let (mut seen, may_repeat) = (HashMap::new(), render.is_converted_from(Tool::Argocd));
    for Manifest { object, origin } in manifests {
        if !tolerates_encryption && sops::is_still_encrypted(object) {
            return Err(sops::needs_keys(&format!("{origin}: {object}")));
        }
        // A hook may have the name of a normal object, or of a hook for another event.
        if may_repeat || object.name().is_empty() || HOOKS.iter().any(|key| object.annotation(key).is_some()) {
            continue;
        }
        let namespace = if object.namespace().is_empty() { namespace } else { object.namespace() };
        if let Some(first) = seen.insert(ObjectId::new(object.group_kind(), namespace, object.name()), origin) {
            let message = format!("{object} is defined twice: in {first} and in {origin}. Remove or rename one");
            return Err(Failure::new(reason::INVALID_MANIFEST, message));
        }
    }
    Ok(())
}
