//! A crate's modules as tokens, without its tests. The lints that read code start here.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names from a crate's root down to a module or item. The root's path is empty.
pub(crate) type ModulePath = Vec<String>;

/// The tokens of each module, without those of its submodules.
#[derive(Default)]
pub(crate) struct Modules(pub(crate) BTreeMap<ModulePath, Vec<TokenTree>>);

impl Modules {
    /// Reads the crate whose root is the file `root`, following its `mod` declarations.
    pub(crate) fn read(root: &Path) -> Result<Self> {
        let directory = root.parent().context("a crate's root must be a file")?;
        let mut modules = Self::default();
        modules.add(directory, Vec::new(), tokenize(root)?)?;
        Ok(modules)
    }

    fn add(&mut self, directory: &Path, path: ModulePath, stream: TokenStream) -> Result<()> {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut own = Vec::new();
        for item in tokens.split_inclusive(ends_item).filter(|item| !is_for_tests(item)) {
            match item {
                [.., TokenTree::Ident(keyword), TokenTree::Ident(name), body] if keyword == "mod" => {
                    let child = [path.clone(), vec![name.to_string()]].concat();
                    let stream = match body {
                        TokenTree::Group(inline) => inline.stream(),
                        _ => tokenize(&file_of(directory, &child))?,
                    };
                    self.add(directory, child, stream)?;
                }
                _ => own.extend_from_slice(item),
            }
        }
        self.0.insert(path, own);
        Ok(())
    }
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Punct(punct) => punct.as_char() == ';',
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        TokenTree::Ident(_) | TokenTree::Literal(_) => false,
    }
}

fn is_for_tests(item: &[TokenTree]) -> bool {
    item.iter().any(|token| matches!(token, TokenTree::Group(_)) && token.to_string().replace(' ', "") == "[cfg(test)]")
}

fn file_of(directory: &Path, module: &[String]) -> PathBuf {
    let folder = directory.join(module.join("/"));
    let file = folder.with_extension("rs");
    if file.is_file() { file } else { folder.join("mod.rs") }
}

fn tokenize(file: &Path) -> Result<TokenStream> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    text.parse().map_err(|error| anyhow!("cannot read {}: {error}", file.display()))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A crate that has only inline modules.
    pub(crate) fn parse(code: &str) -> Modules {
        let mut modules = Modules::default();
        modules.add(Path::new("."), Vec::new(), code.parse().unwrap()).unwrap();
        modules
    }

    #[test]
    fn modules_for_tests_are_left_out() {
        let modules = parse("mod a { mod b {} } #[cfg(test)] mod in_a_file; #[cfg(test)] mod tests {}");
        let paths: Vec<_> = modules.0.keys().map(|path| path.join("::")).collect();
        assert_eq!(paths, ["", "a", "a::b"]);
    }
}
