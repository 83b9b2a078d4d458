//! What is found, what is tolerated, and what a model can read.

use hames_eval::{FauxAdapter, Script, Turn};
use hames_kernel::{Agent, Session, seams::knowledge::SkillLoader};
use hames_protocol::{Content, Media, Message, ToolResult};
use hames_skills::SkillFolder;
use hames_tools::Skills;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::write;

fn skill(name: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}.\n---\nDo {name}.")
}

async fn names(folder: &SkillFolder) -> Vec<String> {
    folder.list().await.unwrap().into_iter().map(|skill| skill.name).collect()
}

/// The results of loading with each input, and all else that the model was sent.
async fn load(
    skills: Skills,
    inputs: impl IntoIterator<Item = Value>,
) -> (Vec<ToolResult>, String) {
    let script: Script =
        inputs.into_iter().map(|input| Turn::new().call(Skills::LOAD, input)).collect();
    let model = FauxAdapter::new(script.then("Done."));
    Agent::builder(model.clone())
        .with(skills)
        .build()
        .unwrap()
        .run(&Session::new(), "Go.")
        .await
        .answer()
        .unwrap();
    let messages = model.last_request().unwrap().messages;
    (
        messages.iter().flat_map(Message::tool_results).cloned().collect(),
        messages.iter().map(Message::text).collect(),
    )
}

#[tokio::test]
async fn front_matter_that_other_clients_accept_is_read() {
    for (written, description) in [
        ("description: Plans trips. Use when: asked", "Plans trips. Use when: asked"),
        ("description:\n  Use when: asked\n  or not", "Use when: asked or not"),
        ("description: >-\n  Writes\n\n  # verse: café.\nlicense: MIT", "Writes # verse: café."),
        ("description: |\n\tTabbed: text", "Tabbed: text"),
        ("description: \"Quoted: \\\"so\\\"\" # why", "Quoted: \"so\""),
        ("description: \"Two\nlines\"", "Two lines"),
        ("description: \"Fast\" trips", "\"Fast\" trips"),
        ("description: [Beta] `plans`", "[Beta] `plans`"),
        ("description: 1.10", "1.10"),
        (
            "# Mine\nDescription:Tight\n# more\nargument-hint: [a] [b]\nallowed-tools:\n- Read",
            "Tight",
        ),
        (
            "description: Top\nmetadata:\n  description: Nested\n  disable-model-invocation: true",
            "Top",
        ),
    ] {
        let root = tempdir().unwrap();
        write(
            root.path(),
            "trip/SKILL.md",
            format!("---\nname: trip\n{written}\n--- \nFive.\n---\nSeven.\n"),
        );
        let folder = SkillFolder::open(root.path()).await.unwrap();

        assert_eq!(folder.problems(), [], "{written}");
        assert_eq!(folder.list().await.unwrap()[0].description, description);
        assert_eq!(folder.load("trip").await.unwrap().unwrap(), "Five.\n---\nSeven.");
    }
}

