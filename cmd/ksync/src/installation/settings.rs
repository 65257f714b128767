//! The controller's Deployment: the manifest, then what was chosen before, then what is chosen now.

use anyhow::Result;
use ksync_manifest::Object;
use serde_json::{Value, json};

use super::VERSION;
use super::flags::{container, flags_of, grouped, overridden};
use crate::exit::hinted;

/// Set by the build of a release, to the image that is published with it.
const RELEASED_IMAGE: Option<&str> = option_env!("KSYNC_RELEASED_IMAGE");

#[derive(clap::Args, Debug, Default)]
#[group(id = "settings", multiple = true)]
pub(crate) struct Settings {
    /// The controller's image [default: this release's; built from source, the name that `cargo xtask image` gives]
    #[arg(long, value_name = "NAME:TAG", value_parser = one_word)]
    image: Option<String>,
    /// A Secret in kuvryn-sync-system to pull the image with; can be repeated
    #[arg(long, value_name = "NAME", value_parser = one_word)]
    image_pull_secret: Vec<String>,
    /// How many Pods to run; one is the leader, and the others are on standby [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    replicas: Option<u16>,
    /// Flags for `ksync controller`
    #[arg(last = true, value_name = "CONTROLLER FLAG")]
    pub(crate) flags: Vec<String>,
}

pub(super) fn one_word(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty() && !text.contains(char::is_whitespace);
    is_word.then(|| text.to_owned()).ok_or("it must be one word")
}

impl Settings {
    pub(crate) fn write(&self, deployment: &mut Object, live: Option<&Object>) -> Result<()> {
        let image = self.image(deployment, live)?;
        let mut args = flags_of(deployment);
        if let Some(live) = live {
            keep_tuning(deployment, live);
            args = overridden(args, flags_of(live));
        }
        let args = overridden(args, grouped(self.flags.iter().map(String::as_str)));
        let spec = &mut deployment.value_mut()["spec"];
        if let Some(replicas) = self.replicas {
            spec["replicas"] = json!(replicas);
        }
        let pod = &mut spec["template"]["spec"];
        if !self.image_pull_secret.is_empty() {
            pod["imagePullSecrets"] = self.image_pull_secret.iter().map(|name| json!({"name": name})).collect();
        }
        pod["containers"][0]["image"] = json!(image);
        pod["containers"][0]["args"] = json!(args.concat());
        Ok(())
    }

    fn image(&self, manifest: &Object, live: Option<&Object>) -> Result<String> {
        let default = RELEASED_IMAGE.unwrap_or(image_of(manifest));
        let chosen = match (&self.image, live) {
            (Some(image), _) => image,
            (None, Some(live)) if live.label("app.kubernetes.io/version") == Some(VERSION) => image_of(live),
            // A mirror may not have the new version, and a cluster that uses one may reach nothing else.
            (None, Some(live)) if repository(image_of(live)) != repository(default) => {
                return Err(hinted(
                    format!("the controller runs {}, so its image for {VERSION} is not known", image_of(live)),
                    format!("name it, as in --image {}:{VERSION}", repository(image_of(live))),
                ));
            }
            (None, _) => default,
        };
        Ok(chosen.to_owned())
    }
}

pub(crate) fn image_of(deployment: &Object) -> &str {
    container(deployment)["image"].as_str().unwrap_or_default()
}

fn repository(image: &str) -> &str {
    ksync_manifest::ImageRef::split(image).name
}

/// The fields that the manifest sets and that an operator may well have changed. An apply keeps all others by itself.
pub(super) fn keep_tuning(deployment: &mut Object, live: &Object) {
    let keep = |place: &mut Value, key: &str, from: &Value| {
        if !from[key].is_null() {
            place[key] = from[key].clone();
        }
    };
    let spec = &mut deployment.value_mut()["spec"];
    keep(spec, "replicas", &live["spec"]);
    let pod = &mut spec["template"]["spec"];
    keep(pod, "imagePullSecrets", &live["spec"]["template"]["spec"]);
    for key in ["resources", "imagePullPolicy"] {
        keep(&mut pod["containers"][0], key, container(live));
    }
    if let Some(volume) = live
        .items("/spec/template/spec/volumes")
        .iter()
        .find(|volume| volume["name"] == "tmp" && pod["volumes"][0]["name"] == "tmp")
    {
        pod["volumes"][0] = volume.clone();
    }
}

#[cfg(test)]
mod tests {
    use super::super::flags::{flag, words_of};
    use super::*;

    fn deployment(settings: &Settings, live: Option<&Object>) -> Result<Object> {
        let mut deployment = super::super::controller().unwrap().pop().unwrap();
        settings.write(&mut deployment, live).map(|()| deployment)
    }

    fn flags(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn installing_again_keeps_what_was_chosen_or_tuned() {
        let chosen = Settings {
            image: Some("registry.example.com/ksync:mine".into()),
            image_pull_secret: flags("pull"),
            replicas: Some(3),
            flags: flags("--log-format json --drift-resync-interval=1m"),
        };
        let mut live = deployment(&chosen, None).unwrap();
        let pod = &mut live.value_mut()["spec"]["template"]["spec"];
        pod["containers"][0]["resources"] = json!({"limits": {"memory": "8Gi"}});
        pod["volumes"][0]["emptyDir"]["sizeLimit"] = json!("1Gi");
        assert_eq!(deployment(&Settings::default(), Some(&live)).unwrap().value(), live.value());

        let changed = Settings { flags: flags("--log-format=text"), ..Settings::default() };
        let changed = deployment(&changed, Some(&live)).unwrap();
        let values = ["--log-format", "--drift-resync-interval", "--leader-elect", "--shard"];
        assert_eq!(values.map(|name| flag(&changed, name)), [Some("text"), Some("1m"), Some(""), None]);
        assert_eq!(flag(&live, "--log-format"), Some("json"));
        assert!(!words_of(&changed).any(|word| word == "json"));
    }

    #[test]
    fn an_upgrade_takes_the_new_image_unless_the_old_one_came_from_elsewhere() {
        let default = image_of(&deployment(&Settings::default(), None).unwrap()).to_owned();
        let upgraded = |image: &str| {
            let mut live = deployment(&Settings { image: Some(image.into()), ..Settings::default() }, None).unwrap();
            live.set(&["metadata", "labels", "app.kubernetes.io/version"], "0.0.1");
            deployment(&Settings::default(), Some(&live))
        };
        assert_eq!(image_of(&upgraded(&format!("{}:0.0.1", repository(&default))).unwrap()), default);
        assert!(upgraded("mirror:5000/ksync").unwrap_err().to_string().contains("runs mirror:5000/ksync"));
    }

    #[test]
    fn a_repository_is_an_image_without_its_tag_and_digest() {
        for image in
            ["host:5000/ksync", "host:5000/ksync:1", "host:5000/ksync:1@sha256:ab", "host:5000/ksync@sha256:ab"]
        {
            assert_eq!(repository(image), "host:5000/ksync");
        }
    }
}
