//! Who calls whom: the addresses in a Pod's variables and commands, and in the ConfigMaps that it reads.

use std::collections::BTreeMap;

use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use super::table::SERVICE;
use super::{Link, Need, containers, links, pod_spec_path, pod_template, reference};
use crate::addresses::{self, Address};
use crate::json::Json;

const MOST_CALLS: usize = 60;
const LONGEST_VALUE: usize = 64 << 10;
/// Two-part names with these ends are on the internet, or are files.
const NO_NAMESPACES: [&str; 22] = [
    "com", "org", "net", "io", "co", "ai", "sh", "me", "de", "uk", "cn", "local", "internal", "example", "lan",
    "cloud", "info", "yaml", "json", "conf", "xml", "js",
];

#[derive(Clone, Debug)]
pub(crate) struct Call<'a> {
    pub(crate) address: Address,
    pub(crate) container: &'a str,
    /// In the caller. Empty if only a log names the address.
    pub(crate) field: String,
    /// The ConfigMap that the field leads to, and the field in that.
    pub(crate) config: Option<(&'a Object, String)>,
    /// Whether the variable is set twice, so that this value hides another.
    pub(crate) is_set_twice: bool,
    /// `field` and `config` of the port, if that has a variable of its own.
    pub(crate) port_setting: Option<(String, Option<(&'a Object, String)>)>,
}

/// The Service that an address would reach.
#[derive(Clone, Debug)]
pub(crate) struct Callee {
    pub(crate) service: ObjectId,
    /// Whether the address names one Pod behind it.
    pub(crate) is_member: bool,
    /// Whether the address can only be that of a Service.
    pub(crate) is_certain: bool,
}

impl Call<'_> {
    /// `home` is the caller's namespace.
    pub(crate) fn callee(&self, home: &str) -> Option<Callee> {
        let labels: Vec<_> = self.address.host.split('.').collect();
        let svc = labels.iter().position(|label| *label == "svc");
        let is_ordinal = |pod: &str| pod.rsplit_once('-').is_some_and(|(_, ordinal)| ordinal.parse::<u16>().is_ok());
        let (namespace, name, is_member, is_certain) = match labels[..svc.unwrap_or(labels.len())] {
            [name] if svc.is_none() => (home, name, false, true),
            [pod, name] if svc.is_none() && is_ordinal(pod) => (home, name, true, false),
            [name, namespace] if svc.is_some() || !NO_NAMESPACES.contains(&namespace) => {
                (namespace, name, false, svc.is_some() || namespace == home)
            }
            [_, name, namespace] if svc.is_some() || namespace == home => (namespace, name, true, true),
            _ => return None,
        };
        let is_certain = is_certain && self.address.is_certain;
        // Every namespace may call the API server.
        ((namespace, name) != ("default", "kubernetes")).then(|| Callee {
            service: ObjectId::from(&reference(SERVICE, namespace, name)),
            is_member,
            is_certain,
        })
    }

    /// The same call, with the place where its port is set.
    pub(crate) fn at_its_port(&self) -> Self {
        let (field, config) = self.port_setting.clone().unwrap_or_else(|| (self.field.clone(), self.config.clone()));
        Self { field, config, ..self.clone() }
    }

    /// `db:5432`
    pub(crate) fn written(&self) -> String {
        let Address { host, port, .. } = &self.address;
        port.map_or_else(|| host.clone(), |port| format!("{host}:{port}"))
    }
}

struct Setting<'a> {
    value: &'a str,
    field: String,
    config: Option<(&'a Object, String)>,
    is_set_twice: bool,
}

/// `config` gives a ConfigMap, if that is known.
pub(crate) fn calls<'a>(caller: &'a Object, config: &mut impl FnMut(&ObjectId) -> Option<&'a Object>) -> Vec<Call<'a>> {
    let (Some(path), spec) = (pod_spec_path(&caller.group_kind()), &pod_template(caller)["spec"]) else {
        return Vec::new();
    };
    let read = links(caller).into_iter().filter(|link| link.target.kind == "ConfigMap" && !link.is_given_to_all());
    let maps: Vec<_> = read.filter_map(|link| Some((config(&link.id())?, link))).collect();
    let mut found = Vec::new();
    for (place, container) in containers(spec) {
        let (name, place) = (container["name"].text(), format!("{path}.{place}"));
        let settings = variables(container, &place, &maps);
        let expanded = |text: &str| {
            let known = settings.iter().filter(|(name, _)| text.contains('$') && text.contains(name.as_str()));
            known.fold(text.to_owned(), |text, (name, setting)| {
                [format!("$({name})"), format!("${{{name}}}")].iter().fold(text, |text, use_| {
                    text.replace(use_, &setting.value[..setting.value.floor_char_boundary(256)])
                })
            })
        };
        let call = |address, field: &str, config: &Option<_>| Call {
            address,
            container: name,
            field: field.to_owned(),
            config: config.clone(),
            is_set_twice: false,
            port_setting: None,
        };
        for (variable, setting) in &settings {
            let stem = variable.trim_end_matches("NAME").strip_suffix("HOST");
            let beside = stem.and_then(|stem| settings.get(&format!("{stem}PORT")));
            for mut address in addresses::in_setting(variable, &expanded(setting.value)) {
                let beside = beside.filter(|_| address.port.is_none());
                address.port = address.port.or_else(|| beside?.value.parse().ok());
                let port_setting = beside.map(|port| (port.field.clone(), port.config.clone()));
                let is_set_twice = setting.is_set_twice;
                found.push(Call { is_set_twice, port_setting, ..call(address, &setting.field, &setting.config) });
            }
        }
        let mut add = |addresses: Vec<Address>, field: &str, config: &Option<_>| {
            found.extend(addresses.into_iter().map(|address| call(address, field, config)));
        };
        for list in ["command", "args"] {
            let script = container[list].list().iter().map(Json::text).collect::<Vec<_>>().join(" ");
            add(
                addresses::in_command(&expanded(&script[..script.floor_char_boundary(LONGEST_VALUE)])),
                &format!("{place}.{list}"),
                &None,
            );
        }
        let is_mounted = |link: &Link<'_>| {
            link.need == Need::Mount
                && container["volumeMounts"].list().iter().any(|mount| mount["name"] == link.volume())
        };
        for (map, link) in maps.iter().filter(|(_, link)| is_mounted(link)) {
            let is_shown = |key: &str| link.keys().next().is_none() || link.keys().any(|own| own == key);
            for (key, text) in entries(map).filter(|(key, _)| is_shown(key)) {
                let addresses =
                    if key.ends_with(".sh") { addresses::in_command(text) } else { addresses::in_file(text) };
                add(addresses, &link.field, &Some((*map, key_field(key))));
            }
        }
    }
    let aliases: Vec<_> =
        spec["hostAliases"].list().iter().flat_map(|alias| alias["hostnames"].list()).map(Json::text).collect();
    found.retain(|call| !aliases.contains(&&*call.address.host) && spec["hostname"] != *call.address.host);
    found.truncate(MOST_CALLS);
    found
}

