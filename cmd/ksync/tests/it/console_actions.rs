//! Acting from the console, and reading logs there.

use ksync_testkit::Browser;

use crate::support::*;

/// The value of a form's hidden field.
pub(crate) fn field<'a>(page: &'a str, name: &str) -> &'a str {
    let rest = page.split_once(&format!(r#"name="{name}" value=""#)).unwrap_or_else(|| panic!("no {name} in {page}")).1;
    rest.split('"').next().unwrap()
}

#[test]
fn a_local_console_acts_only_with_its_flag_and_only_on_the_plan_that_it_has_shown() {
    let f = Fixture::new("console-act");
    let first = f.commit("Add", &[("web/a.yaml", &config_map("settings", "1"))]);
    f.app("web", json!({}));
    f.wait_phase("web", &first, Phase::AwaitingApproval);
    let [reader, actor] =
        ["console", "console --allow-actions"].map(|args| Console::start(f.command_as("admin", args)));
    let app = format!("apps/{}/web", f.ns);
    let approval = |console: &Console, commit: &str| {
        let page = f.wait("the plan shows", || {
            let page = console.get(&format!("{app}/plan"));
            if page.contains(&commit[..7]) && page.contains(r#"value="approve""#) { Ok(page) } else { Err(page) }
        });
        let plan = page.split_once(r#"id="approval""#).unwrap().1;
        ["form", "action", "revision", "digest"].map(|name| format!("{name}={}", field(plan, name))).join("&")
    };
    assert_contains(&reader.get(&app), "--allow-actions");
    assert_contains(&reader.post(&app, "", &approval(&reader, &first)), " 405 ");

    let seen = approval(&actor, &first);
    assert_contains(&actor.post(&app, "", &seen.replace("form=", "form=0")), " 403 ");
    assert_contains(&actor.post(&app, "Sec-Fetch-Site: cross-site\r\n", &seen), " 403 ");
    assert_contains(&actor.post(&app, "", &format!("{seen}0")), "The plan has changed since you saw it");
    let second = f.commit("Change", &[("web/a.yaml", &config_map("settings", "2"))]);
    f.wait_phase("web", &second, Phase::AwaitingApproval);
    assert_contains(&actor.post(&app, "", &seen), " 409 ");
    assert!(f.ns.get("configmap/settings").is_none());

    assert_contains(&actor.post(&app, "", &approval(&actor, &second)), " 303 ");
    f.wait_ready("web", &second);
    assert_eq!(f.value("settings"), "2");

    let mut browser = Browser::start();
    actor.show(&mut browser, &app);
    browser.evaluate("document.querySelector('#actions [value=suspend] ~ button').focus()").unwrap();
    let third = f.commit("Change", &[("web/a.yaml", &config_map("settings", "3"))]);
    f.wait_phase("web", &third, Phase::AwaitingApproval);
    f.ksync("sync web --yes").ok();
    browser.wait_text("#actions", "Roll back");
    assert_eq!(browser.evaluate("document.activeElement.textContent"), Ok(json!("Suspend")));
}

#[test]
fn a_failure_is_retried_and_a_pods_logs_are_shown_as_text() {
    let f = Fixture::new("console-logs");
    let hook = job("check", "exit 1", json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}}));
    let failing = f.commit("Add", &[("hooked/a.yaml", &(hook + &config_map("settings", "1")))]);
    f.app("hooked", automatic());
    f.wait_phase("hooked", &failing, Phase::Failed);
    // Its first run crashes, and its second goes on writing.
    let script = "[ -e /state/ran ] || { touch /state/ran; echo '<b>first run'; exit 1; }; n=0; while :; do n=$((n+1)); echo line $n; sleep 1; done";
    let pod = json!({"spec": {"template": {"spec": {"volumes": [{"name": "state", "emptyDir": {}}]}}}});
    let container =
        json!({"command": ["sh", "-c", script], "volumeMounts": [{"name": "state", "mountPath": "/state"}]});
    f.commit("Add", &[("web/a.yaml", &deployment_with("web", pod, container))]);
    f.app("web", automatic());

    let (console, mut browser) = (Console::start(f.command_as("admin", "console --allow-actions")), Browser::start());
    console.show(&mut browser, &format!("apps/{}/hooked", f.ns));
    browser.activate("#actions button", "Retry");
    browser.wait_text("#done", "another attempt");
    f.wait("the retry is recorded", || {
        let trail = f.ksync("audit hooked").stdout;
        trail.lines().find(|line| line.contains("Retry") && line.contains("admin")).map(drop).ok_or(trail.clone())
    });

    console.show(&mut browser, &format!("apps/{}/web", f.ns));
    browser.activate(".node", "Pod/web-");
    browser.activate("#inspector a", "Logs");
    let lines = browser.wait_text("[data-connection=live] #log", "line 1").lines().count();
    browser.wait_text("#log", &format!("line {}", lines + 1));
    browser.activate("nav a", "Previous run");
    browser.wait_text("#log", "<b>first run");
    assert_eq!(browser.complaints(), [""; 0]);
}
