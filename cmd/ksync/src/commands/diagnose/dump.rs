//! Reads what `kubectl get -o yaml` or `kubectl cluster-info dump` has written.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use ksync_diagnosis::Dump;
use ksync_manifest::read_documents;
use serde_json::Value;

use crate::exit::hinted;

const LOG_START: &str = "==== START logs for container ";
const LOG_END: &str = "==== END logs for container ";
const LARGEST: u64 = 512 << 20;
/// `cluster-info dump` needs two levels, and a link could lead in a circle.
const DEEPEST: usize = 6;

/// The dump, and when it was written.
pub(super) fn read(path: &Path) -> Result<(Dump, Timestamp)> {
    let (mut dump, mut room) = (Dump::default(), LARGEST);
    let taken = if path == Path::new("-") {
        add(&mut dump, "stdin", std::io::stdin().lock(), &mut room)?;
        Some(Timestamp::now())
    } else {
        walk(&mut dump, path, 0, &mut room)?
    };
    if dump.objects().next().is_none() {
        return Err(hinted(
            format!("{} holds no Kubernetes objects", path.display()),
            "write them with `kubectl get -o yaml` or `kubectl cluster-info dump`",
        ));
    }
    Ok((dump, taken.unwrap_or_else(Timestamp::now)))
}

fn walk(dump: &mut Dump, path: &Path, depth: usize, room: &mut u64) -> Result<Option<Timestamp>> {
    let unreadable = || format!("cannot read {}", path.display());
    let metadata = std::fs::metadata(path).with_context(unreadable)?;
    if metadata.is_dir() {
        let mut taken = None;
        for entry in std::fs::read_dir(path).with_context(unreadable)?.filter(|_| depth < DEEPEST) {
            taken = taken.max(walk(dump, &entry.with_context(unreadable)?.path(), depth + 1, room)?);
        }
        return Ok(taken);
    }
    let has_objects =
        path.extension().is_some_and(|ending| ["json", "yaml", "yml"].iter().any(|known| ending == *known));
    if depth > 0 && !has_objects && !path.ends_with("logs.txt") {
        return Ok(None);
    }
    add(dump, &path.display().to_string(), std::fs::File::open(path).with_context(unreadable)?, room)?;
    Ok(metadata.modified().ok().and_then(|time| Timestamp::try_from(time).ok()))
}

/// The logs stand between the objects, each between two marking lines.
fn add(dump: &mut Dump, name: &str, source: impl Read, room: &mut u64) -> Result<()> {
    let mut bytes = Vec::new();
    source.take(*room + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    *room = room
        .checked_sub(bytes.len() as u64)
        .ok_or_else(|| hinted(format!("the dump is larger than {} MiB", LARGEST >> 20), "dump fewer namespaces"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut parts = text.split(LOG_START);
    let mut objects = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (title, rest) = part.split_once('\n').unwrap_or_default();
        let (log, after) = rest.split_once(LOG_END).unwrap_or((rest, ""));
        if let [container, _, _, pod, ..] = title.split(' ').collect::<Vec<_>>()[..] {
            let (namespace, pod) = pod.split_once('/').unwrap_or_default();
            dump.add_log(namespace, pod, container, log.to_owned());
        }
        // Blank lines keep the line numbers in an error right.
        objects += &"\n".repeat(log.lines().count() + 2);
        objects += after.split_once('\n').unwrap_or_default().1;
    }
    if objects.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        for document in serde_json::Deserializer::from_str(&objects).into_iter::<Value>() {
            dump.add(document.with_context(|| format!("{name} is not valid JSON"))?);
        }
    } else {
        read_documents(name, separated(&objects).as_bytes())
            .map_err(|error| anyhow!("{error}"))?
            .into_iter()
            .for_each(|document| dump.add(document.value));
    }
    Ok(())
}

/// kubectl writes no `---` before its output, so appending with `>>` joins two documents.
fn separated(yaml: &str) -> String {
    let mut has_begun = false;
    let with_separator = |line| {
        let begins = str::starts_with(line, "apiVersion:");
        let separator = if begins && has_begun { "---\n" } else { "" };
        has_begun = begins || (has_begun && !line.starts_with("---"));
        [separator, line]
    };
    yaml.split_inclusive('\n').flat_map(with_separator).collect()
}
