//! What a container's command says about whether it ends. This reads words, and is no shell.

use serde_json::Value;

use crate::json::Json;
use crate::words::mentions;

const ENDLESS: [&str; 5] = ["sleep infinity", "sleep inf", "tail -f", "while true", "while :"];
const WAYS_OUT: [&str; 10] =
    ["break", "exit", "timeout", "kill", "--pid", " & ", " &\n", "grep -q", "grep -m", "head "];
const COMPARISONS: [&str; 6] = [" -lt ", " -le ", " -gt ", " -ge ", " -eq ", " -ne "];
const COUNTERS: [&str; 5] = ["$((", "let ", "expr ", "date +", "seconds"];
const KEYWORDS: [&str; 5] = ["do", "then", "else", "(", "{"];

/// A container's command and arguments as one text, without comments and without what it only prints.
pub(crate) struct Script(String);

impl Script {
    pub(crate) fn of(container: &Value) -> Self {
        let words = container["command"].list().iter().chain(container["args"].list());
        Self(words.map(|word| code(word.text())).collect::<Vec<_>>().join(" "))
    }

    pub(crate) fn mentions(&self, phrases: &[&str]) -> bool {
        mentions(&self.0, phrases)
    }

    pub(crate) fn never_ends(&self) -> bool {
        self.mentions(&ENDLESS) && !self.mentions(&WAYS_OUT)
    }

    /// Whether it tries for a while, and then goes on. If it fails instead, that is diagnosed when it does.
    pub(crate) fn gives_up(&self) -> bool {
        let start = ["until ", "while "].iter().filter_map(|word| self.0.find(word)).min();
        let (before, from_loop) = self.0.split_at(start.unwrap_or(self.0.len()));
        let condition =
            from_loop.split_inclusive([' ', '\n']).take_while(|word| word.trim() != "do").collect::<String>();
        let counts = self.mentions(&COUNTERS)
            && (mentions(&condition, &COMPARISONS) || self.mentions(&COMPARISONS) && self.mentions(&["break", "exit"]));
        let is_bounded = counts
            || start.is_none() && self.mentions(&["for "])
            || mentions(before, &["timeout "]) && self.mentions(&["|| true", "|| :", "; true"]);
        is_bounded && !self.mentions(&["exit 1"])
    }
}

fn code(script: &str) -> String {
    let (mut code, mut command, mut quote) = (String::new(), String::new(), None);
    let mut letters = script.chars().chain(['\n']).peekable();
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (None | Some('"'), '\\') => command.extend(letters.next()),
            (Some(open), _) if open == letter => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None, '#') if command.chars().next_back().is_none_or(char::is_whitespace) => {
                while letters.next_if(|next| *next != '\n').is_some() {}
            }
            (None, '\n' | ';' | '&' | '|') => {
                let program = command.split_whitespace().find(|word| !KEYWORDS.contains(word));
                code += if matches!(program, Some("echo" | "printf")) { " " } else { &command };
                code.push(letter);
                command.clear();
            }
            _ => command.push(letter),
        }
    }
    (code + &command).trim_end_matches('\n').to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shell(text: &str) -> Script {
        Script::of(&json!({"command": ["sh", "-c"], "args": [text]}))
    }

    #[test]
    fn comments_and_printed_text_are_no_commands() {
        for text in [
            "sleep 150 # tail -f /dev/null",
            "echo \"hint: cd /x; tail -f log; sleep infinity\"; sleep 150",
            "if true; then echo tail -f log; fi",
            "tail -f log | grep -q done",
            "tail -f log & migrate",
        ] {
            assert!(!shell(text).never_ends(), "{text}");
        }
        for text in
            ["echo 'no exit #1'; tail -f log", "# it's up\nwhile true; do echo ${#x}; done", "x=${#y}; sleep inf"]
        {
            assert!(shell(text).never_ends(), "{text}");
        }
        assert!(Script::of(&json!({"command": ["tail", "-f", "/dev/null"]})).never_ends());
    }

    #[test]
    fn a_loop_with_a_bound_gives_up_unless_it_then_fails() {
        for text in [
            "for i in 1 2 3; do nc -z db 5432 && break; sleep 20; done; echo going on",
            "n=0; while [ $n -lt 6 ]; do nc -z db 5432 && exit 0; n=$((n+1)); done",
            "until nc -z db 5432 || [ $n -ge 6 ]; do n=$((n+1)); done",
            "n=0; until nc -z db 5432; do n=$((n+1)); [ $n -eq 12 ] && break; sleep 5; done",
            "timeout 150 sh -c \"until nc -z db 5432; do sleep 5; done\" || true",
        ] {
            assert!(shell(text).gives_up(), "{text}");
        }
        for text in [
            "until nc -z db 5432; do echo waiting for db; done",
            "for i in 1 2 3; do nc -z db 5432 && exit 0; done; exit 1",
            "nc -z db 5432 # for a while",
            "until nc -z db 5432; do n=$((n+1)); [ $n -gt 3 ] && echo still waiting; sleep 5; done",
            "until [ $(status db) -eq 200 ]; do sleep 5; done",
            "until timeout 2 true && nc -z db 5432; do sleep 5; done; true",
        ] {
            assert!(!shell(text).gives_up(), "{text}");
        }
    }
}
