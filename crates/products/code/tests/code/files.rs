//! `read`, `write`, `edit`, `grep`, `glob` and the search sub-agent.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use hames_eval::Script;
use serde_json::json;

use crate::support::*;

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved_and_is_saved_that_way_again() {
    let files: [(Vec<u8>, Vec<u8>); 7] = [
        ("é\nb\nc\n".into(), "é\nB\nnew\nC\n".into()),
        ("é\r\nb\r\nc\r\n".into(), "é\r\nB\r\nnew\r\nC\r\n".into()),
        ("é\r\nb\r\nc".into(), "é\r\nB\r\nnew\r\nC".into()),
        ("é\r\nb\nc\r\n".into(), "é\r\nB\nnew\nC\r\n".into()),
        ("\u{feff}é\nb\nc\n".into(), "\u{feff}é\nB\nnew\nC\n".into()),
        (b"\xe9\nb\nc\n".into(), b"\xe9\nB\nnew\nC\n".into()),
        (utf16("\u{feff}é\r\nb\r\nc\r\n"), utf16("\u{feff}é\r\nB\r\nnew\r\nC\r\n")),
    ];
    let names: Vec<_> = (0..files.len()).map(|number| number.to_string()).collect();
    let grep = call("grep", json!({"pattern": "^b$"}));
    let turns = names.iter().flat_map(|name| [read(name), edit(name, "b\nc", "B\nnew\nC")]);
    let world = World::new([grep].into_iter().chain(turns).collect::<Script>()).await;
    names.iter().zip(&files).for_each(|(name, (before, _))| world.write(name, before));

    let results = world.results_in("auto").await;

    assert_eq!(
        results[0],
        names.iter().map(|name| format!("{name}:2:b")).collect::<Vec<_>>().join("\n")
    );
    for ((name, (_, after)), results) in names.iter().zip(&files).zip(results[1..].chunks(2)) {
        assert_eq!(results[0], "1\té\n2\tb\n3\tc\n", "{name}");
        assert_eq!(&fs::read(world.project.join(name)).unwrap(), after, "{name}");
    }
}

#[tokio::test]
async fn write_keeps_a_file_s_endings_mode_and_link_and_makes_folders() {
    let world =
        World::new([write("link", "\u{feff}a\nb\n"), write("new/deep/file", "a\r\n")]).await;
    world.write("script", "\u{feff}old\r\n");
    let script = world.project.join("script");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    symlink(&script, world.project.join("link")).unwrap();

    assert_eq!(world.results_in("auto").await, ["Changed script.", "Created new/deep/file."]);

    assert_eq!(world.read("link").unwrap(), "\u{feff}a\r\nb\r\n");
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(world.read("new/deep/file").unwrap(), "a\r\n");
}

#[tokio::test]
async fn a_call_that_cannot_be_done_says_why_and_changes_nothing() {
    let (turns, reasons): (Vec<_>, Vec<_>) = [
        (edit("text", "aa", "b"), "in 2 places"),
        (edit("text", "AA", "b"), "is not in it"),
        (edit("text", "", "b"), "is empty"),
        (edit("text", "aaa", "aaa"), "are the same"),
        (edit("missing", "a", "b"), "no such file"),
        (edit("latin", "a", "日"), "encoding lacks"),
        (edit("mixed", "a", "é"), "mixes UTF-8"),
        (write("text", "aaa"), "holds that already"),
        (write("locked", "b"), "read-only"),
        (write("binary", "b"), "not a text file"),
        (write("text/under", "b"), "Not a directory"),
        (write(".git/hooks/pre-commit", "b"), "protected"),
        (read("binary"), "not a text file"),
        (read("."), "is a folder"),
        (read("socket"), "not a plain file"),
        (read("huge"), "over 16 MiB"),
        (call("read", json!({"path": "text", "offset": 2})), "only 1 lines"),
        (call("grep", json!({"pattern": "("})), "unclosed group"),
        (call("glob", json!({"pattern": "*", "path": "missing"})), "No such file"),
    ]
    .into_iter()
    .unzip();
    let world = World::new(turns.into_iter().collect::<Script>()).await;
    world.write("text", "aaa");
    world.write("latin", b"\xe9a");
    world.write("mixed", b"\xc3\xa9\xffa");
    world.write("binary", b"a\0");
    world.write("locked", "a");
    fs::set_permissions(world.project.join("locked"), fs::Permissions::from_mode(0o444)).unwrap();
    fs::File::create(world.project.join("huge")).unwrap().set_len(17 << 20).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(world.project.join("socket")).unwrap();

    let results = world.results_in("auto").await;

    assert_eq!(results.len(), reasons.len());
    results.iter().zip(reasons).for_each(|(result, reason)| assert_has(result, reason));
    assert_eq!([world.read("text"), world.read("locked")], [Some("aaa".into()), Some("a".into())]);
}

