use std::fmt;

/// One model, in the table's columns.
#[derive(Default)]
pub(super) struct Row {
    pub(super) window: Option<u64>,
    pub(super) output: Option<u64>,
    pub(super) flags: String,
    pub(super) efforts: String,
    pub(super) rates: [Option<f64>; 6],
    pub(super) surcharges: [Option<f64>; 5],
}

/// Without the noise that arithmetic leaves in the last digits.
pub(super) fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

pub(super) fn factor(higher: Option<f64>, base: Option<f64>) -> Option<f64> {
    Some(rounded(higher? / base.filter(|base| *base > 0.0)?))
}

fn column(values: impl IntoIterator<Item = Option<impl ToString>>) -> String {
    let values: Vec<_> =
        values.into_iter().map(|it| it.map(|it| it.to_string()).unwrap_or_default()).collect();
    values.join(" ").trim_end().to_owned()
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (flags, efforts) = (self.flags.clone(), self.efforts.clone());
        let columns = [
            column([self.window]),
            column([self.output]),
            flags,
            efforts,
            column(self.rates),
            column(self.surcharges),
        ];
        f.write_str(columns.join("\t").trim_end())
    }
}
