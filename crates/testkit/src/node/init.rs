//! Process 1 of the cluster: starts the components, keeps them running, and reaps orphans.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::process::{Pid, Signal, WaitOptions};

use super::cgroups::Cgroups;
use super::components::{self, CONTAINERD_SOCKET};
use super::credentials::{INNER_KUBECONFIG, INNER_PORT};
use super::{PROGRAMS, Programs, images, isolation, relay, send_report};
use crate::cluster::api::Api;
use crate::cluster::folder::Folder;
use crate::cluster::pods::{NODE_ADDRESS, POD_PORT};
use crate::cluster::webhook::WEBHOOK_PORT;
use crate::process::{stdout_given, stdout_of};
use crate::programs::Program;
use crate::wait::{PATIENCE, wait_until};

pub(super) fn run(folder: &Folder) -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    match start(folder) {
        Ok((mut init, port)) => {
            send_report(std::io::stdout(), Ok(port))?;
            init.keep_running()
        }
        Err(error) => send_report(std::io::stdout(), Err(error)),
    }
}

fn start(folder: &Folder) -> Result<(Init, u16)> {
    let mut programs: Programs = serde_json::from_slice(&Folder::read(&folder.file(PROGRAMS))?)?;
    let outside = TcpListener::bind("127.0.0.1:0")?;
    let port = outside.local_addr()?.port();

    // A program may load libraries from beside its `bin` folder.
    for path in programs.values_mut() {
        *path = path.parent().unwrap_or(path).canonicalize()?.join(path.file_name().unwrap_or_default());
    }
    let packages = programs.values().filter_map(|path| path.parent()?.parent());
    isolation::private_mounts(&packages.chain([folder.0.as_path()]).collect::<Vec<_>>())?;
    Cgroups::of(folder)?.enter()?;
    isolation::private_network(&programs[&Program::Busybox])?;
    relay::start(outside, INNER_PORT);
    relay::start_outward(("127.0.0.1", WEBHOOK_PORT), folder.webhook_socket())?;
    relay::start_outward((NODE_ADDRESS, POD_PORT), folder.pod_socket())?;

    std::env::set_current_dir(&folder.0)?;
    components::write_configuration(&programs)?;
    let mut init =
        Init { folder: folder.clone(), search_path: search_path(&programs)?, programs, running: BTreeMap::new() };
    init.bring_up()?;
    Ok((init, port))
}

/// containerd looks for its shim and runc on PATH, and the kubelet for `mount` and `umount`.
fn search_path(programs: &Programs) -> Result<OsString> {
    let links = Path::new("/run/bin");
    fs::create_dir(links)?;
    let shim = programs[&Program::Containerd].with_file_name("containerd-shim-runc-v2");
    for program in [&programs[&Program::Runc], &shim] {
        std::os::unix::fs::symlink(program, links.join(program.file_name().unwrap_or_default()))?;
    }
    Ok(std::env::join_paths([
        links,
        Path::new("/usr/sbin"),
        Path::new("/usr/bin"),
        Path::new("/sbin"),
        Path::new("/bin"),
    ])?)
}

struct Init {
    folder: Folder,
    programs: Programs,
    search_path: OsString,
    /// Every component that was started, with its process unless that has ended.
    running: BTreeMap<Program, Option<Pid>>,
}

impl Init {
    fn bring_up(&mut self) -> Result<()> {
        let api = Api::new(&self.folder, &self.folder.file(INNER_KUBECONFIG))?;
        for component in [Program::Etcd, Program::Containerd, Program::ApiServer] {
            self.spawn(component)?;
        }
        let images = images::archive(&self.programs[&Program::Busybox])?;
        let mut import = self.import(Path::new("-"));
        self.wait_for(Program::Containerd, || {
            stdout_given(&mut import, &images).map_err(|error| format!("{error:#}"))
        })?;
        self.wait_for(Program::ApiServer, || api.probe("/readyz"))?;

        for component in [Program::ControllerManager, Program::Scheduler, Program::Kubelet] {
            self.spawn(component)?;
        }
        self.wait_for(Program::ControllerManager, || api.probe("/api/v1/namespaces/default/serviceaccounts/default"))?;
        self.wait_for(Program::Kubelet, || {
            let node = api.probe("/api/v1/nodes/node")?;
            let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
            let ready = conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
            let taints = &node["spec"]["taints"];
            if ready && taints.is_null() { Ok(()) } else { Err(format!("{} {taints}", node["status"]["conditions"])) }
        })
    }

