//! Keeps imports pointing down a crate's layers, and finds cycles between sibling modules.
//!
//! An import counts where its item is defined, so a re-export hides nothing. Tests are not read.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use anyhow::{Result, ensure};
use proc_macro2::{Delimiter, TokenTree};
use testkit::workspace_root;

use crate::source::{ModulePath, Modules};

/// A crate's top-level modules, from the top layer down. Modules of one layer may not import each other.
/// Modules that are not named form the bottom layer, and may import each other.
type Layers = &'static [&'static [&'static str]];

const LAYERED_CRATES: [(&str, Layers); 3] = [
    (
        "channel",
        &[&["cli"], &["control", "data"], &["state"], &["broker", "security"], &["google"], &["model"], &["api"]],
    ),
    ("eventing-subscription", &[&["cli"], &["control", "publisher"], &["state"], &["model"], &["api"], &["topic"]]),
    ("reconcile-core", &[&["cli"], &["service"], &["runtime"]]),
];

pub(crate) fn check() -> Result<()> {
    let mut roots = vec![("xtask".to_owned(), workspace_root().join("xtask/src/main.rs"))];
    for entry in fs::read_dir(workspace_root().join("crates"))? {
        let entry = entry?;
        roots.push((entry.file_name().display().to_string(), entry.path().join("src/lib.rs")));
    }

    let mut faults = BTreeSet::new();
    for (name, root) in roots {
        let modules = Modules::read(&root)?;
        let imports = imports(&modules);
        let mut found = cycles(&imports);
        if let Some((_, layers)) = LAYERED_CRATES.iter().find(|(layered, _)| *layered == name) {
            let missing = layers.concat().into_iter().find(|layer| !modules.0.contains_key(&vec![(*layer).to_owned()]));
            found.extend(missing.map(|layer| format!("the layer {layer} does not exist")));
            found.extend(imports.iter().filter_map(|import| against_layers(import, layers)));
        }
        faults.extend(found.into_iter().map(|fault| format!("{name}: {fault}")));
    }
    ensure!(faults.is_empty(), "imports must point down:\n{}", Vec::from_iter(faults).join("\n"));
    Ok(())
}

/// A path in one module that leads to another module of the same crate.
struct Import {
    from: ModulePath,
    /// The module that defines the item.
    to: ModulePath,
    /// Whether the path names an item or a re-export of the crate's root.
    through_root: bool,
    /// The path as it is written.
    text: String,
}

impl Import {
    fn fault(&self, why: &str) -> String {
        format!("{} imports {}, {why}", self.from.join("::"), self.text)
    }

    /// The two modules with a common parent that this import joins, unless one end contains the other.
    fn siblings(&self) -> Option<(&[String], &[String])> {
        let depth = self.from.iter().zip(&self.to).position(|(from, to)| from != to)?;
        Some((&self.from[..=depth], &self.to[..=depth]))
    }
}

fn against_layers(import: &Import, layers: Layers) -> Option<String> {
    let from = import.from.first()?;
    if import.through_root {
        return Some(import.fault("which goes through lib.rs"));
    }
    let to = import.to.first().filter(|to| *to != from)?;
    let layer_of = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let points_down = match (layer_of(from), layer_of(to)) {
        (Some(from), Some(to)) => from < to,
        (None, Some(_)) => false,
        (_, None) => true,
    };
    (!points_down).then(|| import.fault("which is not in a lower layer"))
}

fn cycles(imports: &[Import]) -> Vec<String> {
    let edges: BTreeSet<_> = imports.iter().filter_map(Import::siblings).collect();
    let leads_back = |(from, to)| {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![to]);
        while let Some(module) = waiting.pop() {
            if seen.insert(module) {
                waiting.extend(edges.iter().filter(|(source, _)| *source == module).map(|(_, target)| *target));
            }
        }
        seen.contains(from)
    };
    let cyclic = imports.iter().filter(|import| import.siblings().is_some_and(leads_back));
    cyclic.map(|import| import.fault("which is part of a cycle")).collect()
}

/// A path as it is written. A `use` with braces gives one for each leaf.
struct Path {
    segments: Vec<String>,
    /// The name under which a `use` brings it into its module.
    binding: Option<String>,
}

fn imports(modules: &Modules) -> Vec<Import> {
    let paths: BTreeMap<_, _> = modules.0.iter().map(|(module, tokens)| (module.clone(), paths_in(tokens))).collect();
    let mut imports = Vec::new();
    for (from, written) in &paths {
        for path in written.iter().filter(|path| is_internal(&paths, from, path)) {
            let (to, through_root) = resolve(&paths, from, path);
            imports.push(Import { from: from.clone(), to, through_root, text: path.segments.join("::") });
        }
    }
    imports
}

/// The paths that are written in each module of a crate.
type Paths = BTreeMap<ModulePath, Vec<Path>>;

fn is_internal(paths: &Paths, module: &[String], path: &Path) -> bool {
    let first = &path.segments[..1];
    matches!(first[0].as_str(), "crate" | "self" | "super") || paths.contains_key(&[module, first].concat())
}

