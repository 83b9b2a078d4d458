use hames::{AgentProfile, Catalog, prelude::*};

use crate::support::*;

const TOML: &str = r#"name = "café"
model = "main"
instructions = """
One.
Two."""
tools = ["read"]

[[modes]]
name = "plan"
permission = "deny"
"#;

const JSON: &str = r#"{
  "name": "café", "model": "main", "instructions": "One.\nTwo.", "tools": ["read"],
  "modes": [{"name": "plan", "permission": "deny"}]
}"#;

fn load(name: &str, bytes: impl AsRef<[u8]>) -> Result<AgentProfile, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    AgentProfile::load(&path)
        .map_err(|error| error.to_string().replace(path.to_str().unwrap(), name))
}

#[test]
fn a_file_loads_the_same_however_it_was_saved() {
    let clean = AgentProfile::from_toml(TOML).unwrap();
    assert_eq!(clean.instructions, "One.\nTwo.");
    for (name, text) in [("a.toml", TOML), ("A.JSON", JSON)] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let little: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &little, &big] {
            assert_eq!(load(name, bytes).as_ref(), Ok(&clean));
        }
    }
    assert_eq!(AgentProfile::from_json(&format!("\u{feff}{JSON}")).unwrap(), clean);
    assert_eq!(AgentProfile::from_json(&serde_json::to_string(&clean).unwrap()).unwrap(), clean);
}

#[test]
fn a_bad_file_is_refused_with_its_name_line_and_cause() {
    let huge = " ".repeat((4 << 20) + 1);
    let cases: [(&str, &[u8], &str); 10] = [
        (
            "a.toml",
            b"name = 'a'\n\nmodle = 'b'",
            "line 3: unknown key `modle`; the nearest is `model`",
        ),
        (
            "a.toml",
            b"name = 'a'\n[limits]\nmaxTurns = 1",
            "line 3: unknown key `maxTurns`; the nearest is `max_turns`",
        ),
        (
            "a.toml",
            b"name = 'a'\nsettings.temprature = 1",
            "line 2: unknown key `temprature`; the nearest is `temperature`",
        ),
        (
            "a.json",
            b"{\"name\": \"a\",\n\"skills\": {\"onyl\": []}}",
            "line 2: unknown key `onyl`; the nearest is `only`",
        ),
        (
            "a.json",
            br#"{"modes": [{"permission": "Deny"}]}"#,
            "line 1: unknown value `Deny`; the nearest is `deny`",
        ),
        ("a.json", br#"{"name": "a", "name": "b"}"#, "line 1: duplicate field `name`"),
        ("a.toml", b"", "line 1: missing field `name`"),
        ("a.toml", b"name = 'caf\xe9'", "the file is not UTF-8; save it as UTF-8"),
        ("a.yaml", b"name: a", "a profile's name must end in `.toml` or `.json`"),
        ("a.json", huge.as_bytes(), "a profile may have at most 4 MiB"),
    ];
    for (name, bytes, fault) in cases {
        assert_eq!(load(name, bytes), Err(format!("{name}: {fault}")));
    }
}

fn catalog() -> Catalog {
    let find = |name: &str| (name == "main").then(|| plays([])).ok_or("no such model");
    Catalog::new(find).tool(Desk::default().read()).tool(Desk::default().write())
}

async fn refusal(text: &str, catalog: &Catalog) -> String {
    let profile = AgentProfile::from_toml(&format!("name = 'lead'\n{text}")).unwrap();
    profile.builder(catalog).await.unwrap_err().to_string()
}

#[tokio::test]
async fn an_unknown_reference_is_named_with_the_nearest_match() {
    let catalog = catalog().skills(Shelf::default().with("haiku", "", "").with("tax", "", ""));
    let mode = "tools = ['read', 'write']\n[[modes]]\nname = 'plan'\n";
    let worker = "[[sub_agents]]\ndescription = ''\nruns = 'background'\nagent.name = 'worker'\n";
    let in_mode = "`lead`: mode `plan`: unknown tool `raed`; the nearest is `read`";
    for (text, fault) in [
        ("tools = ['wirte']".into(), "`lead`: unknown tool `wirte`; the nearest is `write`"),
        ("skills.only = ['hiku']".into(), "`lead`: unknown skill `hiku`; the nearest is `haiku`"),
        ("ceiling = 'plan'".into(), "`lead`: unknown mode `plan`; there are none"),
        (
            format!("initial_mode = 'pan'\n{mode}"),
            "`lead`: unknown mode `pan`; the nearest is `plan`",
        ),
        (format!("{mode}tools = ['raed']"), in_mode),
        (format!("{mode}stop_after = ['raed']"), in_mode),
        (format!("{mode}keep = [{{ tool_results = 'raed' }}]"), in_mode),
        (
            format!("settings.tool_choice.tool = 'wait_agent'\n{worker}"),
            "`lead`: tool_choice: unknown tool `wait_agent`; the nearest is `wait_agents`",
        ),
        (
            format!("{worker}agent.tools = ['red']"),
            "`worker`: unknown tool `red`; the nearest is `read`",
        ),
        (format!("{worker}agent.model = 'x'"), "`worker`: model `x`: no such model"),
        (
            format!("{worker}agent.tools = ['read', 'read']"),
            "`worker`: two tools are named `read`; rename one",
        ),
        (
            format!("{worker}agent.sub_agents = [{{ description = '', agent.name = 'leaf' }}]"),
            "`worker`: it has sub-agents, so it needs `allow_nested`",
        ),
    ] {
        assert_eq!(
            refusal(&format!("model = 'main'\n{text}"), &catalog).await,
            format!("agent {fault}")
        );
    }
}

#[tokio::test]
async fn what_a_profile_or_catalog_lacks_is_named() {
    assert_eq!(refusal("", &catalog()).await, "agent `lead`: it needs a `model`");
    assert!(
        refusal("model = 'main'\n[skills]", &catalog()).await.ends_with("call `Catalog::skills`")
    );
    let twice = catalog().tool(Desk::default().read());
    assert!(refusal("model = 'main'", &twice).await.contains("two tools named `read`"));
}

#[tokio::test]
async fn the_manuals_profile_builds() {
    let page = include_str!("../../../docs/sub-agents.md");
    let text = page.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    let desk = Desk::default();
    let catalog =
        Catalog::new(|_| Ok::<_, BoxError>(plays([]))).tool(desk.read()).tool(desk.write());
    let catalog = catalog.skills(Shelf::default().with("house-style", "", ""));

    let agent = AgentProfile::from_toml(text).unwrap().builder(&catalog).await.unwrap();

    assert_eq!(go(agent).await.stop, RunStop::Completed);
}
