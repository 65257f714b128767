//! The repositories that Argo CD names by their addresses, and the Secrets with their credentials.

use ksync_api::{Repository, keys};
use ksync_source::{GitAddress, remote_identity};
use serde_json::{Value, json};

use crate::batch::Batch;
use crate::draft::compact;
use crate::field::Field;
use crate::input::{Input, Kind, SECRET_TYPE};
use crate::names;
use crate::report::Severity::{ActionNeeded, Info};
use crate::report::{Note, Outcome};

const LOGINS: [&str; 4] = ["password", "sshPrivateKey", "githubAppPrivateKey", "bearerToken"];

/// An address that ksync takes, without a token in it.
pub(crate) fn git_url(url: &Field) -> Result<String, Note> {
    let mut text = url.text().unwrap_or_default().trim().to_owned();
    if !text.contains(':') && text.split('/').next().is_some_and(|host| host.contains('@')) {
        text.insert_str(0, "ssh://");
        url.note(Info, "it has no colon after the host, so it is read as an ssh:// address");
    }
    let address = GitAddress::parse(&text)
        .map_err(|bad| url.refuse(bad.describe("it", "a Secret, and name that in spec.git.auth")))?;
    let bare = address.without_web_user();
    if bare.is_some() {
        let advice = "put it into the Repository's Secret, as `token` or `username`";
        url.note(ActionNeeded, format_args!("the part before the @ may be a token, and is left out: {advice}"));
    }
    Ok(bare.unwrap_or(text))
}

fn identity(url: &str) -> String {
    remote_identity(url).trim_start_matches("oci://").trim_end_matches('/').to_lowercase()
}

/// Those that exist already, and that may lend their credentials.
fn known<'a>(batch: &Batch<'a>, url: &str) -> impl Iterator<Item = &'a Repository> + use<'a> {
    let (options, wanted) = (batch.options, identity(url));
    let may_use = move |name: &String| {
        options.family.as_ref().is_none_or(|family| {
            let own = [
                family.inherited.repository.as_ref(),
                family.parent.as_ref().and_then(|parent| parent.repository.as_ref()),
            ];
            own.contains(&Some(name)) || family.inherited.policy.allow_repositories.contains(name)
        })
    };
    options
        .repositories
        .iter()
        .filter(move |one| one.metadata.name.as_ref().is_some_and(may_use) && identity(one.spec.url()) == wanted)
}

/// The name of the Secret for the address. A repository's own wins, and then the template with the longest prefix.
fn login(batch: &mut Batch, url: &Field, label: &str, home: &str) -> Option<String> {
    let text = url.value.as_str()?.trim();
    let rank = |secret: &Input| {
        let (own, is_template) = (secret.entry("url")?, secret.object.label(SECRET_TYPE) == Some("repo-creds"));
        let fits = if is_template {
            text.to_lowercase().starts_with(&own.to_lowercase())
        } else {
            identity(&own) == identity(text)
        };
        (fits && LOGINS.iter().any(|key| secret.entry(key).is_some())).then_some((!is_template, own.len()))
    };
    let Some((_, secret)) = batch
        .all(Kind::ArgoRepository)
        .filter_map(|secret| Some((rank(secret)?, secret)))
        .max_by_key(|(rank, _)| *rank)
    else {
        return known(batch, text).find_map(|one| Some(one.spec.credentials().0?.name.clone()));
    };
    secret.root().get("data").take();
    if secret.entry("sshPrivateKey").is_some() && (batch.known_hosts().is_none() || !batch.is_family()) {
        url.note(ActionNeeded, format_args!("add the entry known_hosts to the Secret {}", secret.name));
    }
    Some(batch.named_secret((&secret.namespace, &secret.name), label, home, url))
}

pub(crate) fn repository_secret(input: &Input) -> Outcome {
    match input.root().get("data").is_used() {
        true => Outcome::Converted("the credentials of each Repository with its address".to_owned()),
        false => Outcome::LeftOut("it has no credentials, or no Application beside it has its address"),
    }
}

