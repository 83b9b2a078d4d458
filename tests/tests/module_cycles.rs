//! The top-level modules of every library crate depend on each other in one direction only.
//!
//! A name that a module takes from the crate's root is traced through the root's `use` items to the module that
//! defines it. The items that `lib.rs` defines itself count as one more module.
#![allow(clippy::unwrap_used)]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const ROOT: &str = "lib.rs";

#[test]
fn no_library_has_a_cycle_between_its_top_level_modules() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("crates");
    let libraries = libraries(&crates);
    assert!(libraries.iter().any(|it| it.ends_with("integrations/store")), "{libraries:?}");

    let faults = libraries.iter().filter_map(|library| {
        Some(format!("{}: {}", library.display(), check(&library.join("src")).err()?))
    });

    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_cycle_is_found_however_its_import_is_written() {
    for import in [
        "use crate::a::A;",
        "use crate::A;",
        "use crate::{c::C, Renamed};",
        "use super::A;",
        "fn f() { crate::A::new(); }",
        "mod inner { use super::super::a; }",
        "macro_rules! m { () => { $crate::A }; }",
        "fn f() { crate::exported!(); }",
        "use crate::InRoot;",
        "use crate::prelude::A;",
    ] {
        let fault = check_with(import).unwrap_err();
        assert!(fault.starts_with("cycle: a -> b (a.rs), b -> "), "{import}: {fault}");
    }
}

#[test]
fn an_import_that_cannot_be_traced_is_refused() {
    for import in
        ["use crate::*;", "use super::*;", "use crate::FromGlob;", "use crate::{self as k};"]
    {
        assert!(check_with(import).unwrap_err().contains("import it by path"), "{import}");
    }
}

#[test]
fn docs_other_crates_and_imports_that_point_one_way_are_no_cycle() {
    for import in
        ["/// [`crate::A`]\nstruct S;", "use crate::{C, Arc};", "mod tests { use super::*; }"]
    {
        assert_eq!(check_with(import), Ok(()), "{import}");
    }
}