    fn import(&self, archive: &Path) -> Command {
        let mut import = Command::new(self.programs[&Program::Containerd].with_file_name("ctr"));
        import.args(["--address", CONTAINERD_SOCKET, "--namespace", "k8s.io", "images", "import"]).arg(archive);
        import
    }

    /// Not in a thread, where [`Self::reap`] would take the exit status away.
    fn load_images(&self) -> Result<()> {
        let archive = self.folder.images_to_load();
        if archive.exists() {
            let error = stdout_of(&mut self.import(&archive)).err().map(|error| format!("{error:#}"));
            fs::write(self.folder.image_error(), error.unwrap_or_default())?;
            fs::remove_file(archive)?;
        }
        Ok(())
    }

    /// Waits for `check` to pass, but no longer once a component has ended.
    fn wait_for<T>(&mut self, component: Program, mut check: impl FnMut() -> Result<T, String>) -> Result<()> {
        let ended = wait_until(&format!("{} is ready", component.name()), PATIENCE, || match self.reap().first() {
            Some(&ended) => Ok(Some(ended)),
            None => check().map(|_| None),
        });
        let (culprit, problem) = match ended {
            Ok(None) => return Ok(()),
            Ok(Some(ended)) => (ended, format!("{} ended", ended.name())),
            Err(timeout) => (component, timeout.to_string()),
        };
        // The folder is about to be removed, so the error carries the evidence.
        let log = String::from_utf8_lossy(&Folder::read(&self.log(culprit))?).into_owned();
        // A Go program prints its stacks after the line that says why it ends.
        let lines: Vec<_> = log.lines().take_while(|line| !line.starts_with("goroutine ")).collect();
        Err(anyhow!("{problem}. Its log ends with:\n{}", lines[lines.len().saturating_sub(15)..].join("\n")))
    }

    fn keep_running(&mut self) -> Result<()> {
        loop {
            std::thread::sleep(Duration::from_millis(200));
            self.load_images()?;
            let stop_api_server = self.folder.api_server_stop().exists();
            if stop_api_server && let Some(&Some(pid)) = self.running.get(&Program::ApiServer) {
                rustix::process::kill_process(pid, Signal::KILL)?;
            }
            for component in self.reap() {
                if component == Program::ApiServer && stop_api_server {
                    let _ = fs::remove_file(self.folder.api_server_running());
                } else {
                    eprintln!("starting {} again", component.name());
                    self.spawn(component)?;
                }
            }
        }
    }

    /// Collects every child that has ended, and returns the components that have no process.
    fn reap(&mut self) -> Vec<Program> {
        while let Ok(Some((ended, _))) = rustix::process::wait(WaitOptions::NOHANG) {
            for process in self.running.values_mut() {
                process.take_if(|pid| *pid == ended);
            }
        }
        self.running.iter().filter(|(_, process)| process.is_none()).map(|(&component, _)| component).collect()
    }

    fn spawn(&mut self, component: Program) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log(component))?;
        let mut command = Command::new(&self.programs[&component]);
        command.args(components::arguments(component)).env("PATH", &self.search_path);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        self.running.insert(component, Some(Pid::from_child(&child)));
        if component == Program::ApiServer {
            fs::write(self.folder.api_server_running(), "")?;
        }
        Ok(())
    }

    fn log(&self, component: Program) -> PathBuf {
        self.folder.file(&format!("log/{}.log", component.name()))
    }
}