/// The module that defines what `path` names, and whether the path goes through the crate's root.
fn resolve(paths: &Paths, from: &[String], path: &Path) -> (ModulePath, bool) {
    let mut module = from.to_vec();
    for segment in &path.segments {
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            name => {
                let child = [module.clone(), vec![name.to_owned()]].concat();
                if paths.contains_key(&child) {
                    module = child;
                    continue;
                }
                let through_root = module.is_empty();
                let mut written = paths.get(&module).into_iter().flatten();
                return match written.find(|it| it.binding.as_ref() == Some(segment) && is_internal(paths, &module, it))
                {
                    Some(reexport) => (resolve(paths, &module, reexport).0, through_root),
                    None => (module, through_root),
                };
            }
        }
    }
    (module, false)
}

/// Every path of two or more segments, also in macros and attributes.
fn paths_in(mut tokens: &[TokenTree]) -> Vec<Path> {
    let mut paths = Vec::new();
    while let [first, rest @ ..] = tokens {
        tokens = match first {
            TokenTree::Ident(keyword) if keyword == "use" => read_path(rest, Vec::new(), true, &mut paths),
            TokenTree::Ident(_) if after_separator(rest).is_some() => read_path(tokens, Vec::new(), false, &mut paths),
            TokenTree::Group(group) => {
                let inner = paths_in(&Vec::from_iter(group.stream()));
                paths.extend(inner.into_iter().map(|path| Path { binding: None, ..path }));
                rest
            }
            _ => rest,
        };
    }
    paths
}

/// Adds the paths that `tokens` start with, below `segments`, and returns the tokens that follow them.
fn read_path<'a>(
    tokens: &'a [TokenTree],
    mut segments: Vec<String>,
    is_use: bool,
    paths: &mut Vec<Path>,
) -> &'a [TokenTree] {
    let rest = match tokens {
        [TokenTree::Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
            let leaves = Vec::from_iter(group.stream());
            for leaf in leaves.split(|token| is_punct(token, ',')).filter(|leaf| !leaf.is_empty()) {
                read_path(leaf, segments.clone(), is_use, paths);
            }
            return rest;
        }
        [TokenTree::Ident(name), rest @ ..] => {
            segments.push(name.to_string());
            if let Some(below) = after_separator(rest) {
                return read_path(below, segments, is_use, paths);
            }
            rest
        }
        [glob, rest @ ..] if is_punct(glob, '*') => {
            segments.push("*".to_owned());
            rest
        }
        _ => tokens,
    };
    let binding = match rest {
        [TokenTree::Ident(keyword), alias, ..] if keyword == "as" => Some(alias.to_string()),
        _ => segments.iter().rfind(|segment| *segment != "self").cloned(),
    };
    if !segments.is_empty() {
        paths.push(Path { segments, binding: binding.filter(|_| is_use) });
    }
    rest
}

fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [one, other, rest @ ..] if is_punct(one, ':') && is_punct(other, ':') => Some(rest),
        _ => None,
    }
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::tests::parse;

    #[test]
    fn cycles_are_found_however_the_imports_are_written() {
        for (code, imports_on_cycles) in [
            ("mod a { use crate::b::B; } mod b { use std::a::A; }", 0),
            ("mod a { use crate::b::B; } mod b { fn f() { json!(super::a::f()) } }", 2),
            ("mod a { use crate::{b::{self, B}}; } mod b { use crate::c::*; } mod c { use crate::a; }", 4),
            ("mod p { use self::a::A as Z; mod a { use super::b::B; } mod b { use super::Z; } }", 2),
            ("mod a { mod x { use crate::b::B; } mod y {} } mod b { use crate::a::y::Y; }", 2),
            ("mod a { use crate::b::B; } mod b { pub use crate::a::A; }", 2),
            ("mod a { use crate::c::B; } mod b { use crate::a::A; } mod c { pub use crate::b::B; }", 2),
            ("mod p { use self::a::A; struct P; mod a { use super::P; } }", 0),
            ("mod a { use crate::b::B; } mod b { #[cfg(test)] mod tests { use crate::a::A; } }", 0),
        ] {
            assert_eq!(cycles(&imports(&parse(code))).len(), imports_on_cycles, "{code}");
        }
    }

    #[test]
    fn imports_go_down_and_never_sideways_or_through_the_root() {
        let (upward, through_root) = (Some("not in a lower layer"), Some("through lib.rs"));
        for (from, path, fault) in [
            ("control", "crate::model::M", None),
            ("model", "crate::plain::P", None),
            ("plain", "crate::other::O", None),
            ("model", "crate::control::C", upward),
            ("control", "super::data::D", upward),
            ("plain", "crate::model::M", upward),
            ("control", "crate::M", through_root),
            ("control", "crate::NAME", through_root),
        ] {
            let modules = ["control", "data", "model", "plain", "other"].map(|name| {
                if name == from { format!("mod {name} {{ use {path}; }}") } else { format!("mod {name} {{}}") }
            });
            let imports = imports(&parse(&format!("pub use model::M; {}", modules.concat())));
            let found = imports.iter().find_map(|import| against_layers(import, &[&["control", "data"], &["model"]]));
            assert_eq!(found.is_some(), fault.is_some(), "{from} {path}: {found:?}");
            assert!(found.unwrap_or_default().ends_with(fault.unwrap_or_default()), "{from} {path}");
        }
    }
}