#[tokio::test]
async fn a_skill_reads_alike_however_it_was_saved() {
    let (root, clean) = (tempdir().unwrap(), skill("café") + "\nMore.");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    write(root.path(), "café/SKILL.md", &clean);
    let folder = SkillFolder::new([root.path()]);
    let expected = folder.skills().await.unwrap();
    assert_eq!(expected[0].instructions, "Do café.\nMore.");
    for bytes in [
        windows.into_bytes(),
        wide,
        format!("\n{clean}\n\n").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
    ] {
        write(root.path(), "café/SKILL.md", bytes);
        assert_eq!(folder.skills().await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_broken_skill_is_skipped_and_reported_and_the_others_work() {
    let nested = format!("---\ndescription: {}\n---\n", "[".repeat(500_000));
    for (bytes, fault) in [
        (&b""[..], "between two `---` lines"),
        (b"Just text", "between two `---` lines"),
        (b"---\ndescription: Never closed\n", "between two `---` lines"),
        (b"---\nname: a\n---\n", "no `description`"),
        (b"---\ndescription: ''\n---\n", "no `description`"),
        (b"---\nname: [a\ndescription: b\n---\n", "not valid YAML"),
        (b"---\ndescription: caf\xe9\n---\n", "not UTF-8"),
        (nested.as_bytes(), "more than 16384 bytes"),
        (&vec![b'a'; 2 << 20], "more than 1048576 bytes"),
    ] {
        let root = tempdir().unwrap();
        write(root.path(), "bad/SKILL.md", bytes);
        write(root.path(), "good/SKILL.md", skill("good"));
        let folder = SkillFolder::open(root.path()).await.unwrap();

        let (results, _) = load(Skills::new(folder.clone()), [json!({"name": "good"})]).await;

        assert_eq!(
            (results[0].text(), names(&folder).await),
            ("Skill `good`:\nDo good.".into(), vec!["good".into()])
        );
        let [problem] = &folder.problems()[..] else { unreachable!("{:?}", folder.problems()) };
        assert!(
            problem.skipped && problem.path.contains("bad") && problem.fault.contains(fault),
            "{problem}"
        );
    }
}

#[tokio::test]
async fn slips_in_a_name_are_warnings_and_the_first_of_two_with_one_name_wins() {
    let (project, user, long) = (tempdir().unwrap(), tempdir().unwrap(), "x".repeat(70));
    write(project.path(), "folder/SKILL.md", skill("other"));
    write(project.path(), "group/deep/SKILL.md", skill("deep"));
    write(project.path(), "group/deep/examples/inner/SKILL.md", skill("inner"));
    write(project.path(), "nameless/SKILL.md", "---\ndescription: A.\n---");
    write(project.path(), "node_modules/vendored/SKILL.md", skill("vendored"));
    write(project.path(), &format!("{long}/SKILL.md"), skill(&long));
    write(user.path(), "deep/SKILL.md", skill("deep") + " Shadowed.");
    let folder = SkillFolder::new([project.path(), &project.path().join("missing"), user.path()]);

    assert_eq!(names(&folder).await, ["deep", "nameless", "other", &long]);
    assert!(!folder.load("deep").await.unwrap().unwrap().contains("Shadowed"));
    assert_eq!(
        Vec::from_iter(folder.problems().iter().map(|it| it.skipped)),
        [false, false, false, true]
    );
    assert!(
        SkillFolder::open(project.path().join("missing"))
            .await
            .unwrap_err()
            .to_string()
            .contains("missing`")
    );
}

#[tokio::test]
async fn a_skill_that_only_the_user_may_invoke_is_absent_for_the_model() {
    for (value, is_hidden) in [
        ("true", true),
        ("\"True\"", true),
        ("yes", true),
        ("[", true),
        ("false # for now", false),
        ("", false),
    ] {
        let root = tempdir().unwrap();
        write(
            root.path(),
            "deploy/SKILL.md",
            format!("---\ndescription: Ships.\ndisable-model-invocation: {value}\n---\nGo."),
        );
        write(root.path(), "deploy/notes.md", "Notes.");
        let folder = SkillFolder::new([root.path()]);

        let inputs = [json!({"name": "deploy"}), json!({"name": "deploy", "file": "notes.md"})];
        let (results, context) = load(Skills::new(folder.clone()), inputs).await;

        assert_eq!(
            [results[0].is_error, results[1].is_error, !context.contains("Ships.")],
            [is_hidden; 3],
            "{value}"
        );
        assert_eq!(folder.skills().await.unwrap()[0].user_only, is_hidden);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn bundled_files_are_listed_and_read_only_from_inside_the_skills_folder() {
    use std::os::unix::fs::symlink;

    let (root, installed) = (tempdir().unwrap(), tempdir().unwrap());
    let png = Media::from_base64(
        "image/png",
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==",
    );
    let (pdf, secret) = (installed.path().join("pdf"), installed.path().join("pdf-secrets/key"));
    write(&pdf, "SKILL.md", skill("pdf"));
    write(&pdf, "references/forms.md", "Forms.");
    write(&pdf, "logo.png", png.bytes().unwrap());
    write(installed.path(), "pdf-secrets/key", "Secret.");
    symlink(&secret, pdf.join("link")).unwrap();
    symlink(installed.path(), pdf.join("up")).unwrap();
    symlink(&pdf, root.path().join("pdf")).unwrap();
    symlink(root.path(), root.path().join("loop")).unwrap();
    let files = [
        "",
        "references/forms.md",
        "logo.png",
        "../pdf-secrets/key",
        secret.to_str().unwrap(),
        "link",
        "up/pdf-secrets/key",
        "references",
        "none",
    ];
    let skills = Skills::new(SkillFolder::new([root.path()]));

    let (results, _) =
        load(skills.clone(), files.map(|file| json!({"name": "pdf", "file": file}))).await;

    assert!(
        results[0].text().ends_with("`file`:\n- logo.png\n- references/forms.md"),
        "{}",
        results[0].text()
    );
    assert_eq!(
        (results[1].text(), &results[2].content[..]),
        ("Forms.".into(), &[Content::Media(png)][..])
    );
    assert!(
        results[3..].iter().all(|it| it.is_error && it.text().contains("has no file")),
        "{results:?}"
    );
    assert!(
        load(skills.only(["other"]), [json!({"name": "pdf", "file": "logo.png"})]).await.0[0]
            .is_error
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_confined_project_s_links_may_not_lead_out_of_it() {
    use std::os::unix::fs::symlink;
    let home = tempdir().unwrap();
    let at = |path: &str| home.path().join(path);
    for (folder, name) in [("project/shared", "inside"), ("elsewhere", "outside"), ("user", "mine")]
    {
        std::fs::create_dir_all(at(folder).join(name)).unwrap();
        std::fs::write(at(folder).join(name).join("SKILL.md"), skill(name)).unwrap();
    }
    std::fs::create_dir_all(at("project/skills/file")).unwrap();
    symlink(at("project/shared/inside"), at("project/skills/inside")).unwrap();
    symlink(at("elsewhere/outside"), at("project/skills/outside")).unwrap();
    symlink(at("elsewhere/outside/SKILL.md"), at("project/skills/file/SKILL.md")).unwrap();

    let folder = SkillFolder::new([at("project/skills"), at("user")]).confine(at("project"));

    assert_eq!(names(&folder).await, ["inside", "mine"]);
    assert_eq!(folder.problems().len(), 2);
}
