//! Makes a request read its folder as Argo CD or Flux would, and as its Repository says.

use std::path::Path;

use ksync_api::{ConvertedFrom, Failure, Render, RenderType, RepositorySpec, Tool, reason};
use ksync_render::{Request, Result};
use ksync_source::{Hiding, Tree, join_path};
use serde_json::json;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const SOURCE_IGNORE: &str = ".sourceignore";
/// What Flux leaves out of a git repository that has no patterns of its own.
const FLUX_DEFAULTS: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml .gitlab-ci.yml \
                             appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml \
                             .sops.yaml .flux.yaml";

/// `pin` is the commit or the digest of the files.
pub(crate) fn adapt(mut request: Request, repository: Option<&RepositorySpec>, pin: Option<&str>) -> Result<Request> {
    let (from, mut hiding) = (request.render.converted_from.clone(), Hiding::default());
    let is_whole_chart = request.path.is_empty() && request.render.helm.is_some();
    if let Some(repository) = repository {
        let files = request
            .render
            .helm
            .iter_mut()
            .flat_map(|helm| &mut helm.values_files)
            .filter(|path| !path.starts_with(ksync_api::IN_CHART));
        for path in files.chain([&mut request.path]) {
            *path = path_in(repository, path)?;
        }
        hiding.last.clone_from(&repository.ignore);
        hiding.only = repository.folders.iter().map(|folder| join_path("", folder.trim_start_matches('/'))).collect();
        // As in any packaged chart, the files of an artifact that is one are in a folder.
        if let [chart] = &hiding.only[..]
            && is_whole_chart
        {
            request.path.clone_from(chart);
        }
    }
    let tree = request.tree.clone();
    match from.as_deref() {
        Some(from) if from.tool == Tool::Argocd => {
            like_argo_cd(&mut request, from)?;
            pin.into_iter().for_each(|commit| fill_in_commit(&mut request.render, commit));
        }
        Some(from) => {
            // Flux unpacks and filters all but a packaged chart.
            let is_filtered = request.render.helm.is_none() || repository.is_none_or(|own| own.oci.is_none());
            if let Some(tree) = tree.as_ref().filter(|_| request.chart.is_none()) {
                let has_no_patterns = hiding.last.is_empty() && tree.find(SOURCE_IGNORE)?.is_none();
                hiding.first =
                    if is_filtered && has_no_patterns { FLUX_DEFAULTS.replace(' ', "\n") } else { String::new() };
                hiding.file = is_filtered.then_some(SOURCE_IGNORE);
                let commit =
                    pin.filter(|_| from.versions_chart).and_then(|pin| pin.trim_start_matches("sha256:").get(..12));
                // With values files, Flux also adds the generation of its HelmChart, which is seldom edited.
                let generation = request.render.helm.as_ref().filter(|helm| !helm.values_files.is_empty()).map(|_| "1");
                hiding.replaced =
                    versioned_chart(tree, &request.path, &Vec::from_iter(commit.into_iter().chain(generation)));
                like_flux(&mut request, tree)?;
                // Flux puts the files in place of the chart's own values.
                let defaults = join_path(&request.path, "values.yaml");
                let files = request.render.helm.as_ref().map_or(&[][..], |helm| &helm.values_files);
                if !files.is_empty() && !files.contains(&defaults) {
                    hiding.last += &format!("\n/{defaults}");
                }
            }
        }
        None => {}
    }
    let changes_files =
        hiding.file.is_some() || hiding.replaced.is_some() || !hiding.last.is_empty() || !hiding.only.is_empty();
    Ok(Request { tree: tree.map(|tree| if changes_files { tree.hiding(hiding) } else { tree }), ..request })
}

/// Where an Application's path leads among the Repository's files.
pub fn path_in(RepositorySpec { root, mount_path, .. }: &RepositorySpec, path: &str) -> Result<String> {
    if root.is_empty() && mount_path.is_empty() {
        return Ok(path.to_owned());
    }
    let [root, mount, path] = [&**root, mount_path, path].map(|path| join_path("", path.trim_start_matches('/')));
    // A folder above it holds nothing else.
    let path = if Path::new(&mount).starts_with(&path) { &mount } else { &path };
    let below = Path::new(path).strip_prefix(&mount).map_err(|_| {
        let message = format!("./{path} is outside ./{mount}, the Repository's mountPath. Correct one of them");
        Failure::new(reason::PATH_NOT_FOUND, message)
    })?;
    Ok(join_path(&root, &below.to_string_lossy()))
}

