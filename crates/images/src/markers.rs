//! Writes the chosen images into the lines that end in `# {"$imagepolicy": "NAMESPACE:NAME"}`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ksync_manifest::{decode_text, read_documents};
use regex::bytes::Regex;

const MARKER: &str = "\"$imagepolicy\"";

/// A line whose value is one word, perhaps in quotes, with the marker as its comment.
static LINE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let value = r#"(?:\xEF\xBB\xBF)?[ \t]*(?:-[ \t]+)*(?:-|(?:[^\s"'#]+|"[^"]*"|'[^']*'):)[ \t]+(?:[&!]\S+[ \t]+)*(?<quote>["']?)(?<value>[^\s"'#{}\[\],&*!|>]*)["']?"#;
    Regex::new(&format!(
        r#"(?-u)^{value}[ \t]+#[ \t]*\{{[ \t]*"\$imagepolicy"[ \t]*:[ \t]*"(?<policy>[^"]*)"[ \t]*\}}"#
    ))
    .ok()
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    pub tag: String,
    pub digest: String,
}

/// The ImagePolicies of one namespace, each with its choice if it has one. The key is the name, or the
/// `NAMESPACE:NAME` that a converted one had in Flux.
pub type Images = BTreeMap<String, Option<Image>>;

#[derive(Debug, Default, PartialEq)]
pub struct Update {
    pub content: Vec<u8>,
    /// For the commit's message. Empty if the content is as it was.
    pub changes: Vec<String>,
    /// Why markers were left as they are.
    pub problems: Vec<String>,
}

/// No byte changes but those of the marked values.
pub fn update(path: &str, content: &[u8], namespace: &str, images: &Images) -> Update {
    let mut update = Update { content: content.to_vec(), ..Update::default() };
    let Some(text) = decode_text(path, content).ok().filter(|text| text.contains(MARKER)) else { return update };
    if text.contains("ENC[AES256_GCM,") {
        update.problems.push(format!("{path} is encrypted with SOPS, and an edit would break its MAC"));
    } else if content.contains(&0) {
        update.problems.push(format!("{path} is in UTF-16. Save it as UTF-8"));
    } else {
        update.content.clear();
        for (line, number) in content.split_inclusive(|byte| *byte == b'\n').zip(1..) {
            let edited = edit(line, namespace, images).unwrap_or_else(|problem| {
                update.problems.push(format!("{path}:{number}: {problem}"));
                None
            });
            update.changes.extend(edited.iter().map(|(_, change)| format!("{path}:{number}: {change}")));
            update.content.extend(edited.map_or_else(|| line.to_vec(), |(line, _)| line));
        }
    }
    update
}

/// The new line, and what has changed.
fn edit(line: &[u8], namespace: &str, images: &Images) -> Result<Option<(Vec<u8>, String)>, String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if !text(line).contains(MARKER) || line.trim_ascii_start().starts_with(b"#") {
        return Ok(None);
    }
    let parts = LINE.as_ref().and_then(|pattern| pattern.captures(line));
    let found =
        parts.and_then(|parts| Some((parts.name("value")?, !parts["quote"].is_empty(), text(&parts["policy"]))));
    let (old, is_quoted, policy) =
        found.ok_or("a marker must follow a line's only value, as in `image: nginx # {…}`")?;
    let (other, name, part) = match policy.split(':').collect::<Vec<_>>()[..] {
        [other, name] => (other, name, ""),
        [other, name, part @ ("tag" | "name" | "digest")] => (other, name, part),
        _ => {
            return Err(format!("write {policy:?} as NAMESPACE:NAME, with :tag, :name or :digest after it for a part"));
        }
    };
    let converted = images.get(&format!("{other}:{name}"));
    if converted.is_none() && other != namespace {
        return Err(format!("{policy} is not in the Repository's namespace"));
    }
    let Some(Image { name, tag, digest }) =
        converted.or(images.get(name)).ok_or_else(|| format!("there is no ImagePolicy {name}"))?
    else {
        return Ok(None);
    };
    let new = match part {
        "tag" => tag.clone(),
        "name" => name.clone(),
        "digest" => digest.clone(),
        // Flux writes no digest, and adding one would restart the Pods.
        _ if converted.is_some() && !old.as_bytes().contains(&b'@') => format!("{name}:{tag}"),
        _ => format!("{name}:{tag}@{digest}"),
    };
    if old.as_bytes() == new.as_bytes() {
        return Ok(None);
    }
    // Without quotes, the tag 1.20 would be the number 1.2.
    let stays_text = read_documents("", format!("key: {new}").as_bytes())
        .is_ok_and(|all| all.iter().any(|one| one.value["key"] == new));
    let written = if is_quoted || stays_text { new.clone() } else { format!("\"{new}\"") };
    Ok(Some((
        [&line[..old.start()], written.as_bytes(), &line[old.end()..]].concat(),
        format!("{} -> {new}", text(old.as_bytes())),
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn updated(text: &str) -> (String, Vec<String>) {
        let image = Image { name: "r.example/api".into(), tag: "1.20".into(), digest: "sha256:ab".into() };
        let images = Images::from([("api".into(), Some(image)), ("unready".into(), None)]);
        let marked = |text: &str| text.replace('<', "# {\"$imagepolicy\": \"").replace('>', "\"}");
        let Update { content, changes, problems } = update("a.yaml", marked(text).as_bytes(), "shop", &images);
        assert_eq!(changes.is_empty(), content == marked(text).as_bytes());
        let again = update("a.yaml", &content, "shop", &images);
        assert!(again.changes.is_empty() && again.content == content);
        (String::from_utf8(content).unwrap().replace("# {\"$imagepolicy\": \"", "<").replace("\"}", ">"), problems)
    }

    #[test]
    fn only_the_marked_values_change() {
        for (before, after) in [
            (
                "\u{feff}a: ü\r\n- image:\told:1  <shop:api> note\r\nb: 1",
                "\u{feff}a: ü\r\n- image:\tr.example/api:1.20@sha256:ab  <shop:api> note\r\nb: 1",
            ),
            ("tag: v1 <shop:api:tag>", "tag: \"1.20\" <shop:api:tag>"),
            ("tag: &tag '' <shop:api:tag>", "tag: &tag '1.20' <shop:api:tag>"),
            ("  - \"old\" <shop:api:name>\n", "  - \"r.example/api\" <shop:api:name>\n"),
            ("digest: x <shop:api:digest>", "digest: sha256:ab <shop:api:digest>"),
            (
                "# image: old <shop:api>\nimage: old <shop:unready>",
                "# image: old <shop:api>\nimage: old <shop:unready>",
            ),
        ] {
            assert_eq!(updated(before), (after.to_owned(), Vec::new()));
        }
    }

    #[test]
    fn a_marker_that_cannot_be_followed_is_named() {
        for (line, words) in [
            ("image: old <bank:api>", "not in the Repository's namespace"),
            ("image: old <shop:apy>", "no ImagePolicy apy"),
            ("image: old <shop:api:version>", ":tag, :name or :digest"),
            ("image: {name: old} <shop:api>", "only value"),
            ("image: *alias <shop:api>", "only value"),
            ("text: a - b <shop:api>", "only value"),
            ("- \"echo image: old\" <shop:api>", "only value"),
        ] {
            let (text, problems) = updated(&format!("a: 1\n{line}"));
            assert!(
                text.ends_with(line) && problems[0].starts_with("a.yaml:2: ") && problems[0].contains(words),
                "{problems:?}"
            );
        }
    }
}
