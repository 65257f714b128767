//! A message as Slack gets it.

use ksync_api::NotificationEvent;
use ksync_plan::cut;
use serde_json::{Value, json};

use crate::Notice;

/// Slack takes 3,000 characters in a section.
const LONGEST_SECTION: usize = 2900;

/// Only what is made of object names is formatted. `text` is for previews and for servers that know no blocks.
pub(crate) fn body(notice: &Notice, link: Option<String>) -> Value {
    let emoji = match notice.message.event {
        _ if notice.is_resolved => "white_check_mark",
        NotificationEvent::AwaitingApproval => "hourglass_flowing_sand",
        NotificationEvent::Healthy => "white_check_mark",
        NotificationEvent::Failed => "x",
        NotificationEvent::RolledBack => "rewind",
        NotificationEvent::Degraded | NotificationEvent::Drifted => "warning",
    };
    let section = |text: &String| cut(&Vec::from_iter(text.lines().map(inert)).join("\n"), LONGEST_SECTION);
    let (title, paragraphs) = (inert(&notice.title()), Vec::from_iter(notice.paragraphs().iter().map(section)));
    let (command, link) = (notice.message.approve_command.as_deref().map(inert), link.as_deref().map(inert));

    let formatted = |text| json!({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}});
    let plain = |text| json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}});
    let mut blocks = vec![formatted(format!(":{emoji}: *{title}*"))];
    blocks.extend(paragraphs.iter().map(plain));
    blocks.extend(command.iter().map(|command| formatted(format!("```{command}```"))));
    blocks.extend(link.iter().map(|link| formatted(format!("<{link}|Open in the console>"))));
    let text: Vec<_> = [title].into_iter().chain(paragraphs).chain(command).chain(link).collect();
    json!({"text": text.join("\n"), "blocks": blocks, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

/// One line with no link or mention in it.
fn inert(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // Some servers find mentions in plain text too. An @ inside a word, as in an image's digest, is none.
    let mut inert = String::new();
    for character in escaped.chars() {
        let starts_mention = character == '@' && !inert.ends_with(char::is_alphanumeric);
        inert.push(if character.is_control() { ' ' } else { character });
        inert.extend(starts_mention.then_some('\u{200b}'));
    }
    inert
}

#[cfg(test)]
pub(crate) mod tests {
    use ksync_api::{Cause, PlanSummary, Time};
    use ksync_rollout::{Message, PlanOutline};

    use super::*;

    fn body(message: &Message) -> Value {
        super::body(&Notice::of(message), None)
    }

    pub(crate) fn message(text: &str) -> Message {
        let origin = json!({"commit": "0123456789".repeat(4), "path": "web/api.yaml", "line": 12, "author": text});
        let cause = Cause {
            reason: "MissingSecret".into(),
            summary: "Deployment/api → Secret/db".into(),
            message: text.into(),
            hint: text.into(),
            origin: serde_json::from_value(origin).unwrap(),
            ..Cause::default()
        };
        Message {
            id: "1".into(),
            time: Time::default(),
            event: NotificationEvent::AwaitingApproval,
            namespace: "shop".into(),
            application: "web".into(),
            revision: Some("web-1".into()),
            commit: Some("1.10.2-rc.1".into()),
            subject: text.into(),
            reason: "AwaitingApproval".into(),
            message: text.into(),
            approve_command: Some("ksync sync web -n shop --revision web-1".into()),
            causes: Vec::new(),
            repository: None,
            service_account: None,
            plan: Some(PlanOutline {
                warnings: vec![text.into()],
                digest: "d".into(),
                summary: PlanSummary::default(),
                predictions: vec![cause; 4],
            }),
        }
    }

    #[test]
    fn both_formats_carry_the_command_and_the_predictions_with_their_origin() {
        let message = message("It waits");
        let slack = body(&message);
        for part in [
            "Predicted for this plan: MissingSecret (Deployment/api → Secret/db)",
            "In git: web/api.yaml:12, since 01234567 by It waits",
            "At 1.10.2-rc.1 It waits",
            "And 1 more.",
            "ksync sync web -n shop --revision web-1",
        ] {
            assert!(["text", "blocks"].iter().all(|field| slack[field].to_string().contains(part)), "{part}: {slack}");
        }
        assert_eq!(json!(message)["plan"]["predictions"][3]["origin"]["line"], 12);
    }

    #[test]
    fn text_from_the_cluster_makes_no_mention_link_or_line_and_fits_a_section() {
        let slack = body(&message("<!channel> <@U1> <https://a.example|b> @here\n*Approve* &lt; app@sha256"));
        let inert = "&lt;!channel&gt; &lt;@\u{200b}U1&gt; &lt;https://a.example|b&gt; @\u{200b}here *Approve* &amp;lt; app@sha256";
        assert!(slack["text"].as_str().unwrap().contains(inert) && !slack.to_string().contains(['<', '>']), "{slack}");
        for slack in [slack, body(&message(&"*Approve* <→".repeat(1000))), body(&message(""))] {
            for block in slack["blocks"].as_array().unwrap() {
                let text = block["text"]["text"].as_str().unwrap();
                assert!((1..=3000).contains(&text.chars().count()));
                assert!(block["text"]["type"] == "plain_text" || !text.contains("*Approve*"));
            }
        }
    }
}
