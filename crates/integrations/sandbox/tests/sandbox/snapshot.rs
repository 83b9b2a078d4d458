//! What changed in a workspace.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use hames_sandbox::{Earlier, Snapshot, Workspace};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::support::*;

/// A snapshot that has had its first update.
struct Watched {
    world: World,
    workspace: Workspace,
    snapshot: Snapshot,
}

impl Watched {
    fn after(script: &str) -> Self {
        let world = World::new();
        let workspace = Workspace::open(&world.workspace).unwrap();
        let mut watched = Self { world, workspace, snapshot: Snapshot::default() };
        assert_eq!(watched.changed_by(script), "");
        watched
    }

    fn changed_by(&mut self, script: &str) -> String {
        let mut shell = Command::new("bash");
        assert!(
            shell
                .args(["-ec", script])
                .current_dir(&self.world.workspace)
                .status()
                .unwrap()
                .success()
        );
        let changed = self.snapshot.update(&self.workspace).unwrap();
        Vec::from_iter(changed.iter().map(|(path, _)| path.to_str().unwrap())).join(" ")
    }
}

#[test]
fn a_snapshot_tells_a_new_file_from_one_that_was_only_ignored() {
    let world = World::new();
    let (workspace, mut snapshot) =
        (Workspace::open(&world.workspace).unwrap(), Snapshot::default());
    let write = |name: &str, text: &str| {
        workspace.write(Path::new(name), text.as_bytes(), Some(0o640)).unwrap()
    };
    for name in ["changed", "moved", "same", "soon-ignored", "ignored"] {
        write(name, name);
    }
    write(".gitignore", "ignored");
    write("large", &"x".repeat(2 << 20));
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert_eq!(snapshot.update(&workspace).unwrap(), []);

    write("changed", "CHANGED");
    write(".gitignore", "soon-ignored");
    write("new", "");
    fs::rename(world.workspace.join("moved"), world.workspace.join("to")).unwrap();
    fs::rename(world.workspace.join("large"), world.workspace.join("still-large")).unwrap();

    let was = |text: &str| Earlier::File { bytes: text.into(), mode: 0o640 };
    let expected = [
        (".gitignore", was("ignored")),
        ("changed", was("changed")),
        ("large", Earlier::TooLarge),
        ("moved", was("moved")),
        ("new", Earlier::Absent),
        ("to", Earlier::Absent),
    ];
    assert_eq!(snapshot.update(&workspace).unwrap(), expected.map(|(name, it)| (name.into(), it)));
}

#[test]
fn an_ignored_link_in_a_file_s_way_is_a_change_and_a_link_s_only_target_is_not() {
    let ignore = "echo -e 'docs\\nnotes' >.gitignore";
    for (change, expected) in [
        (format!("rm notes; ln -s data notes; {ignore}"), ".gitignore notes"),
        (format!("rm -r docs; ln -s . docs; {ignore}"), ".gitignore docs docs/a"),
        ("mv large data".into(), "large"),
        ("cp --remove-destination large data".into(), "data"),
    ] {
        let mut watched = Watched::after(
            "mkdir docs; touch docs/a notes; truncate -s 2M large; ln -s large data; sleep 0.05",
        );
        assert_eq!(watched.changed_by(&change), expected);
    }
}

#[test]
fn only_a_folder_that_changed_is_listed_again() {
    let mut watched = Watched::after("mkdir busy quiet; touch busy/a quiet/a");
    let listings = Listings::of(&watched.world.workspace.join("quiet"));

    assert_eq!(watched.changed_by("echo >busy/a; mkdir new; touch new/a"), "busy/a new/a");
    assert!(!listings.any());
    assert_eq!(watched.changed_by("rm quiet/a"), "quiet/a");
    assert!(listings.any());
}

