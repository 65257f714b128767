//! `ksync` on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, Output};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use ksync_testkit::eventually;

use super::{Fixture, Run};

pub(crate) struct Terminal {
    command: Command,
    process: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Fixture<'_> {
    /// Starts `ksync ARGS` with a terminal as its stdin, stdout and stderr.
    pub(crate) fn on_terminal(&self, user: &str, args: &str) -> Terminal {
        let (keyboard, device) = open_terminal();
        let mut command = self.command_as(user, args);
        command.env("TERM", "xterm").stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap());
        let process = command.stderr(device).spawn().unwrap();
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut source, sink) = (keyboard.try_clone().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        // A fresh command, because the first one holds the device open and the reader would never see its end.
        Terminal { command: self.command_as(user, args), process, keyboard, screen, reader }
    }
}

impl Terminal {
    /// Waits until `text` has been shown, and returns all that has been, colours included.
    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) -> String {
        eventually(&format!("the terminal shows {text:?}"), || {
            let screen = String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned();
            if screen.contains(text) { Ok(screen) } else { Err(screen) }
        })
    }

    /// Types a line and waits for the command to end. The screen, without colours, counts as its stdout.
    pub(crate) fn answer(mut self, line: &str) -> Run {
        writeln!(self.keyboard, "{line}").unwrap();
        let status = self.process.wait().unwrap();
        self.reader.join().unwrap();
        let stdout = anstream::adapter::strip_bytes(&self.screen.lock().unwrap()).into_vec();
        Run::ended(&self.command, Output { status, stdout, stderr: Vec::new() })
    }
}

/// Both ends. They are opened with close-on-exec, or another test's child would inherit them and hold them open.
#[allow(unsafe_code)]
fn open_terminal() -> (File, File) {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    let open = |path: &str| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap();
    let keyboard = open("/dev/ptmx");
    let mut name = [0u8; 64];
    // SAFETY: the descriptor is open, and the buffer is as long as stated.
    let failed = unsafe {
        libc::unlockpt(keyboard.as_raw_fd()) != 0
            || libc::ptsname_r(keyboard.as_raw_fd(), name.as_mut_ptr().cast(), name.len()) != 0
    };
    assert!(!failed, "cannot open a terminal: {}", std::io::Error::last_os_error());
    let device = open(std::ffi::CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap());
    (keyboard, device)
}
