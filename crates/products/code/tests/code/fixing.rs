//! Whole tasks: a scripted model fixes a failing test, with and without faults, and a real one writes a file.

use hames::{Agent, BoxError, Input, protocol::Request};
use hames_code::{Home, Mode, Project};
use hames_eval::{
    FauxAdapter, Script, Turn,
    sweep::{Ending, Sweep, Workload},
};
use hames_sandbox::Sandbox;
use serde_json::json;

use crate::support::*;

const BROKEN: &str = "total() {\n    echo $(($1 - $2 + 1))\n}\n";
const FIXED: &str = "total() {\n    echo $(($1 + $2))\n}\n";
const TEST: &str = ". ./sum.sh; got=$(total 2 3); [ $got = 5 ] && echo PASS || { echo \"FAIL: got $got\"; exit 1; }";

/// Chooses each step from the last result, as a model does, so it also recovers from a call that a fault cut short.
fn fixer(request: &Request) -> Turn {
    let last = request.messages.iter().flat_map(|it| it.tool_results()).last();
    match last.map(|result| result.text()).as_deref() {
        None => call("grep", json!({"pattern": r"echo \$\(\("})),
        Some("PASS") => "The test passes.".into(),
        Some(text) if text.contains("$1 - $2") => edit("sum.sh", "$1 - $2", "$1 + $2"),
        Some(text) if text.contains("FAIL: got 6") => edit("sum.sh", " + 1", ""),
        Some(text) if text.contains("Changed") || text.contains("$1 + $2") => bash("sh test.sh"),
        Some(_) => read("sum.sh"),
    }
}

async fn repository(script: Script) -> World {
    let world = World::new(script).await;
    world.write("sum.sh", BROKEN);
    world.write("test.sh", TEST);
    world.write(".git/HEAD", "ref: refs/heads/main\n");
    world
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_model_searches_edits_runs_reads_the_failure_and_edits_again() {
    let world = repository((0..6).fold(Script::new(), |script, _| script.then_fn(fixer))).await;

    let results = world.results_in("auto").await;

    let found = "sum.sh:2:    echo $(($1 - $2 + 1))";
    assert_eq!(
        results,
        [found, "Changed sum.sh.", "FAIL: got 6\n[exit code 1]", "Changed sum.sh.", "PASS"]
    );
    assert_eq!(world.read("sum.sh").unwrap(), FIXED);
    assert_eq!(world.server.prefix_breaks(), 0);
}

/// In the mode that asks, so that faults strike the approvals too.
struct Fix;

impl Workload for Fix {
    type World = World;

    async fn world(&self) -> Result<World, BoxError> {
        Ok(repository(Script::new()).await)
    }

    async fn agent(&self, world: &World) -> Result<Agent, BoxError> {
        let home = Home::new(&world.home, &world.home.join("config"), &world.home.join("data"));
        let project = Project::open(&world.project, home, Sandbox::new().launcher(program()))?;
        let model = FauxAdapter::new(Script::from_fn(fixer));
        Ok(hames_code::agent(&project, model, Mode::Ask, 0)?.build()?)
    }

    fn prompts(&self) -> Vec<Input> {
        vec!["Fix the failing test.".into()]
    }

    async fn check(&self, world: &World, ending: &Ending) -> Result<(), BoxError> {
        assert_eq!(world.read("sum.sh").unwrap(), FIXED);
        assert_eq!(std::fs::read_dir(&world.project)?.count(), 3);
        ending.completed()
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a kernel that can confine"]
async fn the_fix_survives_a_fault_at_every_point() {
    let report = Sweep::new().run(Fix).await;
    println!("{report}");
    report.assert_passed();
}

#[cfg(feature = "local")]
#[tokio::test]
#[ignore = "downloads the model; `.ci/local-model` runs it"]
async fn the_embedded_model_completes_a_one_file_task() {
    let world = World::new(Script::new()).await;
    let task = "Write a file hello.py that prints Hello, world!";
    let mut command = tokio::process::Command::new(program());
    // It keeps the user's variables, which say where models are downloaded from and to.
    command
        .current_dir(&world.project)
        .env("XDG_DATA_HOME", &world.home)
        .env("XDG_CONFIG_HOME", &world.home);
    command.args(["--model", "local/ibm-granite/granite-4.0-350m", "--mode", "auto", "-p", task]);

    assert!(command.status().await.unwrap().success());

    let ran = world.command("python3").arg("hello.py").output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stdout), "Hello, world!\n");
}