#[tokio::test]
async fn no_tool_follows_a_path_or_link_out_of_the_workspace() {
    let paths = ["../secret", "link", "folder/secret"];
    let turns = paths.into_iter().flat_map(|path| {
        let search = |tool| call(tool, json!({"pattern": "secret", "path": path}));
        [read(path), write(path, "x"), edit(path, "secret", "x"), search("grep"), search("glob")]
    });
    let searches =
        [call("grep", json!({"pattern": "secret"})), call("glob", json!({"pattern": "../*"}))];
    let world = World::new(searches.into_iter().chain(turns).collect::<Script>()).await;
    symlink("../secret", world.project.join("link")).unwrap();
    symlink(&world.home, world.project.join("folder")).unwrap();

    let results = world.results_in("auto").await;

    assert_eq!(results[..2], ["Nothing matches."; 2]);
    assert_eq!(results[2..].iter().filter(|it| it.contains("outside the workspace")).count(), 15);
    assert_eq!(world.read("link").unwrap(), SECRET);
}

#[tokio::test]
async fn a_file_that_changed_since_it_was_read_must_be_read_again_even_after_a_resume() {
    let change = || edit("file", "one", "two");
    let turns = [
        read("file"),
        "Read.".into(),
        change(),
        write("file", ""),
        read("file"),
        change(),
        edit("file", "two", "three"),
    ];
    let world = World::new(turns).await;
    world.write("file", "one\n");
    world.results_in("auto").await;
    world.write("file", "one\nthe user's line\n");

    world.run(&["--resume", "--mode", "auto", "-p", "Edit."], "").await;

    world.results()[1..3].iter().for_each(|it| assert_has(it, "changed since you read it"));
    assert_eq!(world.read("file").unwrap(), "three\nthe user's line\n");
}

#[tokio::test]
async fn searches_skip_what_is_ignored_and_long_results_are_cut_in_order() {
    let glob = |pattern: &str, path: &str| call("glob", json!({"pattern": pattern, "path": path}));
    let world = World::new([
        glob("*.py", "."),
        glob("./src/**/*.py", ""),
        glob("deep/*.py", "src"),
        call("grep", json!({"pattern": "(?i)NEEDLE", "glob": "*.{py,yml}"})),
        call("grep", json!({"pattern": "needle", "path": "a.py"})),
        call("grep", json!({"pattern": "hay"})),
        call("read", json!({"path": "stack", "offset": 2, "limit": 2})),
    ])
    .await;
    for path in ["a.py", "src/deep/b.py", "src/c.txt", "ignored.py", ".git/d.py", ".ci/e.yml"] {
        world.write(path, "needle\n");
    }
    world.write(".gitignore", "ignored.py");
    world.write("../.gitignore", "*");
    world.write(".ignore", "*");
    world.write("binary", "hay\0");
    world.write("stack", "hay\n".repeat(300));

    let results = world.results_in("plan").await;

    assert_eq!(results[..3], ["a.py\nsrc/deep/b.py", "src/deep/b.py", "src/deep/b.py"]);
    assert_eq!(results[3], ".ci/e.yml:1:needle\na.py:1:needle\nsrc/deep/b.py:1:needle");
    assert_eq!(results[4], "a.py:1:needle");
    assert!(results[5].starts_with("stack:1:hay\nstack:2:hay\n"));
    assert_has(&results[5], "stack:200:hay\n[These are the first 200 of 300.");
    assert_eq!(
        results[6],
        "2\thay\n3\thay\n[The file has 300 lines. For more, read from offset 4.]"
    );
}

#[tokio::test]
async fn a_folder_s_name_is_no_pattern_and_a_negated_folder_is_left_out_whole() {
    let (turns, expected): (Vec<_>, Vec<_>) = [
        ("sub/*.ts", "app/[id]", "app/[id]/sub/a.ts"),
        ("*", "a{b", "a{b/c"),
        ("#*", "", "#draft"),
        ("!app", "", "#draft\na{b/c"),
        ("!sub/", "app", "app/b.ts"),
        ("/b.ts", "app", "app/b.ts"),
        ("app/*", "", "app/b.ts"),
        ("*.ts", "app/b.ts", "app/b.ts"),
    ]
    .into_iter()
    .map(|(pattern, path, found)| (call("glob", json!({"pattern": pattern, "path": path})), found))
    .unzip();
    let world = World::new(Script::from_iter(turns)).await;
    ["app/[id]/sub/a.ts", "app/b.ts", "a{b/c", "#draft"].iter().for_each(|it| world.write(it, ""));
    assert_eq!(world.results_in("plan").await, expected);
}

#[tokio::test]
async fn read_gives_an_image_as_one() {
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
    let world = World::new([read("dot.png")]).await;
    world.write("dot.png", hames::Media::from_base64("image/png", png).bytes().unwrap());
    world.results_in("plan").await;
    assert_has(&world.server.received().last().unwrap().body, png);
}

#[tokio::test]
async fn the_search_sub_agent_can_only_read() {
    let turns = [
        call("search", json!({"task": "Find it."})),
        write("file", "x"),
        read("file"),
        "It is in file.".into(),
    ];
    let world = World::new(turns).await;
    world.write("file", "it");

    assert_eq!(world.results_in("auto").await, ["It is in file."]);

    let offered = &world.server.requests()[1].tools;
    let mut offered: Vec<_> = offered.iter().map(|tool| tool.name()).collect();
    offered.retain(|name| *name != hames::compaction::READ_BACK);
    assert_eq!(offered, ["read", "grep", "glob"]);
    assert_eq!(world.read("file").unwrap(), "it");
}