fn has_file(tree: &Tree, folder: &str, names: &[&str]) -> Result<bool> {
    names.iter().try_fold(false, |found, name| {
        Ok(found || tree.find(&join_path(folder.trim_start_matches('/'), name))?.is_some())
    })
}

fn like_flux(Request { render, path, .. }: &mut Request, tree: &Tree) -> Result<()> {
    if render.kind.is_none() && render.helm.is_none() && render.jsonnet.is_none() && render.plugin.is_none() {
        let is_kustomization = has_file(tree, path, &KUSTOMIZATIONS)?;
        render.kind = Some(if is_kustomization { RenderType::Kustomize } else { RenderType::Yaml });
        if !is_kustomization {
            render.directory.include.get_or_insert_with(|| "{*.yaml,*.yml,*Kustomization}".to_owned());
        }
    }
    Ok(())
}

/// The version is in the labels of many Pods, so another one would restart them.
fn versioned_chart(tree: &Tree, folder: &str, build: &[&str]) -> Option<(String, Vec<u8>)> {
    let file = build.first().and_then(|_| tree.file(&join_path(folder, "Chart.yaml")).ok())?;
    let mut chart = ksync_manifest::read_documents("", &tree.read(&file).ok()?).ok()?.pop()?.value;
    let version = chart["version"].as_str()?.trim_start_matches('v').split('+').next()?.to_owned();
    chart["version"] = format!("{version}+{}", build.join(".")).into();
    Some((file.path, chart.to_string().into_bytes()))
}

fn like_argo_cd(request: &mut Request, from: &ConvertedFrom) -> Result<()> {
    let name = from.name.clone().unwrap_or_else(|| request.application.1.clone());
    // To Argo CD, each render is an install.
    request.release = None;
    if let Some(tree) = request.tree.clone().filter(|_| request.chart.is_none()) {
        for file in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{name}.yaml")] {
            if let Some(file) = tree.find(&join_path(request.path.trim_start_matches('/'), &file))? {
                let (content, render) = ((&*file.path, &*tree.read(&file)?), (json!(request.render), &*request.path));
                let merged = ksync_migrate::override_source(content, render, (&name, &request.namespace));
                let render = merged.and_then(|merged| {
                    serde_json::from_value(merged).map_err(|error| format!("{}: {error}", file.path))
                });
                request.render = render.map_err(|problem| Failure::new(reason::NOT_CONVERTED, problem))?;
            }
        }
        let Render { kind, directory, plugin, helm, jsonnet, .. } = &mut request.render;
        *kind = match *kind {
            _ if plugin.is_some() => *kind,
            None if helm.is_some() => Some(RenderType::Helm),
            None if jsonnet.is_none() && has_file(&tree, &request.path, &KUSTOMIZATIONS)? => {
                Some(RenderType::Kustomize)
            }
            None if has_file(&tree, &request.path, &["Chart.yaml"])? => Some(RenderType::Helm),
            // That reads YAML too.
            None | Some(RenderType::Yaml) => Some(RenderType::Jsonnet),
            chosen => chosen,
        };
        if *kind == Some(RenderType::Jsonnet) {
            directory.recurse.get_or_insert(false);
        }
    }
    if request.chart.is_some() || request.render.kind == Some(RenderType::Helm) {
        request.render.helm.get_or_insert_default().release_name.get_or_insert(name);
    }
    Ok(())
}

