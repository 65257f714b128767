//! Files that the real `sops` has encrypted.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_render::Request;
use ksync_source::SecretEntries;
use ksync_testkit::programs::Program;
use serde_json::json;

use crate::{CHART, Files, assert_fails, config_map, objects, render};

pub(crate) const SECRET: &str = "# comment
kind: Secret
apiVersion: v1
metadata: {name: db, labels: {tier: 'on'}}
stringData:
  z: hunter22 # beside
  empty: ''
  lines: |
    one
    twö
extra:
  list:
  # inside
  - {n1: 7, f: 1.5, t: true, nothing: null}
  - [2001-12-14T21:59:43Z, text]
";

pub(crate) struct Vault {
    pub(crate) files: Files,
    key: String,
}

impl Vault {
    pub(crate) fn new(plain: &[(&str, &str)]) -> Self {
        let files = Files::new(plain);
        Self { key: String::from_utf8(files.run(Program::AgeKeygen, "--")).unwrap(), files }
    }

    /// `flags` ends with the file.
    pub(crate) fn encrypt(&self, flags: &str) -> &Self {
        let recipient = self.key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
        self.files.run(Program::Sops, &format!("--encrypt --in-place --age {recipient} {flags}"));
        self
    }

    pub(crate) fn request(&self, path: &str) -> Request {
        let secret = SecretEntries::new("keys", [("team.agekey".to_owned(), self.key.clone().into_bytes())]);
        Request { decryption: Some(secret), ..self.files.request(path) }
    }
}

#[test]
fn a_manifest_comes_back_as_it_was_however_much_of_it_is_encrypted() {
    let two = format!("{SECRET}---\n{}", config_map("a", "x"));
    let expected = objects(&Files::new(&[("a.yaml", &two)]).render("").unwrap());
    for flags in ["", "--encrypted-regex=^stringData$ ", "--encrypted-regex=^z$ --mac-only-encrypted "] {
        let vault = Vault::new(&[("a.yaml", &two)]);
        let rendered = render(&vault.encrypt(&format!("{flags}a.yaml")).request("")).unwrap();
        assert_eq!(objects(&rendered), expected, "{flags}");
        assert_eq!(rendered.secrets.redact("the Secret has hunter22"), "the Secret has [redacted]");
    }
    let vault = Vault::new(&[("a.json", &expected[0].to_string())]);
    assert_eq!(objects(&render(&vault.encrypt("a.json").request("")).unwrap()), expected[..1]);
}

#[test]
fn a_file_that_was_changed_without_sops_fails_its_mac_check() {
    let vault = Vault::new(&[("a.yaml", SECRET)]);
    vault.encrypt("--encrypted-regex=^stringData$ a.yaml");
    let text = fs::read_to_string(vault.files.path().join("a.yaml")).unwrap();
    let without_entry = text.lines().filter(|line| !line.contains("lines: ENC")).collect::<Vec<_>>().join("\n");
    for changed in [text.replace("name: db", "name: other"), text.replace(" z: ", " moved: "), without_entry] {
        vault.files.write("a.yaml", changed);
        assert_fails(render(&vault.request("")), "a.yaml fails its MAC check");
    }
}

#[test]
fn without_the_right_key_nothing_encrypted_comes_out() {
    let vault = Vault::new(&[("some/a.yaml", SECRET), ("all/a.yaml", SECRET), ("made/a.env", "A=hunter22\n")]);
    vault.encrypt("--encrypted-regex=^stringData$ some/a.yaml").encrypt("all/a.yaml").encrypt("made/a.env");
    vault.files.write("made/kustomization.yaml", "secretGenerator: [{name: a, envs: [a.env]}]");
    vault.files.write("built/kustomization.yaml", "resources: [../some/a.yaml]");
    let all = fs::read_to_string(vault.files.path().join("all/a.yaml")).unwrap();
    vault.files.write("cut/a.yaml", all.split_once("\nsops:").unwrap().0);
    for path in ["some", "all", "made", "built", "cut"] {
        assert_fails(vault.files.render(path), "is still encrypted with SOPS. Set spec.decryption");
    }
    let stranger = Request { decryption: Vault::new(&[]).request("").decryption, ..vault.request("some") };
    assert_fails(render(&stranger), "some/a.yaml is encrypted for age1");
}

