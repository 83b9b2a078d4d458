//! Files in the host's own process.

use std::{fs, os::unix::fs::symlink, path::Path};

use hames_sandbox::{Earlier, Workspace};

use crate::support::*;

#[test]
fn no_path_or_link_leads_out_even_if_it_was_never_resolved() {
    let world = World::new();
    symlink(&world.home, world.workspace.join("out")).unwrap();
    symlink("../new", world.workspace.join("dangling")).unwrap();
    let workspace = Workspace::open(&world.workspace).unwrap();
    let absolute = world.home.join("secret");

    for path in
        ["../secret", "out/secret", "dangling", "a/../../secret", absolute.to_str().unwrap()]
    {
        let path = Path::new(path);
        assert!(workspace.resolve(path).is_err(), "{path:?}");
        assert!(
            workspace.read(path).ok().flatten().is_none() && workspace.open_file(path).is_err()
        );
        assert!(workspace.write(path, b"x", None).is_err() && workspace.walk(path).is_err());
    }
    for path in ["../secret", "out/secret", "a/../../secret", absolute.to_str().unwrap()] {
        let path = Path::new(path);
        assert_eq!(Earlier::of(&workspace, path).unwrap(), Earlier::Absent);
        Earlier::Absent.restore(&workspace, path).unwrap();
        for earlier in [Earlier::Link("x".into()), Earlier::File { bytes: vec![], mode: 0o644 }] {
            assert!(earlier.restore(&workspace, path).is_err(), "{path:?}");
        }
    }
    assert_eq!(fs::read_dir(&world.home).unwrap().count(), 2);
    assert_eq!(fs::read_to_string(absolute).unwrap(), SECRET);
    assert_eq!(workspace.resolve("out/my project/a/b").unwrap(), Path::new("a/b"));
}

#[test]
fn what_is_protected_is_neither_written_nor_walked() {
    let world = World::new();
    for folder in [".git", "inner/.git", "state"] {
        fs::create_dir_all(world.workspace.join(folder)).unwrap();
        fs::write(world.workspace.join(folder).join("file"), "").unwrap();
    }
    symlink(".git", world.workspace.join("alias")).unwrap();
    let workspace = Workspace::open(&world.workspace).unwrap().protect("state");

    for path in [".git/file", "inner/.git/hooks/new", "alias/file", "state/file", "other/.git"] {
        let fault = workspace.write(Path::new(path), b"x", None).unwrap_err();
        assert_eq!(fault.to_string(), "it is protected", "{path}");
    }
    let entries = workspace.walk("").unwrap().build().flatten();
    assert_eq!(entries.filter(|entry| workspace.file_of(entry).is_some()).count(), 0);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_toolchain_is_readable_but_not_the_home_around_it_or_a_link_in_the_workspace() {
    let world = World::new();
    fs::create_dir_all(world.home.join("go/pkg/mod")).unwrap();
    fs::write(world.home.join("go/pkg/mod/module"), "module\n").unwrap();
    symlink(&world.home, world.workspace.join(".rbenv")).unwrap();
    let workspace = Workspace::open(&world.workspace).unwrap();
    let sandbox =
        sandbox().workspace(&workspace).toolchains(&world.home).toolchains(&world.workspace);

    let output = bash(&sandbox, "cat ../go/pkg/mod/module ../secret").await.output;

    assert_eq!(output, "module\ncat: ../secret: No such file or directory\n");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_command_can_change_what_is_beside_a_protected_entry_and_no_more() {
    let world = World::new();
    fs::create_dir_all(world.workspace.join("settings/servers")).unwrap();
    let script = "for it in 'touch settings/a' 'touch settings/servers/a' 'mv settings b'; do \
                  $it 2>/dev/null; echo -n $?; done";
    for (protected, codes) in [("settings/servers", "011"), (".", "111")] {
        let workspace = Workspace::open(&world.workspace).unwrap().protect(protected);
        assert_eq!(bash(&sandbox().workspace(&workspace), script).await.output, codes);
    }
}

#[test]
fn a_walk_does_not_open_rules_that_are_a_pipe() {
    use rustix::fs::{CWD, Mode, mkfifoat};
    let world = World::new();
    fs::create_dir(world.workspace.join("inner")).unwrap();
    for pipe in ["inner/.gitignore", ".ignore"] {
        mkfifoat(CWD, world.workspace.join(pipe), Mode::RWXU).unwrap();
    }
    let workspace = Workspace::open(&world.workspace).unwrap();

    assert_eq!(workspace.walk("").unwrap().build().count(), 2);
    assert_has(&workspace.walk("inner").err().unwrap().to_string(), "not a plain file");
}

#[test]
fn a_file_that_root_replaces_keeps_its_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let (world, path) = (World::new(), Path::new("file"));
    let (workspace, file) =
        (Workspace::open(&world.workspace).unwrap(), world.workspace.join(path));
    fs::write(&file, "old").unwrap();
    _ = chown(&file, Some(1234), Some(1234));
    let owner = || file.metadata().map(|it| (it.uid(), it.gid())).unwrap();
    let before = owner();

    workspace.write(path, b"new", None).unwrap();

    assert_eq!(owner(), before);
}
