//! The flags in a Deployment of the controller or of the console.

use anyhow::Result;
use ksync_manifest::Object;
use serde_json::Value;

use crate::exit::hinted;

/// ksync's own, among any that were added.
pub(super) fn container(deployment: &Object) -> &Value {
    let mut all = deployment.items("/spec/template/spec/containers").iter();
    all.find(|one| one["name"] == "manager" || one["name"] == "console").unwrap_or(&Value::Null)
}

/// A mistyped flag would crash the Pod, and later upgrades would keep it.
pub(crate) fn check<Flags: clap::Args + clap::FromArgMatches>(subcommand: &str, flags: &[String]) -> Result<Flags> {
    let command = clap::Command::new("ksync").no_binary_name(true).disable_help_flag(true);
    let parsed = Flags::augment_args(command).try_get_matches_from(flags);
    parsed.and_then(|matches| Flags::from_arg_matches(&matches)).map_err(|error| {
        let error = error.to_string();
        let problem = Vec::from_iter(error.lines().take_while(|line| !line.is_empty()).map(str::trim)).join(" ");
        let message = format!("the {subcommand} would not start: {}", problem.trim_start_matches("error: "));
        hinted(message, format!("`ksync {subcommand} --help` lists its flags"))
    })
}

/// The value of a flag, which is empty for a bare switch.
pub(crate) fn flag<'a>(deployment: &'a Object, name: &str) -> Option<&'a str> {
    let mut words = words_of(deployment).skip_while(|word| name_of(word) != name);
    let inline = words.next()?.split_once('=').map(|(_, value)| value);
    Some(inline.or(words.next().filter(|word| !word.starts_with('-'))).unwrap_or_default())
}

pub(super) fn words_of(deployment: &Object) -> impl Iterator<Item = &str> {
    container(deployment)["args"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub(super) fn flags_of(deployment: &Object) -> Vec<Vec<String>> {
    grouped(words_of(deployment))
}

/// Each flag with the words that follow it.
pub(super) fn grouped<'a>(words: impl Iterator<Item = &'a str>) -> Vec<Vec<String>> {
    let words: Vec<_> = words.map(str::to_owned).collect();
    words.chunk_by(|_, next| !next.starts_with('-')).map(<[String]>::to_vec).collect()
}

fn name_of(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// A flag keeps its place, so that the same settings give the same Pods.
pub(super) fn overridden(base: Vec<Vec<String>>, mut newer: Vec<Vec<String>>) -> Vec<Vec<String>> {
    let mut merged: Vec<Vec<String>> = Vec::new();
    let mut replaced = Vec::new();
    for flag in base {
        let name = name_of(&flag[0]).to_owned();
        let replacements: Vec<_> = newer.extract_if(.., |other| name_of(&other[0]) == name).collect();
        if !replacements.is_empty() {
            merged.extend(replacements);
            replaced.push(name);
        } else if !replaced.contains(&name) {
            merged.push(flag);
        }
    }
    merged.extend(newer);
    merged
}

pub(crate) fn remove(deployment: &mut Object, name: &str) {
    let kept = flags_of(deployment).into_iter().filter(|flag| name_of(&flag[0]) != name);
    deployment.value_mut()["spec"]["template"]["spec"]["containers"][0]["args"] = kept.flatten().collect();
}