#[test]
fn kustomize_gets_resources_and_generator_files_decrypted() {
    let kustomization = "{namePrefix: p-, resources: [a.yaml], secretGenerator: [{name: made, envs: [a.env], files: [key.bin, conf.yaml]}]}";
    let vault = Vault::new(&[
        ("kustomization.yaml", kustomization),
        ("a.yaml", SECRET),
        ("a.env", "# comment\nA=one=1\nB=two\n"),
        ("conf.yaml", "z: [1, {a: 'on'}]\na: {}\n"),
    ]);
    vault.files.write("key.bin", [0, 159, 146, 150]);
    let plain = objects(&vault.files.render("").unwrap());
    let decrypted = objects(
        &render(&vault.encrypt("a.yaml").encrypt("a.env").encrypt("key.bin").encrypt("conf.yaml").request("")).unwrap(),
    );
    assert_eq!(decrypted[0], plain[0]);
    for key in ["A", "B", "key.bin"] {
        assert_eq!(decrypted[1]["data"][key], plain[1]["data"][key].as_str().unwrap());
    }
    let conf = BASE64.decode(decrypted[1]["data"]["conf.yaml"].as_str().unwrap()).unwrap();
    assert_eq!(ksync_manifest::read_documents("", &conf).unwrap()[0].value, json!({"z": [1, {"a": "on"}], "a": {}}));
}

#[test]
fn helm_gets_values_files_decrypted() {
    let template = config_map("a", "{{ .Values.db.password }}-{{ len .Values }}");
    let vault = Vault::new(&[
        ("app/Chart.yaml", CHART),
        ("app/templates/a.yaml", &template),
        ("v.yaml", "db: {password: hunter22}"),
    ]);
    let mut request = vault.encrypt("v.yaml").request("app");
    request.render.helm = serde_json::from_value(json!({"valuesFiles": ["v.yaml"]})).unwrap();
    let rendered = render(&request).unwrap();
    assert_eq!(objects(&rendered)[0]["data"]["value"], "hunter22-1");
    assert_eq!(rendered.secrets.redact("hunter22-1, hunter22-2"), "[redacted], [redacted]-2");
    assert_fails(render(&Request { decryption: None, ..request }), "v.yaml is still encrypted");
}

#[test]
fn a_charts_own_encrypted_values_are_refused_unless_they_are_a_values_file_too() {
    let template = config_map("a", "{{ .Values.password | quote }}");
    let vault =
        Vault::new(&[("Chart.yaml", CHART), ("templates/a.yaml", &template), ("values.yaml", "password: hunter22")]);
    let mut request = vault.encrypt("values.yaml").request("");
    assert_fails(render(&request), "values.yaml is encrypted with SOPS, but a chart's own values are not decrypted");
    request.render.helm = serde_json::from_value(json!({"valuesFiles": ["values.yaml"]})).unwrap();
    assert_eq!(objects(&render(&request).unwrap())[0]["data"]["value"], "hunter22");

    vault.files.write("parent/Chart.yaml", CHART).run(Program::Helm, "package . --destination parent/charts");
    assert_fails(render(&vault.request("parent")), "parent/charts/web-1.0.0.tgz/values.yaml is encrypted");
}

#[test]
fn a_file_may_end_with_a_separator() {
    let vault =
        Vault::new(&[("app/a.yaml", &format!("{SECRET}---\n")), ("kustomization.yaml", "resources: [app/a.yaml]")]);
    vault.encrypt("app/a.yaml");
    for path in ["app", ""] {
        assert_eq!(objects(&render(&vault.request(path)).unwrap())[0]["stringData"]["z"], "hunter22");
    }
    assert_fails(vault.files.render("app"), "is still encrypted");
}

