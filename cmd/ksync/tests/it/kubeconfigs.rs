//! Kubeconfigs and API servers that kubectl works with.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;

use ksync_testkit::Fault;
use ksync_testkit::programs::{Program, search_path};
use ksync_testkit::servers::Listener;
use tempfile::NamedTempFile;

use crate::support::*;

/// The cluster's kubeconfig, with `user` in place of its own and `cluster` merged into its address.
fn kubeconfig(f: &Fixture, user: Option<Value>, cluster: &[(&str, String)]) -> NamedTempFile {
    let mut config = f.kubectl("config view --raw --minify --flatten -o json").ok().json();
    cluster.iter().for_each(|(key, value)| config["clusters"][0]["cluster"][key] = json!(value));
    user.into_iter().for_each(|user| config["users"][0]["user"] = user);
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

fn apps(f: &Fixture, kubeconfig: &NamedTempFile) -> Command {
    ksync_command(&format!("apps -n {} --kubeconfig {}", f.ns, kubeconfig.path().display()))
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let (f, token) = (Fixture::without_controller("token-file"), NamedTempFile::new().unwrap());
    std::fs::write(&token, format!("{}\n", f.kubectl("create token default").ok().stdout.trim())).unwrap();
    let config = kubeconfig(&f, Some(json!({"tokenFile": token.path()})), &[]);
    Run::of(&mut apps(&f, &config)).exits(2).notes(&format!("User \"{}\" cannot list", f.user_of("default")));
}

#[test]
fn a_socks_proxy_is_used_and_the_environments_proxy_is_not_used_for_loopback() {
    let f = Fixture::without_controller("proxies");
    let (ports, asked) = std::sync::mpsc::channel();
    let socks = Listener::start(move |mut client| {
        let (mut greeting, mut request) = ([0; 3], [0; 10]);
        client.read_exact(&mut greeting)?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut request)?;
        let port = u16::from_be_bytes([request[8], request[9]]);
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        ports.send(port)?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Both)));
        Ok(std::io::copy(&mut server, &mut client).map(drop)?)
    });
    Run::of(&mut apps(&f, &kubeconfig(&f, None, &[("proxy-url", format!("socks5://{}", socks.address()))]))).ok();
    assert!(asked.try_recv().is_ok());

    let dead = Listener::start(|_| Ok(()));
    let config = kubeconfig(&f, None, &[]);
    Run::of(
        apps(&f, &config)
            .env_remove("NO_PROXY")
            .env_remove("no_proxy")
            .env("HTTPS_PROXY", format!("http://{}", dead.address())),
    )
    .ok();
}

#[test]
fn a_group_whose_discovery_fails_hides_no_other() {
    let f = Fixture::without_controller("failing-group");

    let template = config_map("a", "is-{{ len .Capabilities.APIVersions | empty }}");
    f.git
        .write("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}")
        .write("web/templates/a.yaml", template);
    let proxy = f.cluster.fault_proxy("admin");
    for code in [401, 403, 500] {
        proxy.inject(&["/apis/policy/v1"], Fault::Refuse(code, "it is broken"));
        let args = format!(
            "plan --local {}/web -n {} --kubeconfig {}",
            f.git.path().display(),
            f.ns,
            proxy.kubeconfig().display()
        );
        Run::of(ksync_command(&args).env("PATH", search_path(Program::RENDER).unwrap())).ok().says("ConfigMap/a");
        assert!(proxy.hits() > 0);
    }
}
