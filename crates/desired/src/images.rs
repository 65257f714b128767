//! The network work of image automation: scans a registry, and commits to git.

use ksync_api::{Failure, ImagePolicy, ImageUpdate, Repository, keys, reason};
use ksync_images::{Image, Images};
use ksync_source::{Author, Change, EntryKind, GitAddress, Mirror, Registry, RegistryAddress, Tree, join_path};
use kube::ResourceExt;

use crate::error::Result;
use crate::identities::Account;
use crate::off_runtime::lengthy;
use crate::sources::Sources;

const MAX_ENTRIES: usize = 200_000;
const MOST_LISTED_CHANGES: usize = 50;

#[derive(Clone, Default)]
pub struct ImagesCommitted {
    /// `None` if git had the images already.
    pub commit: Option<String>,
    /// Why markers were left as they are.
    pub problems: Vec<String>,
}

impl Sources {
    /// The image that the policy chooses now.
    pub async fn scan(&self, policy: &ImagePolicy) -> Result<Image> {
        let (namespace, spec, remotes) =
            (policy.namespace().unwrap_or_default(), policy.spec.clone(), self.remotes.clone());
        let account = spec.service_account_name.as_ref().map(|name| Account::new(&self.controller, &namespace, name));
        let tenant = self.tenant(&namespace, (spec.secret_ref.as_ref(), keys::REGISTRY_CREDENTIALS), account).await?;
        lengthy(move || {
            let (address, fetcher) = (RegistryAddress::of_image(&spec.image, spec.insecure)?, &remotes.fetcher);
            let secret = fetcher.helpers.secret_for(address.host(), &tenant)?;
            let mut registry = Registry::open(&address, &secret, &fetcher.hosts, "spec.secretRef")?;
            let tags = if spec.policy.digest.is_some() { Vec::new() } else { registry.tags()? };
            let (name, tag) = (spec.image.trim().to_owned(), ksync_images::choose(&spec.policy, &tags)?.to_owned());
            let missing = || {
                Failure::new(
                    reason::NO_MATCHING_TAG,
                    format!("{name} has no tag {tag:?}. Check spec.image and spec.policy"),
                )
            };
            Ok(Image { digest: registry.digest(&tag)?.ok_or_else(missing)?, name, tag })
        })
        .await
    }

    /// Commits `images` to the lines that name them. No two calls may run for one Repository at once.
    pub async fn commit_images(
        &self,
        repository: &Repository,
        settings: &ImageUpdate,
        images: Images,
    ) -> Result<ImagesCommitted> {
        let (namespace, git, fetcher) =
            (repository.namespace().unwrap_or_default(), &repository.spec.git, &self.remotes.fetcher);
        if git.semver.is_some() && settings.branch.is_none() {
            return Err(Failure::new(
                reason::INVALID_SPEC,
                "the Repository follows tags, so set spec.imageUpdate.branch",
            )
            .into());
        }
        let (own, label) = repository.spec.credentials();
        let secret = self.tenant(&namespace, (settings.secret_ref.as_ref().or(own), label), None).await?.secret;
        let (branch, folder) = (
            settings.branch.clone().or_else(|| git.revision.clone()),
            join_path("", settings.path.trim_start_matches('/')),
        );
        let owner = ["push", &namespace, &repository.name_any(), branch.as_deref().unwrap_or_default()];
        let mirror = Mirror::new(&fetcher.folder, &owner, GitAddress::parse(&git.url).map_err(Failure::from)?);
        let mirror = mirror.without_history().restricted_to(fetcher.hosts.clone());
        let author = Author {
            name: settings.author_name.clone().unwrap_or_else(|| "ksync".to_owned()),
            email: settings.author_email.clone().unwrap_or_else(|| "ksync@localhost".to_owned()),
        };
        lengthy(move || {
            let mut problems = Vec::new();
            let push = |problems: &mut _| {
                mirror.commit_to(branch.as_deref(), &author, &secret, |tree| {
                    change(tree, &folder, (&namespace, &images), problems)
                })
            };
            let commit = push(&mut problems).inspect_err(|failure| {
                if failure.reason == reason::CACHE_DAMAGED {
                    mirror.delete();
                }
            })?;
            Ok(ImagesCommitted { commit, problems })
        })
        .await
    }
}

/// Follows no link and enters no submodule, so that nothing outside `folder` is changed.
fn change(
    tree: &Tree,
    folder: &str,
    (namespace, images): (&str, &Images),
    problems: &mut Vec<String>,
) -> ksync_source::Result<Change> {
    let missing =
        || Failure::new(reason::PATH_NOT_FOUND, format!("the branch has no {folder}. Check spec.imageUpdate.path"));
    let (mut pending, mut visited) = (vec![tree.find(folder)?.ok_or_else(missing)?], 0);
    let (mut files, mut changes) = (std::collections::BTreeMap::new(), Vec::new());
    problems.clear();
    while let Some(entry) = pending.pop() {
        if entry.kind == EntryKind::Folder {
            for (name, kind) in tree.list(&entry)?.into_iter().rev() {
                let is_yaml = [".yaml", ".yml"].iter().any(|extension| name.to_lowercase().ends_with(extension))
                    || name == "Kustomization";
                if kind == EntryKind::Folder || (kind == EntryKind::File && is_yaml) {
                    pending.extend(tree.find(&join_path(&entry.path, &name))?);
                }
                visited += 1;
            }
            if visited > MAX_ENTRIES {
                return Err(Failure::new(
                    reason::PATH_REFUSED,
                    format!("there are more than {MAX_ENTRIES} files. Set spec.imageUpdate.path"),
                ));
            }
            continue;
        }
        let content = match tree.read(&entry) {
            // It is too large or in Git LFS, so nothing can be deployed from it.
            Err(failure) if failure.reason == reason::PATH_REFUSED => continue,
            content => content?,
        };
        let update = ksync_images::update(&entry.path, &content, namespace, images);
        files.extend((!update.changes.is_empty()).then_some((entry.path, update.content)));
        changes.extend(update.changes);
        problems.extend(update.problems);
    }
    let listed: String = changes.iter().take(MOST_LISTED_CHANGES).map(|change| format!("\n- {change}")).collect();
    let subject = if changes.len() == 1 {
        "Update 1 image reference".to_owned()
    } else {
        format!("Update {} image references", changes.len())
    };
    Ok(Change { files, message: format!("{subject}\n{listed}\n") })
}
