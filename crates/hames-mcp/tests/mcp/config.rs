//! The `mcpServers` file.

use hames_kernel::Permission;
use hames_mcp::{McpConfig, McpError, McpServer};
use serde_json::{Value, json};

use crate::{server::*, support::*};

fn parse(servers: Value) -> McpConfig {
    let variables = |name: &str| match name {
        "KEY" => Some(SECRET.into()),
        "EMPTY" => Some(String::new()),
        _ => None,
    };
    McpConfig::parse_with(&json!({"mcpServers": servers}).to_string(), variables).unwrap()
}

#[tokio::test]
async fn a_file_describes_child_and_http_servers() {
    let (site, folder) = (Site::start(Mock::new()).await, tempfile::tempdir().unwrap());
    let env = json!({"ROLE": "old", "A": "${KEY}", "B": "<${env:KEY}|${EMPTY:-é}|${NO:-}>${", "C": 8, "D": null});
    let config = parse(json!({
        "mock": {
            "command": child_program(), "args": CHILD_ARGS, "env": env, "cwd": folder.path(),
            "includeTools": ["about", "put"], "excludeTools": ["put"],
        },
        "web": {
            "type": "http", "url": format!("{}/mcp", site.origin), "headers": {"Authorization": "Bearer ${KEY}"},
            "includeTools": ["look", "put"], "disabledTools": ["put"], "trust": true, "autoApprove": ["look"],
        },
        "off": {"command": "${NO}", "disabled": true},
        "also_off": {"enabled": false},
        "old": {"type": "sse", "url": site.origin},
    }));
    assert!(!format!("{config:?}").contains(SECRET));
    let config = config.without("old").unwrap().configure("mock", McpServer::allow_all).unwrap();
    let mcp = config.clone().connect().await.unwrap();

    assert_eq!(names(&mcp).await, ["mock__about", "web__look"]);
    let look = mcp.list().await[1].attributes().clone();
    assert_eq!((look.permission, look.read_only), (Permission::Ask, false));
    assert_eq!(site.requests.lock().unwrap()[0]["authorization"], format!("Bearer {SECRET}"));
    let about = about(&mcp).await;
    let given = ["A", "B", "C", "D"].map(|name| about["env"][name].clone());
    assert_eq!(json!(given), json!([SECRET, format!("<{SECRET}|é|>${{"), "8", null]));
    assert!(
        about["cwd"]
            .as_str()
            .unwrap()
            .ends_with(folder.path().file_name().unwrap().to_str().unwrap())
    );

    let all = config.allow_all().connect().await.unwrap().list().await;
    assert_eq!(all[1].attributes().permission, Permission::Allow);
}

