//! No module of this crate or of the controller is in an import circle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;
use syn::visit::Visit;

type Module = Vec<String>;

/// The paths that a file names, outside its tests.
#[derive(Default)]
struct Paths(Vec<Module>);

fn flatten(tree: &syn::UseTree, prefix: &Module) -> Vec<Module> {
    let longer = |name: &syn::Ident| [&prefix[..], &[name.to_string()]].concat();
    match tree {
        syn::UseTree::Path(path) => flatten(&path.tree, &longer(&path.ident)),
        syn::UseTree::Name(name) => vec![longer(&name.ident)],
        syn::UseTree::Rename(rename) => vec![longer(&rename.ident)],
        syn::UseTree::Glob(_) => vec![prefix.clone()],
        syn::UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, prefix)).collect(),
    }
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.0.extend(flatten(&item.tree, &Module::new()));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }
}

fn read(folder: &Path, module: &Module, modules: &mut BTreeMap<Module, Paths>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if stem == "mod" || stem == "lib" { module.clone() } else { [&module[..], &[stem]].concat() };
        if path.is_dir() {
            read(&path, &own, modules);
        } else {
            let file = syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap();
            modules.entry(own).or_default().visit_file(&file);
        }
    }
}

/// The module that a path leads into, if it is one of this crate's.
fn target<'a>(modules: &'a BTreeMap<Module, Paths>, from: &Module, path: &[String]) -> Option<&'a Module> {
    let ups = path.iter().take_while(|segment| *segment == "super").count();
    let whole = match &*path[0] {
        "crate" => path[1..].to_vec(),
        "self" => [from, &path[1..]].concat(),
        _ => [&from[..from.len() - ups], &path[ups..]].concat(),
    };
    (0..=whole.len()).rev().find_map(|length| modules.get_key_value(&whole[..length])).map(|(module, _)| module)
}

fn circles(source: &Path) -> Vec<Vec<String>> {
    let mut modules = BTreeMap::new();
    read(source, &Module::new(), &mut modules);
    let mut graph = DiGraph::<String, ()>::new();
    let nodes: BTreeMap<_, _> = modules.keys().map(|module| (module, graph.add_node(module.join("::")))).collect();
    for (from, paths) in &modules {
        let targets = paths.0.iter().filter_map(|path| target(&modules, from, path));
        graph.extend_with_edges(targets.filter(|to| *to != from).map(|to| (nodes[from], nodes[to])));
    }
    assert!(graph.edge_count() > modules.len(), "the imports were not found");
    let circles = tarjan_scc(&graph).into_iter().filter(|circle| circle.len() > 1);
    circles.map(|circle| circle.iter().map(|node| graph[*node].clone()).collect()).collect()
}

#[test]
fn no_module_is_in_an_import_circle() {
    for name in ["rollout", "controller"] {
        let source: PathBuf = [env!("CARGO_MANIFEST_DIR"), "..", name, "src"].iter().collect();
        assert_eq!(circles(&source), Vec::<Vec<String>>::new(), "in {name}");
    }
}