/// The Repository's name, and the revision for the source.
pub(super) fn with_files(
    batch: &mut Batch,
    url: &Field,
    revision: &Field,
    home: &str,
) -> Result<(String, Option<String>), Note> {
    let is_oci = url.value.as_str().is_some_and(|url| url.starts_with("oci://"));
    let address = if is_oci { url.text().unwrap_or_default().to_owned() } else { git_url(url)? };
    let wanted = revision.text().filter(|wanted| *wanted != "HEAD");
    let range = wanted.filter(|wanted| wanted.contains(['*', '^', '~', '<', '>', '=', ' ']) || wanted.ends_with(".x"));
    let exact = wanted.filter(|_| range.is_none()).map(str::to_owned);
    let fits = |one: &&Repository| {
        one.spec.helm.is_none()
            && one.spec.root.is_empty()
            && one.spec.mount_path.is_empty()
            && one.spec.folders.is_empty()
            && one.spec.ignore.is_empty()
            && one.spec.semver() == range
    };
    let is_fluxs = |one: &&Repository| one.metadata.name.as_ref().is_some_and(|name| name.contains('.'));
    if let Some(known) = known(batch, &address).filter(fits).min_by_key(is_fluxs) {
        let head = (range.is_none() && known.spec.follows().is_some()).then(|| "HEAD".to_owned());
        return Ok((known.metadata.name.clone().unwrap_or_default(), exact.or(head)));
    }
    let (kind, label) = if is_oci { ("oci", keys::REGISTRY_CREDENTIALS) } else { ("git", keys::GIT_CREDENTIALS) };
    let secret = login(batch, url, label, home);
    let stem = GitAddress::parse(&address.replacen("oci:", "https:", 1))
        .map_or_else(|_| "files".to_owned(), |own| own.short_name());
    let mut draft = batch.start("Repository", home, &batch.private_name(&stem, &format!("{address} {range:?}")));
    let (needs_key, is_anonymous) =
        (!is_oci && !address.starts_with("http") && !address.starts_with("git://"), secret.is_none());
    draft.set(
        kind,
        compact([
            ("url", address.into()),
            ("semver", range.into()),
            (if is_oci { "secretRef.name" } else { "auth.secretRef.name" }, secret.into()),
        ]),
    );
    let name = batch.add(draft);
    match (is_anonymous, batch.options.parent()) {
        (false, _) => {}
        (_, Some(_)) if needs_key => url.note(
            ActionNeeded,
            "make a Repository with this address and a key, and list it in applicationPolicy.allowRepositories",
        ),
        (_, None) if needs_key => url.note(
            ActionNeeded,
            format_args!(
                "no Secret has its credentials: set git.auth on Repository {name}, with a key and known_hosts"
            ),
        ),
        _ if !batch.is_family() => url.note(
            Info,
            format_args!("no Secret has credentials for it: if it is private, set them on Repository {name}"),
        ),
        _ => {}
    }
    Ok((name, exact))
}

/// The part of `chart` that says where it is.
pub(super) fn with_chart(batch: &mut Batch, url: &Field, home: &str) -> Result<Value, Note> {
    let text = url.text().ok_or_else(|| url.refuse("the chart has no repository"))?.trim();
    // Argo CD writes a registry without a scheme.
    let address = if text.contains("://") { text.to_owned() } else { format!("oci://{text}") };
    let host = address.split('/').nth(2).unwrap_or_default();
    if host.contains('@') {
        return Err(url.refuse("it has credentials in it. Move them to a Secret"));
    }
    let secret = login(batch, url, keys::REGISTRY_CREDENTIALS, home);
    // Plain HTTP must be asked for by a Repository, and a parent finds the credentials there.
    if (address.starts_with("http://") || (secret.is_some() && batch.is_family()))
        && known(batch, &address).next().is_none()
    {
        let mut draft = batch.start("Repository", home, &batch.private_name(&names::plain(host), &address));
        draft.set("helm", compact([("url", json!(address)), ("secretRef.name", secret.clone().into())]));
        batch.add(draft);
    }
    Ok(compact([("repository", address.into()), ("secretRef.name", secret.into())]))
}
