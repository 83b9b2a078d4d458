//! Compiles every Rust snippet in the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*
    };
}

#[cfg(feature = "optional")]
pages! { mcp_and_cells: "docs/mcp-and-cells.md", }

#[cfg(unix)]
pages! { sandbox: "docs/sandbox.md", }

#[cfg(feature = "cloud")]
pages! { clouds: "docs/clouds.md", }

#[cfg(feature = "local")]
pages! { local_model: "docs/local-model.md", }

pages! {
    adapters: "docs/adapters.md",
    compaction: "docs/compaction.md",
    conversations: "docs/conversations.md",
    deployment: "docs/deployment.md",
    hooks_and_modes: "docs/hooks-and-modes.md",
    evaluation: "docs/evaluation.md",
    macros: "crates/hames-macros/src/lib.md",
    models: "docs/models.md",
    providers: "docs/providers.md",
    tools: "docs/tools.md",
    readme: "README.md",
    durability: "docs/durability.md",
    serving: "docs/serving.md",
    skills: "docs/skills.md",
    sub_agents: "docs/sub-agents.md",
    recording: "docs/recording.md",
    recipes: "docs/recipes.md",
    tutorial: "docs/tutorial.md",
}
