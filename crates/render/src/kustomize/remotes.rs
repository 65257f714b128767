//! The addresses that a kustomization may have in place of a path.

use ksync_source::Remote;

/// Hosts on which an address without a file's extension is always that of a repository.
const GIT_HOSTS: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

/// Whether Kustomize could take `reference` for something to download.
pub(super) fn is_remote(reference: &str) -> bool {
    let lower = reference.to_lowercase();
    let first = lower.split('/').next().unwrap_or_default();
    let is_scp_style = first.split_once('@').is_some_and(|(user, host)| {
        !user.is_empty() && (host.contains(':') || (host.contains('.') && lower.contains('/')))
    });
    lower.contains("://")
        || is_scp_style
        || lower.contains("?ref=")
        || ["git::", "gh:", "github.com/", "github.com:", "http:", "https:"]
            .iter()
            .any(|start| lower.starts_with(start))
}

/// What the reference may mean, in the order in which Kustomize tries it. A repository comes with a path in it.
pub(super) fn meanings(reference: &str, may_be_folder: bool) -> Vec<(Remote, String)> {
    let (address, query) = reference.split_once('?').unwrap_or((reference, ""));
    let is_web = ["https://", "http://"].iter().any(|scheme| without_prefix(reference, scheme).is_some());
    let name = address.rsplit('/').next().filter(|name| !matches!(*name, "" | "." | "..")).unwrap_or(Remote::FILE_NAME);
    let file = is_web.then(|| (Remote::File { url: reference.to_owned() }, name.to_owned()));
    let Some((repository, path, is_marked)) = in_repository(address, query).filter(|_| may_be_folder) else {
        return Vec::from_iter(file);
    };
    let is_manifest = [".yaml", ".yml", ".json"].iter().any(|extension| name.ends_with(extension));
    match file {
        Some(file) if is_manifest && !query.contains("ref=") && !address.contains(".git/") => vec![file],
        Some(file) if is_manifest || !is_marked => vec![file, (repository, path)],
        _ => vec![(repository, path)],
    }
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// The repository, the path in it, and whether the address shows that it is one.
fn in_repository(address: &str, query: &str) -> Option<(Remote, String, bool)> {
    let parameter = |name: &str| {
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, value)| key == name && !value.is_empty())
    };
    let revision = parameter("ref").or_else(|| parameter("version")).map(|(_, value)| value.into_owned());
    let address = without_prefix(address, "git::").unwrap_or(address);
    let (scheme, rest) =
        address.split_once("://").map_or((String::new(), address), |(scheme, rest)| (scheme.to_lowercase(), rest));
    let (server, rest) = if scheme.is_empty() { rest.split_once([':', '/'])? } else { rest.split_once('/')? };
    let (user, host) = server.rsplit_once('@').map_or((None, server), |(user, host)| (Some(user), host));
    // GitHub's addresses may have a colon before the path under any scheme.
    let (host, rest) = match without_prefix(host, "github.com:").filter(|owner| owner.parse::<u16>().is_err()) {
        Some(owner) => ("github.com", format!("{owner}/{rest}")),
        None => (host, rest.to_owned()),
    };
    let start = match (&*scheme, user) {
        ("https" | "http" | "ssh", _) => {
            format!("{scheme}://{}{host}/", user.map(|user| format!("{user}@")).unwrap_or_default())
        }
        ("", Some(user)) => format!("{user}@{host}:"),
        ("", None) if host.eq_ignore_ascii_case("github.com") => "https://github.com/".to_owned(),
        _ => return None,
    };
    let segment_end = |from: usize| rest[from..].find('/').map_or(rest.len(), |at| from + at);
    let suffix = rest.match_indices(".git").map(|(at, _)| at + 4).find(|end| segment_end(*end) == *end);
    let marked = rest.find("_git/").map(|at| segment_end(at + 5)).or_else(|| rest.find("//")).or(suffix);
    let end = marked.or_else(|| Some(segment_end(rest.find('/')? + 1)))?;
    let is_marked = marked.is_some() || revision.is_some() || GIT_HOSTS.contains(&&*host.to_lowercase());
    let remote = Remote::Git { url: format!("{start}{}", &rest[..end]), revision: revision.unwrap_or_default() };
    Some((remote, rest[end..].trim_matches('/').to_owned(), is_marked))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_address_gives_its_repository_path_and_revision() {
        for (reference, expected) in [
            ("github.com/team/app/deploy/base?ref=v1", "https://github.com/team/app v1 deploy/base"),
            ("github.com:team/app", "https://github.com/team/app  "),
            (
                "https://github.com/team/app.github.io/base?version=a%2Fb&timeout=9",
                "https://github.com/team/app.github.io a/b base",
            ),
            ("git@github.com:team/app.git/base", "git@github.com:team/app.git  base"),
            ("git@git.example/team/app//a/b?submodules=false", "git@git.example:team/app  a/b"),
            ("ssh://git@github.com:team/app/base", "ssh://git@github.com/team/app  base"),
            ("ssh://git@git.example:2222/a/b/c.git//d?ref=main", "ssh://git@git.example:2222/a/b/c.git main d"),
            ("GIT::HTTPS://git.example/a/b/c//d", "https://git.example/a/b/c  d"),
            (
                "https://dev.azure.com/org/project/_git/app/base?ref=x",
                "https://dev.azure.com/org/project/_git/app x base",
            ),
            ("https://github.com/team/app/releases/download/v1/all.yaml", "file all.yaml"),
            ("https://git.example/team/app/base", "file base, https://git.example/team/app  base"),
            ("https://git.example/api/raw/a.yaml?ref=main", "file a.yaml, https://git.example/api/raw main a.yaml"),
            ("https://example.com/install", "file install"),
            ("file:///etc/base", ""),
            ("gh:team/app", ""),
        ] {
            let describe = |(remote, path)| match remote {
                Remote::Git { url, revision } => format!("{url} {revision} {path}"),
                _ => format!("file {path}"),
            };
            assert!(is_remote(reference), "{reference}");
            assert_eq!(meanings(reference, true).into_iter().map(describe).collect::<Vec<_>>().join(", "), expected);
        }
    }
}
