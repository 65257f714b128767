//! The troubleshooting page.

use super::scenario;

const PAGE: &str = include_str!("../../../../../docs/guides/troubleshooting.md");

#[test]
fn the_troubleshooting_page_has_a_row_for_every_reason() {
    let scenarios = scenario::all();
    // The scenarios add the reasons that are made up from a kind, or that are a Pod's own.
    let seen = scenarios.iter().map(scenario::Scenario::reason).filter(|seen| !ksync_api::reason::ALL.contains(seen));
    let reasons = ksync_diagnosis::reason::ALL.iter().copied().chain(seen);
    let first_cells: String = PAGE.lines().filter_map(|line| line.split('|').nth(1)).collect();
    let absent: Vec<&str> = reasons.filter(|reason| !first_cells.contains(&format!("`{reason}`"))).collect();
    assert_eq!(absent, [""; 0]);
}

#[test]
fn the_manual_has_a_row_for_every_reason_of_a_condition_or_an_event() {
    let pages = [PAGE, include_str!("../../../../../docs/concepts/sources.md")].concat();
    let first_cells: String = pages.lines().filter_map(|line| line.split('|').nth(1)).collect();
    let reasons = ksync_api::reason::ALL.iter().filter(|reason| !first_cells.contains(&format!("`{reason}`")));
    assert_eq!(reasons.copied().collect::<Vec<_>>(), [""; 0]);
}
