//! `hames models`: what the catalogue says.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::ensure;
use hames_protocol::{Capabilities, Vendor};

use crate::format::grouped;

/// Look up models' limits and prices. With no name, list the vendors.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// `vendor/model` for what Hames assumes of that model, or any part of a name to search for.
    name: Option<String>,
}

/// Prints what `args` ask for.
pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (vendors, mut out) = (Vendor::builtin(), io::stdout());
    let Some(name) = args.name.as_deref().map(str::trim) else {
        writeln!(out, "{:12} {:>6}  KEY", "VENDOR", "MODELS")?;
        for vendor in &vendors {
            let key = vendor.key_vars.first().filter(|_| vendor.needs_key).map_or("", |it| it);
            writeln!(out, "{:12} {:>6}  {key}", vendor.name, vendor.listed_models().count())?;
        }
        return Ok(ExitCode::SUCCESS);
    };
    let (found, note) = match exact(&vendors, name) {
        Some(model) => (vec![(name.into(), model)], ""),
        None => (search(&vendors, name), " A `.` in an id is listed as `-`."),
    };
    ensure!(
        !found.is_empty(),
        "the catalogue has no {name:?}; Hames would learn its limits in use"
    );
    writeln!(out, "{}", columns(["WINDOW", "OUTPUT", "$ IN", "$ OUT", "TAKES", "MODEL"]))?;
    for (name, model) in &found {
        writeln!(out, "{}", line(name, model))?;
    }
    writeln!(out, "\nPrices are for a million tokens.{note}")?;
    Ok(ExitCode::SUCCESS)
}

fn exact(vendors: &[Vendor], name: &str) -> Option<Capabilities> {
    let (vendor, id) = name.split_once('/')?;
    let model = vendors.iter().find(|it| it.name.eq_ignore_ascii_case(vendor))?.capabilities(id);
    (model.price.is_some() || model.context_window != Capabilities::UNKNOWN_WINDOW).then_some(model)
}

fn search(vendors: &[Vendor], part: &str) -> Vec<(String, Capabilities)> {
    let part = part.to_lowercase().replace('.', "-");
    let all = vendors.iter().flat_map(|vendor| vendor.listed_models().map(move |id| (vendor, id)));
    let matches = all.filter_map(|(vendor, id)| {
        let name = format!("{}/{id}", vendor.name);
        name.contains(&part).then(|| (name, vendor.capabilities(id)))
    });
    matches.collect()
}

fn line(name: &str, model: &Capabilities) -> String {
    let window = match model.context_window {
        Capabilities::UNKNOWN_WINDOW => "?".into(),
        tokens => grouped(tokens),
    };
    let rates = model.price.map(|price| [price.input, price.output].map(|it| it.to_string()));
    let [input, output] = rates.unwrap_or(["?".into(), "?".into()]);
    let kinds = [(true, "text"), (model.vision, "images")].into_iter().filter(|it| it.0);
    let takes = kinds.map(|(_, kind)| kind).collect::<Vec<_>>().join(", ");
    columns([&window, &grouped(model.max_output_tokens), &input, &output, &takes, name])
}

fn columns([window, output, input_rate, output_rate, takes, name]: [&str; 6]) -> String {
    format!("{window:>10} {output:>8} {input_rate:>8} {output_rate:>8}  {takes:12}  {name}")
}