#[tokio::test]
async fn a_faulty_entry_is_named_and_never_quoted() {
    for (entry, words) in [
        (json!({}), "either a `command` or a `url`"),
        (json!(SECRET), "either a `command` or a `url`"),
        (json!({"command": "x", "env": SECRET}), "`env` must be an object"),
        (json!({"command": "x", "args": SECRET}), "`args` must be a list"),
        (json!({"command": "x", "env": {"A": [SECRET]}}), "each value in `env` must be a string"),
        (json!({"command": "x", "disabled": "true"}), "`disabled` must be true or false"),
        (json!({"command": "x", "args": ["${NO}"]}), "the variable `NO` is not set"),
        (json!({"command": "x", "args": [1.10]}), "each value in `args` must be a string"),
        (json!({"command": "x", "envFile": "none.env"}), "cannot read its `envFile`"),
        (json!({"command": "${input:key}"}), "`${input:key}` has no value"),
        (json!({"command": "x", "sandboxEnabled": true}), "no sandbox"),
        (
            json!({"url": "http://127.0.0.1:1", "headersHelper": format!("echo {SECRET}")}),
            "must print a JSON object",
        ),
        (json!({"type": "sse", "url": SECRET}), "`sse` transport is not supported"),
        (json!({"transport": "sse", "url": SECRET}), "`sse` transport is not supported"),
    ] {
        let server = parse(json!({"mock": entry})).into_iter().next().unwrap();
        assert_eq!(server.name(), "mock");
        refusal(server, words).await;
    }
    let error = parse(json!({"git": {}})).without("gti").unwrap_err().to_string();
    assert_eq!(error, r#"there is no MCP server `gti`; the configured servers are ["git"]"#);
}

#[tokio::test]
async fn other_clients_names_for_the_url_are_read() {
    let site = Site::start(Mock::with([tool("look")])).await;
    let url = format!("{}/mcp", site.origin);
    let config = parse(json!({"a": {"serverUrl": url}, "b": {"httpUrl": url}}));
    let offered = names(&config.connect().await.unwrap()).await;
    assert_eq!(offered, ["a__look", "a__read_resource", "b__look", "b__read_resource"]);
}

#[tokio::test]
async fn one_server_that_fails_fails_them_all_and_is_named() {
    let site = Site::start(Mock::new()).await;
    let config = parse(json!({"good": {"url": format!("{}/mcp", site.origin)}, "bad": {}}));
    let error = config.connect().await.unwrap_err();
    assert!(matches!(&error, McpError::Connect { server, .. } if server == "bad"), "{error}");
}

#[test]
fn variables_come_from_the_environment_by_default() {
    let config = McpConfig::parse(r#"{"mcpServers": {"a": {"command": "${CARGO_PKG_NAME}"}}}"#);
    assert!(format!("{:?}", config.unwrap()).contains(r#"command: "hames-mcp""#));
}

fn load(bytes: impl AsRef<[u8]>) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    McpConfig::load(&file).map(|config| format!("{config:?}")).map_err(|error| error.to_string())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "{\"mcpServers\": {\n\"blå\": {\"command\": \"x\"}\n}}";
    let wide = |to: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(to))
    };
    assert!(load(clean).unwrap().contains("blå"));
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
        clean.replace("}\n", "}, // mine\n").into_bytes(),
        clean.replace("mcpServers", "servers").into_bytes(),
    ] {
        assert_eq!(load(saved), load(clean));
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    for (saved, words) in [
        (&b"{\"mcpServers\": {\"bl\xe5\": {}}}"[..], "save it as UTF-8"),
        (b"{\"mcpServers\": {\"a\": {\n\"command\": \"C:\\Users\"}}}", "line 2"),
        (b"{\"mcpservers\": {}}", "no `mcpServers` object"),
        (b"", "no `mcpServers` object"),
        (&[b'['; 100_000], "nesting depth"),
    ] {
        let error = load(saved).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 30).unwrap();
    assert!(McpConfig::load(&huge).unwrap_err().to_string().contains("over the limit"));
    assert!(
        McpConfig::load("none.json")
            .unwrap_err()
            .to_string()
            .starts_with("cannot read `none.json`")
    );
}

#[tokio::test]
async fn an_editors_file_has_its_workspace_its_inputs_and_its_env_file() {
    let folder = tempfile::tempdir().unwrap();
    let workspace = folder.path().canonicalize().unwrap().join("my app");
    let dotenv = "\u{feff}# Mine\r\nexport A = pa$$ w#rd # why\r\nB=\"two\\nlines\"\r\nC='a\r\nb'\r\nROLE=crash\r\nGONE=1\r\n";
    let env = json!({
        "ROLE": "old", "GONE": null, "D": "${workspaceFolder}${/}x", "E": "${workspaceFolderBasename}",
        "F": "${input:key} ${input:key} ${input:region}", "G": "${userHome}${pathSeparator}",
    });
    let entry =
        json!({"command": child_program(), "args": CHILD_ARGS, "envFile": ".env", "env": env});
    let inputs = json!([
        {"type": "promptString", "id": "key", "description": "API key", "password": true},
        {"type": "pickString", "id": "region", "options": ["eu", {"label": "US", "value": "us"}], "default": "eu"},
    ]);
    let own = json!({"inputs": inputs, "servers": {"mock": entry}});
    for (name, file) in [
        (".vscode/mcp.json", own.clone()),
        (".vscode/settings.json", json!({"mcp": own})),
        (".cursor/mcp.json", own),
    ] {
        let path = workspace.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, file.to_string()).unwrap();
        std::fs::write(workspace.join(".env"), dotenv).unwrap();
        let mut asked = Vec::new();

        let config = McpConfig::load_with(&path, |input| {
            asked.push(json!([input.id, input.description, input.password, input.options]));
            input.password.then(|| SECRET.into())
        });
        let about = about(&config.unwrap().allow_all().connect().await.unwrap()).await;

        assert_eq!(
            json!(asked),
            json!([["key", "API key", true, []], ["region", "", false, ["eu", "us"]]])
        );
        let given =
            ["A", "B", "C", "D", "E", "F", "G", "GONE"].map(|name| about["env"][name].clone());
        let (keys, home) =
            (format!("{SECRET} {SECRET} eu"), std::env::home_dir().unwrap().join(""));
        assert_eq!(
            json!(given),
            json!([
                "pa$$ w#rd",
                "two\nlines",
                "a\nb",
                workspace.join("x"),
                "my app",
                keys,
                home,
                null
            ])
        );
        assert_eq!(about["cwd"], json!(workspace));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn claude_codes_file_has_the_projects_servers_and_a_helper_for_headers() {
    let web = crate::raw::Web::of(json!({"look": {}})).await;
    let helper = r#"echo "{\"X-Key\": \"for-$CLAUDE_CODE_MCP_SERVER_NAME\"}""#;
    let here = std::env::current_dir().unwrap().display().to_string();
    let file = json!({
        "mcpServers": {"mock": {"command": "replaced"}},
        "projects": {
            here: {"mcpServers": {"mock": {"type": "http", "url": web.origin, "headersHelper": helper}}},
            "/elsewhere": {"mcpServers": {"other": {}}},
        },
    });

    let mcp = McpConfig::parse(&file.to_string()).unwrap().connect().await.unwrap();

    assert_eq!(names(&mcp).await, ["mock__look"]);
    assert_eq!(web.seen("tools/list")[0].header("x-key"), "for-mock");
}

#[tokio::test]
async fn a_files_timeout_is_in_milliseconds() {
    let config = parse(
        json!({"mock": {"command": child_program(), "args": CHILD_ARGS, "env": {"ROLE": "old"}, "timeout": 1500}}),
    );
    let mcp = config.allow_all().connect().await.unwrap();
    assert_fails(&play(&mcp, [bare("hang")]).await.outputs[0], "no answer for 1.5s");
}
