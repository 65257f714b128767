//! Adds a commit to a remote's branch. It never forces a push.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use git2::build::TreeUpdateBuilder;
use git2::{ErrorCode, FileMode, Oid, PushOptions, RemoteCallbacks, Repository, Signature};
use ksync_api::{Failure, reason};

use super::{Mirror, transport};
use crate::{Pick, Result, SecretEntries, Tree};

const ATTEMPTS: usize = 5;

/// New content for files that exist.
pub struct Change {
    pub files: BTreeMap<String, Vec<u8>>,
    pub message: String,
}

pub struct Author {
    pub name: String,
    pub email: String,
}

impl Mirror {
    /// Commits what `change` makes of the branch's files, and asks it again if the branch moves meanwhile.
    /// Gives the commit, or `None` if there was nothing to change.
    pub fn commit_to(
        &self,
        branch: Option<&str>,
        author: &Author,
        secret: &SecretEntries,
        mut change: impl FnMut(&Tree) -> Result<Change>,
    ) -> Result<Option<String>> {
        let failed =
            |cause: &str| Failure::new(reason::PUSH_FAILED, format!("cannot push to {}: {cause}", self.address()));
        let mut refused: Option<(String, Failure)> = None;
        for _ in 0..ATTEMPTS {
            let (name, head) = self.head_of(branch, secret)?;
            if let Some((_, failure)) = refused.filter(|(tried_on, _)| *tried_on == head) {
                return Err(failure);
            }
            let change = change(&self.tree(&head)?)?;
            if change.files.is_empty() {
                return Ok(None);
            }
            let (repository, session) = self.for_push(secret)?;
            let commit = commit(&repository, &head, &change, author).map_err(|error| failed(error.message()))?;
            let cause = match session.run(|| push(&repository, commit, &name))? {
                Ok(None) => return Ok(Some(commit.to_string())),
                Ok(Some(why)) => format!(
                    "it refuses the commit: {}. Check the rules of the branch",
                    why.chars().take(200).collect::<String>()
                ),
                Err(error) if error.code() == ErrorCode::NotFastForward => "the branch has moved".to_owned(),
                Err(error) => error.message().trim().to_owned(),
            };
            refused = Some((head, failed(&cause)));
        }
        Err(failed(&format!("the branch has moved during each of {ATTEMPTS} attempts")))
    }

    /// The full name of the branch, and its commit now.
    fn head_of(&self, branch: Option<&str>, secret: &SecretEntries) -> Result<(String, String)> {
        let pick = match Pick::from(branch) {
            Pick::Name(name) => Pick::Name(format!("refs/heads/{}", name.trim_start_matches("refs/heads/"))),
            other => other,
        };
        self.follow(&pick);
        self.fetch(secret)?;
        let head = self.resolve(pick.clone()).map_err(|failure| match &*failure.reason {
            reason::REVISION_NOT_FOUND => {
                let message =
                    format!("{} has no branch {pick}. Set spec.imageUpdate.branch to one that exists", self.address());
                Failure { message, ..failure }
            }
            _ => failure,
        })?;
        Ok((if let Pick::Name(name) = pick { name } else { self.default_branch()? }, head.id))
    }
}

fn commit(
    repository: &Repository,
    parent: &str,
    change: &Change,
    author: &Author,
) -> std::result::Result<Oid, git2::Error> {
    let parent = repository.find_commit(parent.parse()?)?;
    let (before, mut edits) = (parent.tree()?, TreeUpdateBuilder::new());
    for (path, content) in &change.files {
        let is_executable = before.get_path(Path::new(path))?.filemode() == i32::from(FileMode::BlobExecutable);
        edits.upsert(
            path,
            repository.blob(content)?,
            if is_executable { FileMode::BlobExecutable } else { FileMode::Blob },
        );
    }
    let (after, author) = (edits.create_updated(repository, &before)?, Signature::now(&author.name, &author.email)?);
    repository.commit(None, &author, &author, &change.message, &repository.find_tree(after)?, &[&parent])
}

/// Gives the server's reason if it refuses.
fn push(repository: &Repository, commit: Oid, branch: &str) -> std::result::Result<Option<String>, git2::Error> {
    let (refusal, mut callbacks, mut options) = (RefCell::new(None), RemoteCallbacks::new(), PushOptions::new());
    callbacks.push_update_reference(|_, why| {
        refusal.replace(why.map(str::to_owned));
        Ok(())
    });
    options.remote_callbacks(callbacks);
    repository.remote_anonymous(transport::URL)?.push(&[format!("{commit}:{branch}")], Some(&mut options))?;
    Ok(refusal.take())
}
