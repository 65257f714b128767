//! The sandbox around small programs of the system.
#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ksync_sandbox::{Error, Limits, Run, Scratch, Slots, find_program, run};

const LIMITS: Limits = Limits {
    cpu_time: Duration::from_secs(60),
    wall_time: Duration::from_secs(60),
    memory_bytes: 1 << 30,
    output_bytes: 1 << 20,
};

fn scratch() -> Scratch {
    Scratch::new(&std::env::temp_dir(), false).unwrap()
}

/// The script can use only the shell's built-in commands. It can write to the folder `out`.
fn shell(scratch: &Scratch, script: &str, limits: Limits) -> Result<String, Error> {
    let (program, out) = (find_program("sh", None).unwrap(), scratch.folder("out").unwrap());
    let arguments = ["-c".to_owned(), script.to_owned()];
    let output = run(&Run {
        environment: &[],
        program: &program,
        arguments: &arguments,
        input: b"input\n",
        scratch,
        writable: Some(&out),
        folder: "",
        paths: &[],
        ports: &[],
        limits,
    });
    Ok(String::from_utf8(output?).unwrap())
}

#[test]
fn a_program_gets_its_input_and_files_but_no_environment() {
    let scratch = scratch();
    scratch.write("a/b", b"file\n").unwrap();
    let output = shell(&scratch, r#"read one; read two < a/b; echo "$one $two [$CARGO_PKG_NAME$HOME]""#, LIMITS);
    assert_eq!(output.unwrap(), "input file []\n");
}

#[test]
fn a_failure_has_the_status_and_stderr_without_the_scratch_path() {
    let error = shell(&scratch(), r#"echo "bad $PWD/a.txt" >&2; exit 3"#, LIMITS).unwrap_err();
    let is_expected =
        matches!(&error, Error::Failed { status, stderr } if status.code() == Some(3) && stderr == "bad a.txt\n");
    assert!(is_expected, "{error:?}");
}

#[test]
fn a_program_is_killed_at_the_deadline_even_if_it_closed_its_output() {
    // The test would run for an hour if only the CPU limit applied.
    let limits = Limits { wall_time: Duration::from_millis(200), cpu_time: Duration::from_secs(3600), ..LIMITS };
    for script in ["while :; do :; done", "exec >&- 2>&-; while :; do :; done"] {
        assert!(matches!(shell(&scratch(), script, limits), Err(Error::Killed)), "{script}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_at_the_cpu_limit_is_told_from_one_from_outside() {
    let limits = Limits { wall_time: Duration::from_secs(3600), cpu_time: Duration::from_secs(1), ..LIMITS };
    assert!(matches!(shell(&scratch(), "while :; do :; done", limits), Err(Error::Killed)));
    assert!(matches!(shell(&scratch(), "kill -9 $$", limits), Err(Error::KilledFromOutside)));
}

#[test]
fn output_is_limited() {
    let limits = Limits { output_bytes: 4, ..LIMITS };
    assert_eq!(shell(&scratch(), "echo abc", limits).unwrap(), "abc\n");
    assert!(matches!(shell(&scratch(), "while :; do echo abc; done", limits), Err(Error::TooMuchOutput)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_program_reads_only_its_folder_and_writes_only_where_it_may() {
    let (own, other) = (scratch(), scratch());
    other.write("file", b"text\n").unwrap();
    shell(&own, "echo text > out/file", LIMITS).unwrap();
    for script in ["echo text > file".to_owned(), format!("read text < '{}/file'", other.path().display())] {
        let error = shell(&own, &script, LIMITS).unwrap_err();
        assert!(matches!(&error, Error::Failed { stderr, .. } if stderr.contains("Permission denied")), "{error:?}");
    }
    let endless = shell(&own, "while :; do echo text; done > out/file", Limits { output_bytes: 1000, ..LIMITS });
    assert!(matches!(endless, Err(Error::TooMuchOutput)), "{endless:?}");
}

#[test]
fn only_an_executable_file_in_an_absolute_folder_is_found() {
    let scratch = scratch();
    let (folder, file) = (scratch.path(), scratch.path().join("tool"));
    scratch.write("tool", b"").unwrap();
    assert_eq!(find_program("tool", Some(folder.into())), None);
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(find_program("tool", Some(folder.into())), Some(file));

    let to_root = "../".repeat(std::env::current_dir().unwrap().components().count());
    assert_eq!(find_program("tool", Some(format!("{to_root}{}", folder.display()).into())), None);
}

#[test]
fn no_more_jobs_run_than_there_are_slots() {
    let (slots, running) = (Slots::new(2, 2), AtomicUsize::new(0));
    let job = || {
        assert!(running.fetch_add(1, Ordering::SeqCst) < 2);
        std::thread::sleep(Duration::from_millis(10));
        running.fetch_sub(1, Ordering::SeqCst);
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| slots.run(job)))));
}
