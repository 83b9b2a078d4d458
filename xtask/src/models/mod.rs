//! `cargo xtask models`: writes the catalogue from litellm's price file, and from genai-prices where that lacks a model.

mod genai;
mod litellm;
mod row;

use std::{
    collections::BTreeMap,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, ensure};
use row::Row;

const TABLE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/hames-protocol/src/vendor/models.tsv");
const MAX_BYTES: usize = 200_000;
const HEADER: &str = "\
# Columns: id (lower case, `-` for `.`), window, output limit, flags, efforts, price, surcharges. Empty is unknown.
# Flags: B no images, a audio, v video, r reasons, N cannot reason, F refuses a forced call, . none of these.
# Efforts: n none, l low, m medium, h high, x xhigh, X max.
# Price: dollars for a million tokens of input, output, cache reads, cache writes and long ones; dollars for a search.
# Surcharges: factors for flex and priority; the tokens above which a prompt is long, and its factors for input and output.";

/// Each vendor's name here, at litellm and at genai-prices.
const VENDORS: [(&str, &[&str], &str); 16] = [
    ("anthropic", &["anthropic"], "anthropic"),
    ("azure", &["azure"], ""),
    ("bedrock", &["bedrock_converse"], ""),
    ("cerebras", &["cerebras"], "cerebras"),
    ("deepseek", &["deepseek"], "deepseek"),
    ("google", &["gemini"], "google"),
    ("groq", &["groq"], "groq"),
    ("mistral", &["mistral"], "mistral"),
    ("moonshot", &["moonshot"], "moonshotai"),
    ("openai", &["openai"], "openai"),
    ("openrouter", &["openrouter"], "openrouter"),
    ("qwen", &["dashscope"], ""),
    ("together", &["together_ai"], ""),
    ("vertex", &["vertex_ai-anthropic_models", "vertex_ai-language-models"], ""),
    ("xai", &["xai"], "x-ai"),
    ("zai", &["zai"], "zai"),
];

/// Write the model catalogue, and print the prices on which its two sources differ. It needs Python and pip.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder that has the packages litellm and genai-prices already. Otherwise pip fetches the newest.
    #[arg(long)]
    packages: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let scratch = tempfile::tempdir()?;
    let packages = args.packages.as_deref().unwrap_or(scratch.path());
    if args.packages.is_none() {
        // Only litellm's data is read, so none of what it depends on is needed.
        python(packages, &["-m", "pip", "install", "-q", "--target", ".", "--no-deps", "litellm"])?;
        python(packages, &["-m", "pip", "install", "-q", "--target", ".", "genai-prices"])?;
    }
    let first = litellm::Models::read(
        &packages.join("litellm/model_prices_and_context_window_backup.json"),
    )?;
    let mut second: genai::Providers =
        serde_json::from_slice(&python(packages, &["-c", include_str!("export.py")])?)?;

    let (litellm, genai) = (version(packages, "litellm")?, version(packages, "genai_prices")?);
    let mut table = format!(
        "# Written by `cargo xtask models` from litellm {litellm} (MIT, Berri AI) and genai-prices {genai} (MIT, Pydantic Services).\n{HEADER}"
    );
    let (mut compared, mut differing) = (0, 0);
    for (vendor, at_litellm, at_genai) in VENDORS {
        let mut rows: BTreeMap<_, _> =
            first.rows(vendor, at_litellm).map(|(id, row)| (key(id), row)).collect();
        for model in second.remove(at_genai).unwrap_or_default() {
            let mut other = Row::from(&model);
            if let Some(row) = rows.get(&key(&model.id)) {
                compared += 1;
                if row.rates[..2] != other.rates[..2] {
                    differing += 1;
                    println!(
                        "{vendor}/{}: litellm {:?}, genai-prices {:?}",
                        model.id,
                        &row.rates[..2],
                        &other.rates[..2]
                    );
                }
                continue;
            }
            other.window = other.window.or_else(|| first.window_elsewhere(&model.id));
            // Google's list has the models of Vertex too, and each list has some that do not chat.
            if other.window.is_some()
                && other.rates[1].is_some()
                && (vendor != "google" || model.id.starts_with("gem"))
            {
                rows.insert(key(&model.id), other);
            }
        }
        write!(table, "\n[{vendor}]")?;
        for (id, row) in rows {
            write!(table, "\n{id}\t{row}")?;
        }
    }
    table.push('\n');
    ensure!(
        table.len() <= MAX_BYTES,
        "the table has {} bytes, and may have {MAX_BYTES}",
        table.len()
    );
    fs::write(TABLE, &table)?;
    println!(
        "{} bytes; {differing} of the {compared} prices that both sources have differ, and litellm's stand",
        table.len()
    );
    Ok(ExitCode::SUCCESS)
}

fn key(id: &str) -> String {
    id.to_ascii_lowercase().replace('.', "-")
}

fn python(folder: &Path, args: &[&str]) -> anyhow::Result<Vec<u8>> {
    let output = Command::new("python3")
        .args(args)
        .current_dir(folder)
        .output()
        .context("cannot run python3")?;
    ensure!(output.status.success(), "python3 failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

fn version(packages: &Path, name: &str) -> anyhow::Result<String> {
    let found = fs::read_dir(packages)?.find_map(|entry| {
        let folder = entry.ok()?.file_name().into_string().ok()?;
        Some(folder.strip_prefix(name)?.strip_prefix('-')?.strip_suffix(".dist-info")?.to_owned())
    });
    found.with_context(|| format!("{name} is not installed in {}", packages.display()))
}
