//! What `export.py` prints.

use std::collections::HashMap;

use serde::Deserialize;

use super::row::{Row, factor, rounded};

pub(super) type Providers = HashMap<String, Vec<Model>>;

#[derive(Deserialize)]
pub(super) struct Model {
    pub(super) id: String,
    context_window: Option<u64>,
    input_mtok: Option<f64>,
    output_mtok: Option<f64>,
    cache_read_mtok: Option<f64>,
    cache_write_mtok: Option<f64>,
    cache_write_1h_mtok: Option<f64>,
    web_searches_kcount: Option<f64>,
    /// Where the second tier starts, and its rates for input and output.
    long_prompt: Option<[f64; 3]>,
}

impl From<&Model> for Row {
    fn from(model: &Model) -> Self {
        // A model that costs nothing has no rates at all.
        let free = model.id.ends_with(":free").then_some(0.0);
        let (input, output) = (model.input_mtok.or(free), model.output_mtok.or(free));
        let search = model.web_searches_kcount.map(|thousand| thousand / 1e3);
        let rates = [
            input,
            output,
            model.cache_read_mtok,
            model.cache_write_mtok,
            model.cache_write_1h_mtok,
            search,
        ];
        let [above, long_input, long_output] =
            model.long_prompt.map_or([None; 3], |tier| tier.map(Some));
        Self {
            window: model.context_window,
            rates: rates.map(|rate| rate.map(rounded)),
            surcharges: [None, None, above, factor(long_input, input), factor(long_output, output)],
            ..Self::default()
        }
    }
}