/// As the container gets them: a later value replaces an earlier one.
fn variables<'a>(container: &'a Value, place: &str, maps: &[(&'a Object, Link<'a>)]) -> BTreeMap<String, Setting<'a>> {
    let own = || maps.iter().filter(|(_, link)| link.need == Need::Environment && container["name"] == link.container);
    let from_map = |map: &'a Object, link: &Link<'_>, key: &str, value| Setting {
        value,
        field: link.field.clone(),
        config: Some((map, key_field(key))),
        is_set_twice: false,
    };
    let mut settings = BTreeMap::new();
    for (map, link) in own().filter(|(_, link)| link.holder["key"].is_null()) {
        settings.extend(entries(map).map(|(key, value)| (key.to_owned(), from_map(map, link, key, value))));
    }
    let env = container["env"].list();
    for (index, variable) in env.iter().enumerate() {
        let (name, source) = (variable["name"].text(), &variable["valueFrom"]["configMapKeyRef"]);
        let mapped = own()
            .find(|(_, link)| link.holder == source)
            .map(|(map, link)| from_map(map, link, source["key"].text(), map["data"][source["key"].text()].text()));
        let setting = mapped.unwrap_or_else(|| Setting {
            value: variable["value"].text(),
            field: format!("{place}.env[name={name}].value"),
            config: None,
            is_set_twice: false,
        });
        let is_set_twice = env[..index].iter().any(|earlier| earlier["name"] == name && earlier != variable);
        settings.insert(name.to_owned(), Setting { is_set_twice, ..setting });
    }
    settings.retain(|_, setting| !setting.value.is_empty() && setting.value.len() <= LONGEST_VALUE);
    settings
}

fn entries(map: &Object) -> impl Iterator<Item = (&str, &str)> {
    map["data"].entries().map(|(key, value)| (key, value.text())).filter(|(_, text)| text.len() <= LONGEST_VALUE)
}

/// As a plan writes it.
fn key_field(key: &str) -> String {
    if key.contains('.') { format!("data[{key:?}]") } else { format!("data.{key}") }
}
