//! A notice as Microsoft Teams and Discord get it.

use ksync_plan::cut;
use serde_json::{Value, json};

use crate::{Notice, fenced};

/// Teams takes 28 KB in all.
const LONGEST_IN_TEAMS: usize = 2000;
/// Discord takes 4,096 characters in a description.
const LONGEST_IN_DISCORD: usize = 3900;

/// An Adaptive Card, which is what a workflow takes. Unlike a TextBlock, a TextRun is not read as Markdown.
pub(crate) fn teams(notice: &Notice, link: Option<String>) -> Value {
    let block = |text: &str, weight: &str| {
        // A TextRun does fill in {{DATE(…)}}.
        let run = json!({"type": "TextRun", "text": cut(text, LONGEST_IN_TEAMS).replace("{{", "{\u{200b}{"), "weight": weight});
        json!({"type": "RichTextBlock", "inlines": [run]})
    };
    let text = cut(&notice.text(), 4 * LONGEST_IN_TEAMS);
    let lines = text.lines().filter(|line| !line.is_empty()).map(|line| block(line, "Default"));
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": Vec::from_iter([block(&notice.title(), "Bolder")].into_iter().chain(lines)),
        "actions": Vec::from_iter(link.map(|url| json!({"type": "Action.OpenUrl", "title": "Open in the console", "url": url}))),
    });
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

pub(crate) fn discord(notice: &Notice, link: Option<String>) -> Value {
    let inside = fenced(&notice.text());
    let description = if inside.len() > LONGEST_IN_DISCORD {
        cut(&inside, LONGEST_IN_DISCORD).trim_end_matches('`').to_owned() + "\n```"
    } else {
        inside
    };
    let mut embed = json!({"title": notice.title(), "description": description});
    link.into_iter().for_each(|link| embed["url"] = link.into());
    json!({"embeds": [embed], "allowed_mentions": {"parse": []}})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slack::tests::message;

    #[test]
    fn text_from_the_cluster_stays_text_and_fits() {
        for text in ["``` [a](https://a.example) @everyone {{DATE(2017-02-14T06:08:39Z)}}", &"`é".repeat(9000)] {
            let notice = Notice::of(&message(text));
            let (teams, discord) = (teams(&notice, None), discord(&notice, Some("https://console.example/".into())));
            let blocks = teams["attachments"][0]["content"]["body"].as_array().unwrap();
            assert!(blocks.iter().all(|block| block["inlines"][0]["type"] == "TextRun"));
            assert!(teams.to_string().len() < 28_000 && !teams.to_string().contains("{{DATE"));
            let description = discord["embeds"][0]["description"].as_str().unwrap();
            assert_eq!(description.matches("```").count(), 2, "{description}");
            assert!(description.chars().count() <= 4096 && discord["allowed_mentions"]["parse"] == json!([]));
        }
    }
}