#[test]
fn a_file_comes_back_in_its_own_format_whatever_its_name() {
    let files = [
        ("env.enc", "A=1\n", "dotenv"),
        ("whole.yaml", "a: 1 # kept\n", "binary"),
        ("data.json", "{\n  \"data\": \"a\"\n}\n", "json"),
        ("json.enc", "{\n  \"a\": 1\n}\n", "json"),
        ("yaml.enc", "\"data\": \"a\"\n", "yaml"),
    ];
    let kustomization = json!({"secretGenerator": [{"name": "all", "files": files.map(|(name, ..)| name)}]});
    let vault = Vault::new(&[("kustomization.yaml", &kustomization.to_string())]);
    for (name, content, format) in files {
        vault.files.write(name, content);
        vault.encrypt(&format!("--input-type={format} --output-type={format} {name}"));
    }
    let secret = objects(&render(&vault.request("")).unwrap()).remove(0);
    for (name, content, _) in files {
        assert_eq!(secret["data"][name], BASE64.encode(content), "{name}");
    }
}

#[test]
fn files_that_were_joined_decrypt_and_an_ssh_key_works() {
    let files = Files::new(&[("a.yaml", SECRET), ("b.yaml", &config_map("b", "x"))]);
    let keygen = ksync_testkit::programs::path_of(Program::Sshd).with_file_name("ssh-keygen");
    let made = std::process::Command::new(keygen)
        .args(["-q", "-t", "ed25519", "-N", "", "-f", "key"])
        .current_dir(files.path())
        .status();
    assert!(made.unwrap().success());
    let read = |name: &str| fs::read_to_string(files.path().join(name)).unwrap();
    let expected = objects(&files.render("").unwrap());
    files.write("rules", json!({"creation_rules": [{"age": read("key.pub").trim()}]}).to_string());
    let [first, second] =
        ["a.yaml", "b.yaml"].map(|name| files.run(Program::Sops, &format!("--config rules --encrypt {name}")));
    files.write("app/all.yaml", [first, b"---\n".into(), second].concat());
    let decryption = Some(SecretEntries::new("keys", [("ssh.agekey".to_owned(), read("key").into_bytes())]));
    assert_eq!(objects(&render(&Request { decryption, ..files.request("app") }).unwrap()), expected);
}

#[test]
fn an_application_from_flux_gets_the_bytes_that_sops_writes() {
    let texts = [
        "",
        "plain text",
        "yes",
        "12",
        "1e3",
        "0x1F",
        "null",
        "~",
        "a: b",
        "a:b",
        "a #b",
        "a#b",
        "#a",
        "- a",
        "-a",
        "*a",
        "it's",
        "'a'",
        "\"a\"",
        " a",
        "a ",
        "a\tb",
        "a\\b",
        "2024-01-15",
        "12:30",
        "twö",
        "🔑",
        "<a&b>",
        "{a}",
        "a,b",
        "one\ntwo",
        "one\n\ntwo\n",
        "one\n\n",
        "one \ntwo",
        "https://example.com/?a=b",
    ];
    let nested = json!({"list": [{"z": [1, [true, null]], "a": {"b": 1.5, "lines": "a\nb\n"}}, "a\nb", {}, []], "on": texts[..]});
    let values = format!("# first\n# second\nzone: a\nnested:\n  # inner\n  all: {nested}\n---\nnext: 1\n");
    let files = [
        ("values.yaml", &*values),
        ("values.json", &format!(r#"{{"zone": "a", "nested": {nested}}}"#)),
        ("values.env", "# first\nB=1\n# second\nA=a b\n"),
    ];
    let kustomization = json!({"secretGenerator": [{"name": "all", "files": files.map(|(name, _)| name)}]});
    let vault = Vault::new(&[&files[..], &[("kustomization.yaml", &kustomization.to_string())]].concat());
    files.iter().for_each(|(name, _)| _ = vault.encrypt(name));
    let request = crate::with_settings(vault.request(""), json!({"convertedFrom": {"tool": "flux"}}));
    let secret = objects(&render(&request).unwrap()).remove(0);
    for (name, _) in files {
        let mut sops = std::process::Command::new(ksync_testkit::programs::path_of(Program::Sops));
        let theirs = sops.env("SOPS_AGE_KEY", &vault.key).arg("--decrypt").arg(vault.files.path().join(name));
        let ours = BASE64.decode(secret["data"][name].as_str().unwrap().replace('\n', "")).unwrap();
        assert_eq!(String::from_utf8(ours), String::from_utf8(theirs.output().unwrap().stdout), "{name}");
    }
}
