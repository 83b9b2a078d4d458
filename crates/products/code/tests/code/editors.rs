//! `--acp`, with the protocol's TypeScript SDK as the editor.

use hames_eval::Turn;

use crate::support::*;

/// `editor.mjs` has the other half of each step.
#[tokio::test]
#[ignore = "needs Node 22 and the SDK, which `.ci/code` installs"]
async fn the_typescript_sdk_prompts_permits_cancels_and_loads() {
    let world = World::new([
        "Hello.".into(),
        edit("file", "old", "new"),
        bash("touch rejected"),
        "Edited.".into(),
        write("file", "never"),
        bash(&format!("{CHILDREN} echo running; sleep 100")),
        Turn::new().text("Thinking").stall(),
    ])
    .await;
    world.write("file", "old\n");
    let script = include_str!("editor.mjs");
    let mut node = world.command(std::env::var("HAMES_TEST_NODE").unwrap());
    node.env("SDK", std::env::var("HAMES_TEST_ACP_SDK").unwrap()).env("PROGRAM", program());

    let ran = finish(node.arg("--input-type=module").spawn().unwrap(), script).await;

    assert_eq!((ran.code, &*ran.stdout), (Some(0), "passed\n"), "{}", ran.stderr);
    assert_eq!([world.read("file"), world.read("rejected")], [Some("new\n".into()), None]);
    for words in ["Hi.", "Attached text.", "After the load."] {
        assert_has(&world.sent(), words);
    }
}