fn fill_in_commit(Render { helm, jsonnet, kustomize, .. }: &mut Render, commit: &str) {
    let parameters = helm.iter_mut().flat_map(|helm| &mut helm.parameters).map(|one| &mut one.value);
    let variables =
        jsonnet.iter_mut().flat_map(|own| own.ext_vars.iter_mut().chain(&mut own.tlas)).map(|one| &mut one.value);
    let images = kustomize.images.iter_mut().flat_map(|image| image.new_name.iter_mut().chain(&mut image.new_tag));
    let labels = kustomize.labels.iter_mut().flat_map(|labels| labels.pairs.values_mut());
    for value in
        parameters.chain(variables).chain(images).chain(labels).chain(kustomize.common_annotations.values_mut())
    {
        for (variable, digits) in ksync_migrate::COMMIT_VARIABLES {
            *value = value.replace(variable, commit.get(..digits).unwrap_or(commit));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// The settings that an Application of Argo CD with this source is rendered with.
    fn settings(source: &str, files: &[(&str, &str)]) -> Value {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let old = format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: a}}, \
             spec: {{destination: {{name: in-cluster}}, source: {{repoURL: 'https://git.example/a', {source}}}}}}}"
        );
        let migration = ksync_migrate::migrate(&[("in.yaml".to_owned(), old.into())], &Default::default()).unwrap();
        let render = serde_json::from_value(migration.objects.last().unwrap()["spec"]["source"]["render"].clone());
        let request =
            Request { tree: Some(Tree::of_folder(folder.path())), render: render.unwrap(), ..Request::default() };
        json!(adapt(request, None, None).unwrap().render)
    }

    fn files_for_flux(helm: Value, repository: Value) -> (Option<Value>, bool) {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("Chart.yaml", "version: 1.0.0"), (SOURCE_IGNORE, "draft.yaml"), ("draft.yaml", "")] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let render = serde_json::from_value(json!({"convertedFrom": {"tool": "flux"}, "helm": helm})).unwrap();
        let request = Request { tree: Some(Tree::of_folder(folder.path())), render, ..Request::default() };
        let tree = adapt(request, Some(&serde_json::from_value(repository).unwrap()), None).unwrap().tree.unwrap();
        let chart = serde_json::from_slice(&tree.read(&tree.file("Chart.yaml").unwrap()).unwrap()).ok();
        (chart, tree.find("draft.yaml").unwrap().is_some())
    }

    #[test]
    fn flux_filters_an_artifact_too_and_versions_a_chart_with_values_files() {
        let oci = json!({"oci": {"url": "oci://registry.example/a"}});
        assert_eq!(files_for_flux(Value::Null, oci.clone()), (None, false));
        assert_eq!(files_for_flux(json!({"releaseName": "a"}), oci), (None, true));
        let versioned = files_for_flux(json!({"valuesFiles": ["a.yaml"]}), json!({}));
        assert_eq!(versioned, (Some(json!({"version": "1.0.0+1"})), false));
    }

    #[test]
    fn argo_cd_prefers_a_kustomization_unless_a_setting_chooses_otherwise() {
        let kind = |source| settings(source, &[("Chart.yaml", ""), ("kustomization.yaml", "")])["type"].clone();
        for source in ["", "helm: {}", "directory: {recurse: false}", "directory: {jsonnet: {}}"] {
            assert_eq!(kind(source), "kustomize", "{source}");
        }
        assert_eq!(["helm: {releaseName: a}", "directory: {exclude: a}"].map(kind), ["helm", "jsonnet"]);
    }

    #[test]
    fn an_argocd_source_file_is_merged_as_into_the_old_source() {
        let merged = |source, file| settings(source, &[(".argocd-source.yaml", file)]);
        let (text, object) = ("helm: {values: 'own: 1'}", "helm: {valuesObject: {own: 1}}");
        let (new_text, new_object) = ("helm: {values: 'new: null'}", "helm: {valuesObject: {new: 2}}");
        for (source, file, wanted) in [
            (text, new_text, json!({"new": null})),
            (text, new_object, json!({"new": 2})),
            (text, "helm: {releaseName: b}", json!({"own": 1})),
            (object, new_text, json!({"own": 1})),
            (object, new_object, json!({"own": 1, "new": 2})),
        ] {
            assert_eq!(merged(source, file)["helm"]["values"], wanted, "{source} and {file}");
        }
        let cleared = merged("helm: {releaseName: a, parameters: [{name: a, value: b}]}", "helm: {parameters: []}");
        assert_eq!(cleared["helm"], json!({"releaseName": "a"}));
        let labelled = merged(
            "kustomize: {commonLabels: {own: a, old: b}, labelWithoutSelector: true}",
            "kustomize: {commonLabels: {new: c, old: null}}",
        );
        assert_eq!(labelled["kustomize"]["labels"], json!([{"pairs": {"own": "a", "new": "c"}}]));
    }
}
