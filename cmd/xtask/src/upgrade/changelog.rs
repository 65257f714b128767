//! The upgrade steps in `CHANGELOG.md`.

use anyhow::{Context, Result, ensure};

use super::docs::code_spans;

/// What the sections above that of `version` give a step for. A step is a list item: `` - `NAME`, `NAME`: TEXT ``.
pub(super) fn names_with_upgrade_steps(changelog: &str, version: &str) -> Result<Vec<String>> {
    let sections: Vec<_> = changelog.split("\n## ").skip(1).collect();
    let own = sections.iter().position(|section| section.split_whitespace().next() == Some(version));
    let newer = &sections[..own.with_context(|| format!("CHANGELOG.md has no heading `## {version}`"))?];
    let parts = newer.iter().flat_map(|section| section.split("\n### "));
    let steps = parts.filter_map(|part| part.strip_prefix("Upgrade steps\n"));
    let mut names = Vec::new();
    for item in steps.flat_map(|steps| steps.split("\n- ").skip(1)).filter(|item| item.starts_with('`')) {
        let (subjects, step) = item.split_once("`:").unwrap_or((item, ""));
        ensure!(!step.trim().is_empty(), "CHANGELOG.md: write a colon and what to do after {}", item.trim());
        names.extend(code_spans(subjects).map(str::to_owned));
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGELOG: &str = "# Changelog\n\n## Unreleased\n\n### Changed\n\n- `other`: It is faster.\n\n\
        ### Upgrade steps\n\n- `a --b`, `c`: Use `d`.\n- Restart `e`.\n\n\
        ## 0.2.0 (2027-01-01)\n\n### Upgrade steps\n\n- `f`: Drop it.\n\n## 0.1.0\n";

    #[test]
    fn only_the_subjects_of_steps_after_a_release_count() {
        assert_eq!(names_with_upgrade_steps(CHANGELOG, "0.1.0").unwrap(), ["a --b", "c", "f"]);
        assert_eq!(names_with_upgrade_steps(CHANGELOG, "0.2.0").unwrap(), ["a --b", "c"]);
    }

    #[test]
    fn a_name_without_a_step_and_a_release_without_a_heading_are_errors() {
        names_with_upgrade_steps(&CHANGELOG.replace(" Drop it.", ""), "0.1.0").unwrap_err();
        names_with_upgrade_steps(CHANGELOG, "0.1").unwrap_err();
    }
}