#[test]
fn a_change_that_makes_no_event_of_its_own_is_found() {
    for (before, unseen, change, expected) in [
        (":", ":", &*format!("{}; echo >a/file", flood()), "a/file"),
        (":", ":", "ln a/file other; echo >other", "a/file other"),
        ("ln a/file ../outside", ":", "echo >../outside", "a/file"),
        (
            "mkdir -p a/.git/info; echo file >a/.git/info/exclude",
            ": >a/.git/info/exclude",
            "echo >a/file",
            "a/file",
        ),
        ("echo file >../.gitignore; mkdir ../.git", "rm ../.gitignore", "echo >a/file", "a/file"),
        ("echo file >.gitignore", "rm .gitignore", "echo >a/file", "a/file"),
        (
            "mkdir -p .git/info; echo a >.git/info/exclude",
            "rm .git/info/*",
            "echo >a/file",
            "a/file",
        ),
    ] {
        let mut watched = Watched::after(&format!("mkdir a; touch a/file; {before}"));
        watched.changed_by(unseen);
        assert_eq!(watched.changed_by(change), expected, "{change}");
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_write_through_a_memory_map_is_found_while_its_process_runs() {
    let mut watched = Watched::after("printf old >file");
    let code = "import mmap, time; file = open('file', 'r+b'); map = mmap.mmap(file.fileno(), 0); \
                map[:] = b'new'; print(flush=True); time.sleep(100)";
    let sandbox = sandbox().workspace(&watched.workspace);
    let mut process = sandbox.spawn(["python3", "-c", code]).await.unwrap();
    assert_eq!(process.output().await.unwrap(), "\n");

    assert_eq!(watched.changed_by(":"), "file");

    process.kill();
    process.finish().await.unwrap();
    let listings = Listings::of(&watched.world.workspace);
    watched.snapshot.update(&watched.workspace).unwrap();
    listings.any();
    watched.snapshot.update(&watched.workspace).unwrap();
    assert!(!listings.any());
}

#[test]
#[ignore = "writes 100,000 files and reads 256 MiB"]
fn it_covers_100_000_files_and_keeps_256_mib() {
    for (first, more, covered, kept) in [
        ("truncate -s 1M $(seq 250)", "truncate -s 1M $(seq 251 260)", 260, 256),
        ("seq 99990 | xargs touch", "touch $(seq 99991 100010)", 100_000, 100_000),
    ] {
        let mut watched = Watched::after(first);
        watched.changed_by(more);
        fs::remove_dir_all(&watched.world.workspace).unwrap();
        fs::create_dir(&watched.world.workspace).unwrap();

        let gone = watched.snapshot.update(&watched.workspace).unwrap();

        let copies = gone.iter().filter_map(|(_, earlier)| earlier.bytes());
        assert_eq!((gone.len(), copies.count()), (covered, kept));
    }
}

#[derive(Clone, Debug)]
enum Step {
    Write(PathBuf),
    Remove(PathBuf),
    Move(PathBuf, PathBuf),
    Link(PathBuf, PathBuf),
}

fn step() -> impl Strategy<Value = Step> {
    // One name extends another with a byte that sorts before `/`, and one with a byte that sorts after.
    let name = || prop::sample::select(&["a", "a.b", "a0"][..]);
    let path = || prop::collection::vec(name(), 1..4).prop_map(PathBuf::from_iter);
    prop_oneof![
        4 => path().prop_map(Step::Write),
        1 => path().prop_map(Step::Remove),
        3 => (path(), path()).prop_map(|(from, to)| Step::Move(from, to)),
        1 => (path(), path()).prop_map(|(from, to)| Step::Link(from, to)),
    ]
}

/// Does nothing if the step cannot be done.
fn take(step: &Step, root: &Path, content: &str) {
    let at = |path| root.join(path);
    _ = match step {
        Step::Write(path) => fs::create_dir_all(at(path).parent().unwrap())
            .and_then(|()| fs::write(at(path), content)),
        Step::Remove(path) => fs::remove_file(at(path)).or_else(|_| fs::remove_dir_all(at(path))),
        Step::Move(from, to) => fs::rename(at(from), at(to)),
        Step::Link(from, to) => {
            fs::rename(at(from), at(to)).and_then(|()| symlink(at(to), at(from)))
        }
    };
}

fn files(workspace: &Workspace) -> BTreeMap<PathBuf, Earlier> {
    let entries = workspace.walk("").unwrap().build().flatten();
    let files = entries.filter(|entry| !entry.file_type().unwrap().is_dir());
    let with_content = |file: PathBuf| {
        let content = file.read_link().map(Earlier::Link).unwrap_or_else(|_| {
            let mode = file.metadata().unwrap().permissions().mode() & 0o777;
            Earlier::File { bytes: fs::read(&file).unwrap(), mode }
        });
        (file.strip_prefix(workspace.root()).unwrap().to_owned(), content)
    };
    files.map(|entry| with_content(entry.into_path())).collect()
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_update_has_every_change_and_restoring_it_takes_them_all_back(
        commands in prop::collection::vec(prop::collection::vec(step(), 0..8), 1..8),
    ) {
        let Watched { world, workspace, mut snapshot } = Watched::after(":");
        let (mut history, mut content) = (Vec::new(), String::new());
        for steps in commands {
            let before = files(&workspace);
            for step in steps {
                content.push('x');
                take(&step, &world.workspace, &content);
            }

            let last = snapshot.update(&workspace).unwrap();

            let after = files(&workspace);
            let found: BTreeSet<_> = last.iter().map(|(path, _)| path).collect();
            for path in before.keys().chain(after.keys()) {
                prop_assert!(before.get(path) == after.get(path) || found.contains(path), "{path:?}");
            }
            for (path, earlier) in &last {
                prop_assert_eq!(earlier, before.get(path).unwrap_or(&Earlier::Absent));
            }
            history.push((before, last));
        }
        // The later half is taken back at once, as a turn of several commands is.
        let (befores, changes): (Vec<_>, Vec<_>) = history.drain(history.len() / 2..).unzip();
        let mut earliest = BTreeMap::new();
        changes.into_iter().flatten().for_each(|(path, it)| _ = earliest.entry(path).or_insert(it));
        let mut earliest = Vec::from_iter(earliest);
        earliest.sort_by_key(|(_, earlier)| *earlier != Earlier::Absent);
        earliest.iter().for_each(|(path, earlier)| earlier.restore(&workspace, path).unwrap());
        prop_assert_eq!(&files(&workspace), &befores[0]);
    }
}
