//! Runs Go templates with Sprig. The confined Helm is the engine.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ksync_api::reason;
use ksync_manifest::read_documents;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::programs::{Program, Run, unwritable};
use crate::{Renderer, Result, render_failed};

const CHART: &str = "{apiVersion: v2, name: set, version: 1.0.0}";
/// In base64, the texts pass Helm's own YAML parser and its removal of `<no value>` unchanged.
const MAIN: &str = r#"{{- $input := .Files.Get "input.json" | fromJson }}
{{- range $input.jobs }}
{{- $text := include (print "template-" (index . 0)) (index $input.parameters (int (index . 1))) }}
{{ printf "text-%v-%v" (index . 0) (index . 1) }}: "{{ b64enc $text }}"
{{- end }}
"#;
/// Argo CD has this function and `slugify`, and Helm has neither.
const NORMALIZE: &str =
    r#"{{ define "normalize" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}"#;

/// Each pattern is tested.
#[allow(clippy::unwrap_used)]
static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r#"(?s)\{\{(?:"(?:[^"\\]|\\.)*"|`[^`]*`|.)*?\}\}"#,
        r#"(?s)"(?:[^"\\]|\\.)*"|`[^`]*`|[.$]\w+|\b(normalize|slugify(?:\s+(\d{1,3})(?:\s+(true|false))?)?)\b"#,
        r#"(?s).*(?:executing "[^"]*" |parse error (?:at|in) \([^)]*\): |execution error at \([^)]*\): |:\d+(?::\d+)?: )"#,
    ]
    .map(|pattern| Regex::new(pattern).unwrap())
});

impl Renderer {
    /// One text for each job, which is an index into `texts` and one into `parameters`. The inner error is a template's.
    pub fn go_templates(
        &self,
        texts: &[&str],
        parameters: &[&Value],
        jobs: &[(usize, usize)],
    ) -> Result<std::result::Result<Vec<String>, String>> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let (scratch, mut helpers) = (self.sandbox.scratch(false)?, BTreeSet::from([NORMALIZE.to_owned()]));
        let write = |path: &str, text: &str| scratch.write(&format!("set/{path}"), text.as_bytes()).map_err(unwritable);
        for (index, text) in texts.iter().enumerate() {
            let text = with_helpers(text, &mut helpers);
            write(
                &format!("templates/_{index}.tpl"),
                &format!(r#"{{{{ define "template-{index}" }}}}{text}{{{{ end }}}}"#),
            )?;
        }
        write("templates/_helpers.tpl", &String::from_iter(helpers))?;
        write("templates/main.yaml", MAIN)?;
        write("input.json", &json!({"parameters": parameters, "jobs": jobs}).to_string())?;
        write("Chart.yaml", CHART)?;
        let arguments = ["template", "./set"].map(str::to_owned).into();
        let run = Run { program: Program::Helm, arguments, input: &[], scratch: &scratch, writable: None, port: None };
        let printed = match self.sandbox.with_slot(|| self.sandbox.run(&run)) {
            Err(failure) if failure.reason == reason::RENDER_FAILED && failure.message.contains("Error: ") => {
                return Ok(Err(explain(&failure.message)));
            }
            printed => printed?,
        };
        let documents = read_documents("", &printed).map_err(render_failed)?;
        let text = |(text, one): &(usize, usize)| {
            let encoded = documents.first()?.value[format!("text-{text}-{one}")].as_str()?;
            Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).ok()?).into_owned())
        };
        Ok(jobs.iter().map(text).collect::<Option<_>>().ok_or_else(|| "it has an `end` too many".to_owned()))
    }
}

/// Turns each call of `normalize` or `slugify` into one of a named template, which it adds to `helpers`.
fn with_helpers(text: &str, helpers: &mut BTreeSet<String>) -> String {
    let [action, call, _] = &*PATTERNS;
    let mut replace = |found: &Captures<'_>| match found.get(1).map(|function| function.as_str()) {
        None => found[0].to_owned(),
        Some("normalize") => r#"include "normalize""#.to_owned(),
        Some(_) => {
            let length = found.get(2).map_or("50", |length| length.as_str());
            let keeps_words = found.get(3).is_none_or(|flag| flag.as_str() == "true");
            let (name, slug) =
                (format!("slugify-{length}-{keeps_words}"), r#"regexReplaceAll "[-.]+" (include "normalize" .) "-""#);
            let whole_words =
                if keeps_words { format!(r#"regexFind "^.{{0,{length}}}(-|$)" $slug"#) } else { r#""""#.to_owned() };
            helpers.insert(format!(
                r#"{{{{ define "{name}" }}}}{{{{ $slug := {slug} }}}}{{{{ {whole_words} | default (trunc {length} $slug) | trimAll "-" }}}}{{{{ end }}}}"#
            ));
            format!(r#"include "{name}""#)
        }
    };
    action
        .replace_all(text, |action: &Captures<'_>| call.replace_all(&action[0], &mut replace).into_owned())
        .into_owned()
}

/// What Go says, without the places in the chart that the user has never seen.
fn explain(stderr: &str) -> String {
    let message =
        stderr.split("Use --debug").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    PATTERNS[2].replace(&message, "").into_owned()
}
