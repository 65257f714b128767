//! Input that would take too much, or reach too far.

use std::io::Read;
use std::time::Duration;

use ksync_api::reason;
use ksync_render::{Limits, Programs, Renderer};
use ksync_testkit::programs::{Program, search_path};

use crate::{CHART, Files, assert_fails, config_map, renderer};

fn chart(template: &str) -> Files {
    Files::new(&[("Chart.yaml", CHART), ("templates/a.yaml", template)])
}

#[test]
fn a_template_is_stopped_at_each_limit() {
    let endless = "{{ $all := until 9999 }}{{ range $all }}{{ range $all }}{{ range $all }}{{ end }}{{ end }}{{ end }}";
    let doubling = "{{ $text := \"x\" }}{{ range until 40 }}{{ $text = print $text $text }}{{ end }}";
    let usual = Limits::default();
    for (template, limits, words) in [
        (endless, Limits { helm_cpu: Duration::from_secs(1), ..usual }, "helm was stopped"),
        (doubling, Limits { memory_bytes: 300 << 20, ..usual }, "more than 300 MiB of memory"),
        (
            &config_map("a", "{{ repeat 3000000 \"x\" }}"),
            Limits { output_bytes: 1 << 20, ..usual },
            "wrote more than 1 MiB",
        ),
    ] {
        assert_fails(renderer(limits).render(&chart(template).request(""), None), words);
    }
}

#[test]
fn an_archive_bomb_is_refused_before_helm_sees_it() {
    let mut header = tar::Header::new_gnu();
    header.set_size(1 << 40);
    let mut packer = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    packer.append_data(&mut header, "bomb/zeros", std::io::repeat(0).take(4096)).unwrap();
    let files = chart("");
    files.write("charts/bomb.tgz", packer.into_inner().unwrap().finish().unwrap());
    assert_fails(files.render(""), "charts/bomb.tgz is not a usable chart archive: it unpacks to more than 100 MiB");
}

#[test]
fn a_link_that_leaves_the_repository_fails_only_the_applications_that_read_it() {
    let files = Files::new(&[
        ("good/a.yaml", &config_map("a", "x")),
        ("plain/README.md", ""),
        ("built/kustomization.yaml", "resources: [a.yaml]"),
        ("chart/Chart.yaml", CHART),
        ("chart/templates/NOTES.txt", ""),
        ("reserved/.kuvryn-sync-checkout", ""),
        ("round/README.md", ""),
    ]);
    files.link("out", "../outside").link("round/again", ".");
    files.link("plain/a.yaml", "../out").link("built/a.yaml", "../out").link("chart/templates/a.yaml", "../../out");
    for path in ["plain", "built", "chart"] {
        assert_fails(files.render(path), "a.yaml leads through a symbolic link to a place outside the repository");
    }
    assert_fails(files.render("reserved"), "reserved name");
    assert_fails(files.render("round"), "folders deep");
    assert_eq!(files.render("good").unwrap().manifests.len(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn helm_reaches_no_other_file_and_no_server() {
    use ksync_testkit::servers::{Reply, WebServer};

    let (server, outside, files) =
        (WebServer::http(|_| Reply::ok("{}")), Files::new(&[("schema.json", "{}")]), chart(""));
    for address in [format!("file://{}/schema.json", outside.path().display()), format!("{}/schema.json", server.url())]
    {
        files.write("values.schema.json", serde_json::json!({"$ref": address}).to_string());
        assert_fails(
            files.render(""),
            if address.starts_with("file") { "permission denied" } else { "nothing is downloaded" },
        );
        assert!(server.requests().is_empty());
        // Outside the sandbox, the same chart works.
        files.run(Program::Helm, "template .");
    }
}

#[test]
fn a_missing_program_is_named_with_the_way_to_get_it() {
    let renderer = Renderer::new(
        &std::env::temp_dir(),
        Programs { search_path: Some("".into()), ..Programs::default() },
        Limits::default(),
    );
    assert_fails(renderer.render(&chart("").request(""), None), "helm is not on ksync's PATH. Install it: https://");
    let files = Files::new(&[("kustomization.yaml", "resources: []")]);
    assert_fails(renderer.render(&files.request(""), None), "kustomize is not on ksync's PATH. Install it: https://");
}

#[test]
fn only_a_failure_that_the_application_has_caused_is_cached() {
    let (machine, files) = (Files::new(&[("scratch", "a file in the way")]), chart("{{ fail \"its own fault\" }}"));
    files.write("built/kustomization.yaml", "configMapGenerator: [{name: a}]");
    let programs = Programs {
        search_path: Some(search_path(&[Program::Helm, Program::Kustomize]).unwrap()),
        ..Programs::default()
    };
    let renderer = Renderer::new(&machine.path().join("scratch"), programs, Limits::default());
    let render = |path| renderer.render(&files.request(path), None);
    for path in ["", "built"] {
        assert_eq!(render(path).unwrap_err().reason, reason::RENDERER_UNAVAILABLE);
    }
    std::fs::remove_file(machine.path().join("scratch")).unwrap();
    render("built").unwrap();
    assert_fails(render(""), "its own fault");
    assert_fails(render(""), "its own fault");
    assert_eq!(renderer.counts().fresh, 4);
}