/// Checks a crate in which `a` imports `b`, and `b` holds `code`.
fn check_with(code: &str) -> Result<(), String> {
    let root = "mod a; mod b; mod c; use std::sync::Arc; pub use a::{A, Other as Renamed, *}; pub use self::c::C;
        pub struct InRoot(A); pub mod prelude { pub use crate::a::A; }";
    let a = "use crate::b::B; #[macro_export] macro_rules! exported { () => {}; }";
    let src = tempfile::tempdir().unwrap();
    fs::create_dir(src.path().join("b")).unwrap();
    for (file, text) in [(ROOT, root), ("a.rs", a), ("b/mod.rs", code), ("c.rs", "")] {
        fs::write(src.path().join(file), text).unwrap();
    }
    check(src.path())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn libraries(folder: &Path) -> Vec<PathBuf> {
    if !folder.join("Cargo.toml").exists() {
        return entries(folder).iter().flat_map(|it| libraries(it)).collect();
    }
    Vec::from_iter(folder.join("src").join(ROOT).exists().then(|| folder.to_owned()))
}

/// Source code of one top-level module, `depth` modules below the root.
struct Source {
    module: String,
    file: String,
    depth: usize,
    tokens: Vec<TokenTree>,
}

/// For each module, the modules that it imports, each with a file that does so.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

fn check(src: &Path) -> Result<(), String> {
    let (sources, owners) = read_crate(src);
    let mut graph = Graph::new();
    for Source { module, file, depth, tokens } in &sources {
        let mut names = BTreeSet::new();
        root_names(tokens, *depth, &mut names);
        for name in names {
            match owners.get(&name) {
                Some(owner) if owner != module => {
                    graph.entry(module.clone()).or_default().insert(owner.clone(), file.clone());
                }
                None if module != ROOT => {
                    return Err(format!("{file}: cannot trace `crate::{name}`; import it by path"));
                }
                _ => {}
            }
        }
    }
    find_cycle(graph).map_or(Ok(()), |cycle| Err(format!("cycle: {cycle}")))
}

fn find_cycle(mut graph: Graph) -> Option<String> {
    // Drop the modules that import none of the rest. Any walk through what remains ends in a cycle.
    while let Some((leaf, _)) =
        graph.iter().find(|(_, to)| !to.keys().any(|it| graph.contains_key(it)))
    {
        graph.remove(&leaf.clone());
    }
    let (mut from, mut walk) = (graph.keys().next()?, Vec::new());
    while !walk.iter().any(|(seen, _)| *seen == from) {
        let (to, file) = graph[from].iter().find(|(to, _)| graph.contains_key(*to))?;
        walk.push((from, format!("{from} -> {to} ({file})")));
        from = to;
    }
    let cycle = walk.into_iter().skip_while(|(seen, _)| *seen != from).map(|(_, step)| step);
    Some(cycle.collect::<Vec<_>>().join(", "))
}

/// The crate's sources, and the module (or other crate) that defines each name in its root.
fn read_crate(src: &Path) -> (Vec<Source>, BTreeMap<String, String>) {
    let (mut sources, mut owners, mut own_items) = (Vec::new(), BTreeMap::new(), Vec::new());
    let ends_item = |token: &TokenTree| is(token, ";") || braces(token).is_some();
    for item in lex(&src.join(ROOT)).split_inclusive(ends_item) {
        let after = |keyword| item.iter().position(|it| is(it, keyword)).map(|at| &item[at + 1..]);
        if let Some([name, body]) = after("mod") {
            let module = name.to_string();
            match braces(body) {
                Some(tokens) => {
                    sources.push(Source {
                        module: module.clone(),
                        file: ROOT.into(),
                        depth: 1,
                        tokens,
                    });
                }
                None => {
                    read_files(src, &src.join(format!("{module}.rs")), &module, &mut sources);
                    read_files(src, &src.join(&module), &module, &mut sources);
                }
            }
            owners.insert(module.clone(), module);
        } else if let Some(tree) = after("use") {
            imported(tree, None, &mut owners);
        } else {
            let keywords = ["fn", "struct", "enum", "trait", "type", "const", "static"];
            if let Some([name, ..]) = keywords.into_iter().find_map(after) {
                owners.insert(name.to_string(), ROOT.into());
            }
            own_items.extend_from_slice(item);
        }
    }
    sources.push(Source { module: ROOT.into(), file: ROOT.into(), depth: 0, tokens: own_items });
    for source in &sources {
        for window in source.tokens.windows(3).filter(|it| is(&it[0], "macro_rules")) {
            owners.entry(window[2].to_string()).or_insert(source.module.clone());
        }
    }
    (sources, owners)
}

fn read_files(src: &Path, path: &Path, module: &str, sources: &mut Vec<Source>) {
    if path.is_file() && path.extension().is_some_and(|it| it == "rs") {
        let file = path.strip_prefix(src).unwrap();
        let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
        let file = file.display().to_string();
        sources.push(Source { module: module.into(), file, depth, tokens: lex(path) });
    }
    entries(path).iter().for_each(|entry| read_files(src, entry, module, sources));
}

/// Notes the first segment of its path as the owner of each name that a `use` tree brings in.
fn imported(tree: &[TokenTree], owner: Option<&str>, owners: &mut BTreeMap<String, String>) {
    let words = tree.iter().filter(|it| matches!(it, TokenTree::Ident(_)));
    let words: Vec<_> =
        words.filter(|it| !is(it, "crate") && !is(it, "self")).map(|it| it.to_string()).collect();
    let owner = owner.or(words.first().map(String::as_str));
    if let Some(list) = tree.last().and_then(braces) {
        list.split(|it| is(it, ",")).for_each(|tree| imported(tree, owner, owners));
    } else if let Some((name, owner)) = words.last().zip(owner) {
        owners.entry(name.clone()).or_insert(owner.into());
    }
}

/// Collects the names that `tokens` take from the crate's root. In the root itself, any name may be one.
fn root_names(tokens: &[TokenTree], depth: usize, names: &mut BTreeSet<String>) {
    for (at, token) in tokens.iter().enumerate() {
        let before = |count| at.checked_sub(count).map(|at| &tokens[at]);
        let in_path = [1, 2].map(before).iter().all(|it| it.is_some_and(|it| is(it, ":")));
        let is_member = in_path || before(1).is_some_and(|it| is(it, "."));
        match token {
            TokenTree::Group(group) => {
                let is_module = before(2).is_some_and(|it| is(it, "mod"));
                root_names(&Vec::from_iter(group.stream()), depth + usize::from(is_module), names);
            }
            _ if is_member => {}
            _ if is(token, "crate") || is(token, "super") => follow(&tokens[at..], depth, names),
            TokenTree::Ident(name) if depth == 0 => _ = names.insert(name.to_string()),
            _ => {}
        }
    }
}

/// Follows a path from a module `depth` below the root, and notes its first name if that is in the root.
fn follow(path: &[TokenTree], depth: usize, names: &mut BTreeSet<String>) {
    let Some(first) = path.first() else { return };
    if is(first, "crate") || is(first, "super") {
        if let [_, colon, _, rest @ ..] = path
            && is(colon, ":")
        {
            follow(rest, if is(first, "crate") { 0 } else { depth.saturating_sub(1) }, names);
        }
    } else if let Some(list) = braces(first) {
        list.split(|it| is(it, ",")).for_each(|path| follow(path, depth, names));
    } else if depth == 0 {
        names.insert(first.to_string());
    }
}

fn lex(file: &Path) -> Vec<TokenTree> {
    Vec::from_iter(fs::read_to_string(file).unwrap().parse::<TokenStream>().unwrap())
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(word) => word == text,
        TokenTree::Punct(mark) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

fn braces(token: &TokenTree) -> Option<Vec<TokenTree>> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
            Some(Vec::from_iter(group.stream()))
        }
        _ => None,
    }
}
